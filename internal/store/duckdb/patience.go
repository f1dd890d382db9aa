package duckdb

import (
	"context"
	"time"

	"github.com/probe/probe/internal/store"
)

const (
	// shortPatience outlasts probe's own transactions, on a busy host too.
	shortPatience = 5 * time.Second
	// leastPatience is for a store that has been found busy already.
	leastPatience = 250 * time.Millisecond
)

// patienceFor returns how long to wait for other users of the store.
func (s *Store) patienceFor(ctx context.Context) time.Duration {
	switch {
	case !store.IsImpatient(ctx):
		return s.patience
	case s.hasSpool():
		return min(s.patience, leastPatience)
	}
	return min(s.patience, shortPatience)
}
