// Package relay calls what another package hands it.
package relay

// A Sink takes a number.
type Sink interface{ Take(int) }

// Send passes a number on.
//
//go:noinline
func Send(to Sink, n int) { to.Take(n) }

// Each calls a function with every item.
//
//go:noinline
func Each[T any](items []T, visit func(T)) {
	for _, item := range items {
		visit(item)
	}
}
