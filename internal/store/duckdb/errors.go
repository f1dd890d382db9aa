package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/probe/probe/internal/store"
)

var nextSteps = []struct {
	cause error
	step  string
}{
	{store.ErrEmpty, "run probe attach or probe index first"},
	{store.ErrDirectory, "give --db the name of a file"},
	{store.ErrNotStore, "it was left as it is; give --db a store, or a path that does not exist yet"},
	{store.ErrNewer, "upgrade probe, or give --db another path"},
	{store.ErrDamaged, "move it away to start a new store"},
	{store.ErrDiskFull, "what was stored earlier is intact; free some space, or give --db a path on another disk"},
	{store.ErrPermission, "check the owner and mode of the store and its directory, or give --db another path"},
	{store.ErrBusy, "try again when that process has finished"},
	{store.ErrMemory, "what was stored is intact; ask for less at a time, such as a shorter window or fewer columns"},
}

// explain adds the store's path to err and, if the cause is known, the next step.
func explain(path string, err error) error {
	if err == nil {
		return nil
	}
	if duck, ok := errors.AsType[*duckdb.Error](err); ok {
		err = translate(duck, err)
	} else if cause := causeOf(err); cause != nil {
		err = fmt.Errorf("%w (%w)", cause, err)
	}
	for _, next := range nextSteps {
		if errors.Is(err, next.cause) {
			return fmt.Errorf("store %s: %w; %s", path, err, next.step)
		}
	}
	return fmt.Errorf("store %s: %w", path, err)
}

// markRejected marks the error of a write as ErrRejected, unless its cause may be temporary.
func markRejected(err error) error {
	temporary := []error{store.ErrBusy, store.ErrDiskFull, store.ErrPermission, store.ErrDamaged, context.Canceled, context.DeadlineExceeded}
	if err == nil || errors.As(err, new(syscall.Errno)) || slices.ContainsFunc(temporary, func(cause error) bool { return errors.Is(err, cause) }) {
		return err
	}
	if duck, ok := errors.AsType[*duckdb.Error](err); ok &&
		(duck.Type == duckdb.ErrorTypeIO || duck.Type == duckdb.ErrorTypeFatal || duck.Type == duckdb.ErrorTypeInterrupt) {
		return err
	}
	return &databaseError{err.Error(), []error{store.ErrRejected, err}}
}

// databaseError is a DuckDB error in probe's words. DuckDB's own messages refer to
// settings and web pages that are of no use to probe's users.
type databaseError struct {
	text   string
	causes []error
}

func (e *databaseError) Error() string   { return e.text }
func (e *databaseError) Unwrap() []error { return e.causes }

var lockHolder = regexp.MustCompile(`lock is held in (.*?) ?\(?PID (\d+)`)

// translate replaces the text of err, which is or wraps duck.
func translate(duck *duckdb.Error, err error) error {
	cause := causeOf(duck)
	switch holder := lockHolder.FindStringSubmatch(duck.Msg); {
	case holder != nil:
		return &databaseError{fmt.Sprintf("%v (%s)", store.ErrBusy, strings.TrimSpace(holder[1]+" pid "+holder[2])), []error{store.ErrBusy, err}}
	case cause != nil:
		return &databaseError{cause.Error(), []error{cause, err}}
	case duck.Type == duckdb.ErrorTypeInterrupt:
		return &databaseError{"interrupted", []error{err}}
	}
	// The cause is unknown, so DuckDB's first line is kept for a bug report.
	detail, _, _ := strings.Cut(duck.Msg, "\n")
	if _, rest, found := strings.Cut(detail, " Error: "); found {
		detail = rest
	}
	return &databaseError{fmt.Sprintf("it could not be used, which is a fault of its disk or a bug in probe (%.200s)", detail), []error{err}}
}

// DuckDB reports the system's errors, and its own about a file, only as text.
var causesByText = []struct {
	text  string
	cause error
}{
	{"No space left on device", store.ErrDiskFull},
	{"Disk quota exceeded", store.ErrDiskFull},
	{"File too large", store.ErrDiskFull},
	{"Permission denied", store.ErrPermission},
	{"Operation not permitted", store.ErrPermission},
	{"Read-only file system", store.ErrPermission},
	{"Could not set lock on file", store.ErrBusy},
	{"database file with version number", store.ErrNewer},
	{"Corrupt database file", store.ErrDamaged},
	{"Could not read enough bytes", store.ErrDamaged},
	{"Could not read all bytes", store.ErrDamaged},
	{"failed to offload data block", store.ErrDiskFull},
	{"Out of Memory Error", store.ErrMemory},
	{"failed to pin block", store.ErrMemory},
	{"could not allocate block", store.ErrMemory},
	{"failed to allocate data", store.ErrMemory},
}

// causeOf returns the sentinel for an error of the system or of DuckDB, or nil.
func causeOf(err error) error {
	var duck *duckdb.Error
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return store.ErrDiskFull
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return store.ErrPermission
	case errors.As(err, &duck):
		for _, known := range causesByText {
			if strings.Contains(duck.Msg, known.text) {
				return known.cause
			}
		}
	}
	return nil
}
