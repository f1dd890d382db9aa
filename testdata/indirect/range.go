//go:build go1.23

package main

//go:noinline
func upToThree(yield func(int) bool) {
	for i := 0; i < 3 && yield(i); i++ {
	}
}

//go:noinline
func sequence() func(func(int) bool) { return upToThree }

//go:noinline
func viaRange() {
	for i := range sequence() {
		record()
		total += i
	}
}
