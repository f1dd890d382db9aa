//go:build !next

package main

import "time"

//go:noinline
func lookUpTax() {
	time.Sleep(pause(8))
	roundDown()
}

//go:noinline
func roundDown() {}
