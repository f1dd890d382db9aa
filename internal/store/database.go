// Package store is the model of what probe keeps, and the interfaces through which
// it is read and written. The packages duckdb and clickhouse implement them and hold
// all of probe's SQL. The package contract tests that the two agree.
package store

import (
	"context"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// Database is a place to keep what probe finds: a DuckDB file, or a ClickHouse
// server. The methods of duckdb.Tx document the contract that both keep.
type Database interface {
	// Read returns ErrEmpty if nothing has ever been written.
	Read(ctx context.Context, fn func(Reader) error) error
	// Write runs fn, and no other writer of this process meanwhile. Only a file
	// undoes all of fn after an error. Elsewhere each method takes effect whole or
	// not at all, and may safely be called again.
	Write(ctx context.Context, fn func(Writer) error) error
	// RetainInterval is how often a daemon should call Writer.Retain.
	RetainInterval() time.Duration
	// Stamp returns the present state of the store. A server's is always empty.
	Stamp() Stamp

	// IsFile reports whether the store is a file on this host. If it is not, the
	// methods below return ErrNotFile, or nothing.
	IsFile() bool
	// Query runs one read-only statement and returns its first maxRows rows, or all
	// of them if maxRows is not positive. It is no sandbox: the statement must come
	// from the user with whose rights the store was opened, never from a client.
	Query(ctx context.Context, sql string, maxRows int) (*Table, error)
	// Parquet returns some tables as Parquet files, by name.
	Parquet(ctx context.Context, x Extract) (files map[string][]byte, err error)
	// Spool keeps on disk a write that failed with ErrBusy, which only a file returns.
	// The next use of the store, by any process, stores it first.
	Spool(Deferred) error
	// SpoolPath returns the directory in which such writes wait.
	SpoolPath() string
	// SetAside returns the files of spooled writes that could not be read, or were rejected.
	SetAside() (paths []string)
}

// Reader reads a Database.
type Reader interface {
	Services() ([]Service, error)
	Builds(service string) ([]BuildRecord, error)
	Build(id string) (build BuildRecord, found bool, err error)

	Functions(buildID string) ([]static.Function, error)
	EdgesOf(buildID string, functions []int32) ([]static.Edge, error)
	Routes(buildID string) ([]static.Route, error)
	Graph(buildID string) (*static.Index, error)
	Index(buildID string) (*static.Index, error)
	SearchIndex(buildID string) ([]byte, error)

	Embedded(model string) (map[int64]bool, error)
	Coverage(buildID, model string) (documents, embedded int, err error)
	Nearest(buildID, model string, vector []float32, limit int) ([]Neighbour, error)

	Measurements(Scope) ([]Measurement, error)
	Profile(Scope) (*callgraph.Profile, error)
	Traffic(Scope) ([]TrafficPeriod, error)
	Timings(Scope) ([]TimingPeriod, error)
	TimingHistory(Scope) ([]TimingPeriod, error)
	SlowCalls(scope Scope, function string, limit int) ([]SlowCall, error)
	Activity(Scope) (map[string]Activity, error)
	RemoteCalls(Scope) ([]callgraph.RemoteCall, error)
}

// Writer changes a Database.
type Writer interface {
	Reader
	PutService(name string, build static.Build, now time.Time) error
	SetOwner(service string, uid int) error
	PutIndex(index *static.Index) error
	PutSearchIndex(buildID string, content []byte) error
	PutDocuments(buildID string, documents []Document) error
	AddEmbeddings(model string, embeddings []Embedding) error
	BeginMeasurement(m Measurement) (id int64, err error)
	AddFlushes(flushes []*Flush) (added []bool, err error)
	Retain(now time.Time, keep time.Duration) error
}

// Stamp names a state of a store. What was read after a stamp was taken is still true
// while a new one is the Same, which is far cheaper to learn than to read again.
// The empty stamp means that the state is not known.
type Stamp string

// Same reports whether it is certain that nothing was written between two stamps.
func (s Stamp) Same(other Stamp) bool { return s != "" && s == other }
