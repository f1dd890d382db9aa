// Package duckdb implements store.Database with one DuckDB file. The file is open
// only during a transaction, under a lock that other processes wait for, so any
// number of them can share a store.
package duckdb

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/probe/probe/internal/store"
)

// Options says where a store is, and whose it is.
type Options struct {
	// Path names the store's file.
	Path string
	// As runs its argument on a locked OS thread that has the credentials of
	// the store's owner. Every file operation happens inside it, and so does
	// the function given to Read or Write. If nil, they are called directly.
	As func(func() error) error
	// ContributionWindow is how far back the shares in Query's views reach.
	// Zero is an hour.
	ContributionWindow time.Duration
}

// Store is a handle on a store. It holds no file open, and is safe for
// concurrent use.
type Store struct {
	opts        Options
	pool        *pool
	lockTimeout time.Duration // how long to wait for other users of the store
	// known describes the file as it was when last seen to be a store, which
	// saves opening it twice at every flush.
	known atomic.Pointer[fs.FileInfo]
	// spillsRemoved means that what killed processes left beside the store has been removed.
	spillsRemoved atomic.Bool
}

// New returns a handle on the store at opts.Path, without touching any file.
func New(opts Options) *Store {
	if opts.As == nil {
		opts.As = func(fn func() error) error { return fn() }
	}
	s := &Store{opts: opts, pool: new(pool), lockTimeout: time.Minute}
	runtime.AddCleanup(s, (*pool).drain, s.pool)
	return s
}

// Write runs fn in one transaction, alone, creating the store if there is none.
// If it returns nil then all of fn's writes are on disk, and otherwise none is.
// fn must not use the Store, or hand the Tx to another goroutine.
func (s *Store) Write(ctx context.Context, fn func(store.Writer) error) error {
	return s.write(ctx, func(tx *Tx) error { return fn(tx) })
}

func (s *Store) write(ctx context.Context, fn func(*Tx) error) error {
	return s.use(ctx, writing, func(tx *Tx) error { return tx.transact(fn) })
}

// Read runs fn beside other readers, with the same rules as Write. It returns
// ErrEmpty if there is no store yet.
func (s *Store) Read(ctx context.Context, fn func(store.Reader) error) error {
	return s.use(ctx, reading, func(tx *Tx) error { return fn(tx) })
}

// IsFile is true.
func (*Store) IsFile() bool { return true }

// RetainInterval is an hour.
func (*Store) RetainInterval() time.Duration { return time.Hour }

// use stores any spooled writes, and then runs fn on the open store.
func (s *Store) use(ctx context.Context, mode mode, fn func(*Tx) error) error {
	return s.opts.As(func() error {
		if !s.hasSpool() {
			return s.withOpen(ctx, mode, fn)
		}
		if mode == writing {
			if err := s.drain(ctx); err != nil {
				return err
			}
			return s.withOpen(ctx, mode, fn)
		}
		// A reader first waits for any writer. Then it tries briefly to drain the spool, and
		// goes on without it if it may not write, or if another reader holds the store.
		if err := s.withOpen(ctx, reading, func(*Tx) error { return nil }); err != nil && !errors.Is(err, store.ErrEmpty) {
			return err
		}
		_ = s.drain(store.Impatient(ctx))
		return s.withOpen(ctx, mode, fn)
	})
}

// withOpen runs fn while the store is locked and open.
func (s *Store) withOpen(ctx context.Context, mode mode, fn func(*Tx) error) error {
	tx, unlock, err := s.acquire(ctx, mode)
	if err != nil {
		return explain(s.opts.Path, err)
	}
	defer unlock()
	defer func() {
		tx.close()
		if info, err := os.Stat(tx.path); err == nil {
			s.known.Store(&info)
		}
	}()
	return fn(tx)
}

// acquire locks the store and opens it.
func (s *Store) acquire(ctx context.Context, mode mode) (tx *Tx, unlock func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	wait := waiter{ctx: ctx, deadline: time.Now().Add(s.lockTimeoutFor(ctx))}
	path, exists, err := locate(s.opts.Path)
	switch {
	case err != nil:
	case !exists && mode != writing:
		err = store.ErrEmpty
	case !exists:
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	case !hasLock(path):
		// Lock files are made only beside a file that is known to be a store.
		err = wait.retry(func() error { return s.checkIsStore(ctx, path) })
	}
	if err != nil {
		return nil, nil, err
	}

	unlock, err = lock(wait, path, mode == writing)
	if err != nil {
		return nil, nil, err
	}
	if mode == writing && !s.spillsRemoved.Swap(true) {
		removeSpills(path)
	}
	// A program such as DuckDB's shell takes only DuckDB's own lock.
	err = wait.retry(func() error {
		if mode == writing {
			if err := s.prepare(ctx, path); err != nil {
				return err
			}
		}
		tx, err = s.pool.open(ctx, path, mode)
		return err
	})
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return tx, unlock, nil
}

// prepare makes sure that path is a store before it is opened for writing,
// which could alter another program's database by recovering its log.
func (s *Store) prepare(ctx context.Context, path string) error {
	err := s.checkIsStore(ctx, path)
	if errors.Is(err, fs.ErrNotExist) {
		return s.pool.create(ctx, path)
	}
	return err
}

// checkIsStore checks, by reading alone, that path is a store of a known format.
func (s *Store) checkIsStore(ctx context.Context, path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if known := s.known.Load(); known != nil && unchanged(*known, info) {
		return nil
	}
	tx, _, err := s.pool.openAsIs(ctx, path, reading)
	if err != nil {
		return err
	}
	tx.close()
	s.known.Store(&info)
	return nil
}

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
