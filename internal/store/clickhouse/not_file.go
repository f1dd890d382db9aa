package clickhouse

import (
	"context"
	"fmt"

	"github.com/probe/probe/internal/store"
)

// IsFile is false.
func (*DB) IsFile() bool { return false }

// Query fails: a server has a client of its own for that.
func (*DB) Query(context.Context, string, int) (*store.Table, error) {
	return nil, fmt.Errorf("%w; to run SQL on ClickHouse, use its own client", store.ErrNotFile)
}

// Parquet fails. An export copies its rows into a temporary file first.
func (*DB) Parquet(context.Context, store.Extract) (map[string][]byte, error) {
	return nil, store.ErrNotFile
}

// Spool fails. A server is never busy, so it has no spool.
func (*DB) Spool(store.Deferred) error { return store.ErrNotFile }

// SpoolPath is empty.
func (*DB) SpoolPath() string { return "" }

// SetAside is empty.
func (*DB) SetAside() []string { return nil }

// Stamp is empty: to learn of other writers would cost as much as to read again.
func (*DB) Stamp() store.Stamp { return "" }
