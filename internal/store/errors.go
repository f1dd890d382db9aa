package store

import (
	"errors"
	"fmt"
)

// The reasons why a store cannot be used. The errors that wrap them add the
// path and the next step.
var (
	ErrEmpty      = errors.New("nothing is stored yet")
	ErrNotStore   = errors.New("not a probe store")
	ErrNewer      = errors.New("written by a newer version of probe")
	ErrDamaged    = errors.New("the file is damaged")
	ErrDiskFull   = errors.New("no room on the disk")
	ErrPermission = errors.New("no permission")
	ErrBusy       = errors.New("in use by another process")
	ErrMemory     = errors.New("this needs more memory than probe allows itself")
)

// The kinds of file that are not a store. Each is also ErrNotStore.
var (
	ErrDirectory     = fmt.Errorf("a directory, %w", ErrNotStore)
	ErrEmptyFile     = fmt.Errorf("an empty file, %w", ErrNotStore)
	ErrSQLite        = fmt.Errorf("a SQLite database, %w", ErrNotStore)
	ErrOtherDatabase = fmt.Errorf("another program's DuckDB database, %w", ErrNotStore)
)

// ErrRejected marks the failure of a write that would fail again, because of what is in it.
var ErrRejected = errors.New("the store rejects it")

// ErrNotSelect is the answer to SQL that is not one query.
var ErrNotSelect = errors.New("probe sql is read-only: give it one SELECT, DESCRIBE, SHOW or SUMMARIZE statement")

// ErrNotFile is a server's answer to the methods of Database that need a file.
var ErrNotFile = errors.New("the store is not a file")
