package duckdb

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"syscall"
	"time"

	"github.com/probe/probe/internal/store"
)

// The lock files are never removed: a process might be waiting on the old one
// while another locked a new one.
const (
	lockSuffix = ".lock"
	gateSuffix = ".gate"
)

// waiter bounds the time spent waiting for other users of the store.
type waiter struct {
	ctx      context.Context
	deadline time.Time
}

// retry calls try until the store is no longer busy. It polls, because a
// blocked flock cannot be cancelled.
func (w waiter) retry(try func() error) error {
	for pause := time.Millisecond; ; pause = min(2*pause, 16*time.Millisecond) {
		began := time.Now()
		err := try()
		if busy := errors.Is(err, store.ErrBusy) || errors.Is(causeOf(err), store.ErrBusy); !busy || began.After(w.deadline) {
			return err
		}
		// The second term keeps a costly try from taking a whole processor.
		rest := pause + rand.N(pause) + min(10*time.Since(began), time.Second)
		select {
		case <-w.ctx.Done():
			return w.ctx.Err()
		case <-time.After(rest):
		}
	}
}

func hasLock(path string) bool {
	_, err := os.Lstat(path + lockSuffix)
	return err == nil
}

// lock locks the store at path. flock has no queue, so readers that overlap
// would keep a writer out for ever. Everyone therefore holds a gate while
// waiting for the lock, and new readers stay behind a waiting writer.
func lock(wait waiter, path string, exclusive bool) (unlock func(), err error) {
	leaveGate, err := flock(wait, path+gateSuffix, syscall.LOCK_EX, exclusive)
	if err != nil {
		return nil, err
	}
	defer leaveGate()
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	return flock(wait, path+lockSuffix, how, exclusive)
}

// flock locks the named file. Unless the lock is required, it does without one
// that it cannot create, so that a copy of a store can be read from a full disk
// or another user's directory. DuckDB's own lock then keeps writers away.
func flock(wait waiter, name string, how int, required bool) (unlock func(), err error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		if !required && causeOf(err) != nil {
			return func() {}, nil
		}
		return nil, err
	}
	fd := int(file.Fd())
	err = wait.retry(func() error {
		switch err := syscall.Flock(fd, how|syscall.LOCK_NB); {
		case err == nil:
			return nil
		case errors.Is(err, syscall.EWOULDBLOCK):
			return store.ErrBusy
		default:
			return &fs.PathError{Op: "lock", Path: name, Err: err}
		}
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		// Closing is not enough while a child, between fork and exec, shares the file.
		_ = syscall.Flock(fd, syscall.LOCK_UN)
		file.Close()
	}, nil
}
