package duckdb

import (
	"context"
	"time"

	"github.com/probe/probe/internal/store"
)

const (
	// shortTimeout outlasts probe's own transactions, on a busy host too.
	shortTimeout = 5 * time.Second
	// shortestTimeout is for a store with a spool, which shows that it was busy before.
	shortestTimeout = 250 * time.Millisecond
)

// lockTimeoutFor returns how long to wait for other users of the store.
func (s *Store) lockTimeoutFor(ctx context.Context) time.Duration {
	switch {
	case !store.IsImpatient(ctx):
		return s.lockTimeout
	case s.hasSpool():
		return min(s.lockTimeout, shortestTimeout)
	}
	return min(s.lockTimeout, shortTimeout)
}
