package store

import (
	"context"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// Database is a place to keep what probe finds: a Store's file, or a ClickHouse
// server. The methods of Tx document the contract that both keep.
type Database interface {
	// Read returns ErrEmpty if nothing has ever been written.
	Read(ctx context.Context, fn func(Reader) error) error
	// Write runs fn, and no other writer of this process meanwhile. Only a file
	// undoes all of fn after an error. Elsewhere each method takes effect whole or
	// not at all, and may safely be called again.
	Write(ctx context.Context, fn func(Writer) error) error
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

// Database returns the store as one.
func (s *Store) Database() Database { return file{s} }

type file struct{ store *Store }

func (f file) Read(ctx context.Context, fn func(Reader) error) error {
	return f.store.Read(ctx, func(tx *Tx) error { return fn(tx) })
}

func (f file) Write(ctx context.Context, fn func(Writer) error) error {
	return f.store.Write(ctx, func(tx *Tx) error { return fn(tx) })
}
