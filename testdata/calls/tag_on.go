//go:build extra

package main

//go:noinline
func tagged() {
	leaf(2)
}
