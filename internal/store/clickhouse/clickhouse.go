// Package clickhouse keeps a colony's data in a ClickHouse server. It keeps the contract
// of store.Database without transactions, as docs/internals/clickhouse.md explains.
//
// Its SQL is what both 18.16 and current releases accept. In particular no alias
// repeats the name of a column, and every join states its strictness.
package clickhouse

import (
	"context"
	"errors"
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

var _ store.Database = (*DB)(nil)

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
type session struct {
	*DB
	ctx context.Context

	locked     bool        // it holds DB.writing
	watermarks *watermarks // read when first needed
	// indexed is a build whose new index waits for its search index, so that the
	// two appear together.
	indexed *build
}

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
	return s.publishIndex()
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
