// Package clickhouse keeps a colony's data in a ClickHouse server. It keeps the contract
// of store.Database without transactions, as docs/internals/clickhouse.md explains.
//
// Its SQL is what both 18.16 and current releases accept. In particular no alias
// repeats the name of a column, and every join states its strictness.
package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/probe/probe/internal/store"
)

// ErrUnavailable means that the server gave no answer. What was being written
// may or may not have been stored, and can safely be written again.
var ErrUnavailable = errors.New("the server cannot be reached")

// Options says where the database is.
type Options struct {
	// URL is that of the HTTP interface, such as http://user@127.0.0.1:8123/probe.
	// Its path names the database, which is "probe" if there is none.
	URL string
	// Password overrides one in the URL.
	Password string
	// Log, if set, is told when stored data is missing, or may come to be.
	Log func(format string, args ...any)
}

// DB is a handle on a database. It is safe for concurrent use.
type DB struct {
	*client
	log func(string, ...any)
	ids idSource

	// These are mutexes for which a context can give up waiting.
	preparing, writing, retaining *semaphore.Weighted
	// prepared is one more than the client's failures when the tables were last checked.
	prepared atomic.Int64

	fixedSettings string     // guarded by preparing; those that were last logged
	cache         writeCache // guarded by writing
	lastSweep     time.Time  // guarded by retaining
}

// New returns a handle without connecting. The database and its tables are
// created when they are first needed.
func New(opts Options) (*DB, error) {
	c, err := newClient(opts.URL, opts.Password)
	if err != nil {
		return nil, err
	}
	if opts.Log == nil {
		opts.Log = func(string, ...any) {}
	}
	return &DB{
		client: c, log: opts.Log, ids: newIDSource(),
		preparing: semaphore.NewWeighted(1), writing: semaphore.NewWeighted(1), retaining: semaphore.NewWeighted(1),
	}, nil
}

// RetainInterval is short, which keeps the data that is not yet rolled up small.
func (*DB) RetainInterval() time.Duration { return 5 * time.Minute }

// session is one call of Read or Write.
//
// It keeps its first error. After that it sends no statement, and its queries have no
// rows. So only the exported methods return an error, and each must end by asking err for
// it. Whatever changes the DB, which outlasts the session, must ask first too.
type session struct {
	*DB
	ctx    context.Context
	failed atomic.Pointer[error]

	locked     bool        // it holds DB.writing
	watermarks *watermarks // read when first needed
	// indexed is a build whose new index waits for its search index, so that the
	// two appear together.
	indexed *build
}

func (s *session) err() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// check fails the session if err is its first error, and adds the database's name to it.
func (s *session) check(err error) {
	if err != nil {
		s.failed.CompareAndSwap(nil, new(fmt.Errorf("ClickHouse at %s: %w", s.client, err)))
	}
}

// fail is check, and returns the session's error.
func (s *session) fail(err error) error {
	s.check(err)
	return s.err()
}

// fork returns a session for a step whose failure must not stop the others.
func (s *session) fork() *session { return &session{DB: s.DB, ctx: s.ctx} }

// Read runs fn beside any other readers and the writer. An empty database is no error.
func (db *DB) Read(ctx context.Context, fn func(store.Reader) error) error {
	s := &session{DB: db, ctx: ctx}
	if err := s.prepare(); err != nil {
		return err
	}
	return fn(s)
}

// Write runs fn while no other writer of this process runs, apart from the slow part of Retain.
func (db *DB) Write(ctx context.Context, fn func(store.Writer) error) error {
	s := &session{DB: db, ctx: ctx}
	if err := s.prepare(); err != nil {
		return err
	}
	if err := s.lock(); err != nil {
		return err
	}
	defer s.unlock()
	if err := fn(s); err != nil {
		return err
	}
	s.publishIndex()
	return s.err()
}

func (s *session) lock() error {
	err := s.writing.Acquire(s.ctx, 1)
	s.locked = err == nil
	return err
}

func (s *session) unlock() {
	if s.locked {
		s.locked = false
		s.writing.Release(1)
	}
}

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
