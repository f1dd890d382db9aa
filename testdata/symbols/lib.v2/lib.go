// Package lib has a dot in its import path, which the linker escapes.
package lib

// Apply calls f from another file than its caller's, and is inlined.
func Apply(f func()) {
	f()
}

// Box is generic in order to put brackets in a receiver.
type Box[T any] struct{ Value T }

// Visit calls f.
//
//go:noinline
func (b *Box[T]) Visit(f func()) T {
	f()
	return b.Value
}
