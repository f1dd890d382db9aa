package store

import (
	"context"

	"github.com/probe/probe/internal/static"
)

// Deferred is a write that waits in the spool. Storing it twice changes nothing.
type Deferred struct {
	Flush *Flush `json:"flush,omitempty"`
	// Owner is the uid of the measured process, if the store has yet to record it.
	Owner *int `json:"owner,omitempty"`

	Index       *static.Index `json:"index,omitempty"`
	SearchIndex []byte        `json:"search_index,omitempty"`
}

type impatientKey struct{}

// Impatient returns a context under which a busy store gives ErrBusy in seconds, and not
// in a minute. It is for callers who can do without the store, or use its spool.
func Impatient(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatientKey{}, true)
}

// IsImpatient reports whether ctx comes from Impatient.
func IsImpatient(ctx context.Context) bool { return ctx.Value(impatientKey{}) != nil }
