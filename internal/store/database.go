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
// server.
type Database interface {
	// Read returns ErrEmpty if nothing has ever been written.
	Read(ctx context.Context, fn func(Reader) error) error
	// Write runs fn while no other writer of this process runs. Only a file undoes all
	// of fn after an error. On a server each method takes effect whole or not at all,
	// and may safely be called again.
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
	// Services returns every service, most recently seen first.
	Services() ([]Service, error)
	// Builds returns the builds of a service, most recently seen first, and
	// SpanBuild last.
	Builds(service string) ([]BuildRecord, error)
	// Build returns a build, with its times over all services, if it is stored.
	Build(id string) (build BuildRecord, found bool, err error)

	// Functions returns the functions of a build in the order of its index, which
	// is how edges number them. A build that is not indexed has none.
	Functions(buildID string) ([]static.Function, error)
	// EdgesOf returns the edges whose caller or callee is among functions, sorted by
	// caller, callee and kind.
	EdgesOf(buildID string, functions []int32) ([]static.Edge, error)
	// Routes returns a build's routes, in the order of its index.
	Routes(buildID string) ([]static.Route, error)
	// Graph returns a build's index without its texts, which are the bulk of it.
	Graph(buildID string) (*static.Index, error)
	// Index returns all that PutIndex stored.
	Index(buildID string) (*static.Index, error)
	// SearchIndex returns what PutSearchIndex stored, or nothing.
	SearchIndex(buildID string) ([]byte, error)

	// Embedded returns the hashes of the texts that have a vector from a model.
	Embedded(model string) (map[int64]bool, error)
	// Coverage returns how many documents a build has, and how many of those have a
	// vector from a model.
	Coverage(buildID, model string) (documents, embedded int, err error)
	// Nearest returns the functions of a build that are most like a vector, the
	// nearest first.
	Nearest(buildID, model string, vector []float32, limit int) ([]Neighbour, error)

	// Measurements returns the measurements in scope, newest first.
	// Those of spans are left out, unless the scope names SpanBuild.
	Measurements(Scope) ([]Measurement, error)
	// Profile merges the flushes in scope into one Sample for each kind, stack, state,
	// label and awaited stack. It is empty if there is no flush, and thinned if it would
	// take over ProfileBytes.
	//
	// Its Waits come from each host's newest measurement, and from the host's other
	// processes that were measured beside it until at most WaitsLast before the end.
	// A process's waits count only if its last flush is in scope.
	Profile(Scope) (*callgraph.Profile, error)
	// Traffic returns the periods in scope, the oldest first. If the scope names no
	// build, it takes in all of the service's. SpanBuild is among those, and its
	// periods may count requests that the others count too.
	Traffic(Scope) ([]TrafficPeriod, error)
	// Timings returns the timings in scope, oldest first.
	Timings(Scope) ([]TimingPeriod, error)
	// TimingHistory is Timings without Time and Callees. If the scope names no
	// build, it spans those of the service.
	TimingHistory(Scope) ([]TimingPeriod, error)
	// SlowCalls returns the slowest of a function's calls that began in scope, the
	// slowest first.
	SlowCalls(scope Scope, function string, limit int) ([]SlowCall, error)
	// Activity returns the highest share and error rate of each function over the latest
	// RecentMeasurements of a service's build that end after scope.From. An error rate
	// is that of all of a measurement's periods since then.
	Activity(Scope) (map[string]Activity, error)
	// RemoteCalls returns the calls that the scope's service made to other services,
	// and that ended in the scope's period. Those that took most time come first.
	// Nothing else of the scope applies.
	RemoteCalls(Scope) ([]callgraph.RemoteCall, error)
}

// Writer changes a Database.
type Writer interface {
	Reader
	// PutService records that a service was seen with a build, which need not be
	// indexed yet. BuildRecord.Seen says what changes in an indexed one.
	PutService(name string, build static.Build, now time.Time) error
	// SetOwner records the user whose processes a service is, or -1 for nobody.
	SetOwner(service string, uid int) error
	// PutIndex replaces the static data of a build.
	PutIndex(index *static.Index) error
	// PutSearchIndex stores the search index that belongs to a build's static data.
	// It follows PutIndex, which drops the old one.
	PutSearchIndex(buildID string, content []byte) error
	// PutDocuments replaces a build's documents. PutIndex drops them.
	PutDocuments(buildID string, documents []Document) error
	// AddEmbeddings stores vectors, other than those that another process has stored meanwhile.
	AddEmbeddings(model string, embeddings []Embedding) error
	// BeginMeasurement records m, whose build must be stored, and returns the ID
	// that it was given. To is raised to From if it is earlier.
	BeginMeasurement(m Measurement) (id int64, err error)
	// AddFlushes stores flushes, and reports for each whether it was new. One whose
	// Sequence is not past the last that its measurement has stored changes nothing,
	// so a flush that is sent twice counts once.
	//
	// The first flush of an unknown measurement begins it, and records that its service
	// was seen with its build when it began.
	AddFlushes(flushes []*Flush) (added []bool, err error)
	// Retain deletes what ended more than keep before now, with all that only it
	// referred to, and merges the older periods of the daemon's measurements.
	// Unlike other methods it commits as it goes, so call it alone in its Write.
	// Every step leaves the store whole, and the next call does what is left.
	Retain(now time.Time, keep time.Duration) error
}

// Stamp names a state of a store. What was read after a stamp was taken is still true
// while a new one is the Same, which is far cheaper to learn than to read again.
// The empty stamp means that the state is not known.
type Stamp string

// Same reports whether it is certain that nothing was written between two stamps.
func (s Stamp) Same(other Stamp) bool { return s != "" && s == other }

// Table is the result of a user's query.
type Table struct {
	Columns []string
	// Rows holds values that encoding/json accepts: nil, bool, string, integers,
	// finite floats, json.Number, []any and map[string]any.
	Rows    [][]any
	Omitted int // rows past the limit
}

// Extract says which rows of the documented tables to export.
type Extract struct {
	Service, BuildID string
	Host             string // if not empty, narrows the tables that have hosts
	From             time.Time
	// Window is how far back from the last measurement call_graph's shares reach.
	Window time.Duration
	// Focus, if not nil, keeps the stacks that hold one of these functions, and
	// Functions the rows that are about those in such stacks.
	Focus, Functions []string
	Tables           []string
}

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

// Activity is a function's highest measured share of working time, and its highest error rate.
type Activity struct{ Share, ErrorRate float64 }

// RecentMeasurements is how many of a build's measurements Reader.Activity looks at.
const RecentMeasurements = 10

// Document says which text stands for a function in vector search.
type Document struct {
	Function int32
	Hash     int64
}

// Embedding is the vector of the text with a hash.
type Embedding struct {
	Hash   int64
	Vector []float32
}

// Neighbour is a function and the cosine between its vector and a query's.
type Neighbour struct {
	Function   int32
	Similarity float64
}
