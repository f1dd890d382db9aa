// Package ledger has a dot in its import path, which the linker escapes.
package ledger

// Book is a running total.
type Book struct{ sum int }

// Post adds to the total.
//
//go:noinline
func (b *Book) Post(n int) { b.add(n) }

func (b *Book) add(n int) { b.sum += n }
