package duckdb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/probe/probe/internal/store"
)

// logSuffix names DuckDB's write-ahead log.
const logSuffix = ".wal"

// locate resolves the path of a store, so that all its names share one lock.
func locate(name string) (path string, exists bool, err error) {
	if name == "" {
		return "", false, errors.New("the path is empty; give --db the name of a file")
	}
	if path, err = filepath.Abs(name); err != nil {
		return "", false, err
	}
	switch resolved, err := filepath.EvalSymlinks(path); {
	case err == nil:
		path, exists = resolved, true
	case !errors.Is(err, fs.ErrNotExist):
		return "", false, err
	default:
		if _, err := os.Readlink(path); err == nil {
			return "", false, fmt.Errorf("a link to nothing, %w", store.ErrNotStore)
		}
	}
	// DuckDB takes what follows a question mark for parameters, and misplaces its log.
	if strings.Contains(path, "?") || !utf8.ValidString(path) {
		return "", false, errors.New(`the path must be UTF-8 and have no "?"; give --db another`)
	}
	return path, exists, nil
}

// checkHeader refuses a file that is not a DuckDB database. DuckDB itself would
// block on a pipe, and take other formats for data to import.
func checkHeader(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return store.ErrDirectory
	case !info.Mode().IsRegular():
		return fmt.Errorf("a special file, %w", store.ErrNotStore)
	case info.Size() == 0:
		return store.ErrEmptyFile
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var header [16]byte
	if _, err := file.ReadAt(header[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch {
	case bytes.HasPrefix(header[:], []byte("SQLite format 3")):
		return store.ErrSQLite
	case string(header[8:12]) != "DUCK": // after a checksum
		return store.ErrNotStore
	}
	return nil
}

// create builds an empty store in a private directory and moves it to path, so
// that a crash leaves a whole store or none. The caller holds the lock.
func (p *pool) create(ctx context.Context, path string) error {
	dir := filepath.Dir(path)
	scratch := filepath.Join(dir, "."+filepath.Base(path)+".creating")
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	if err := os.Mkdir(scratch, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	fresh := filepath.Join(scratch, "store")
	tx, err := p.connect(ctx, fresh, fresh, writing)
	if err != nil {
		return err
	}
	err = tx.migrate(0)
	tx.close()
	if err != nil {
		return err
	}
	if err := os.Chmod(fresh, 0o600); err != nil {
		return err
	}
	// A log without its database is what remains of a deleted store.
	if err := os.Remove(path + logSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fresh, path); err != nil {
		return err
	}
	return syncDir(dir)
}

// syncDir makes the names in a directory outlast a power cut.
func syncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// createLog gives the log the store's mode. DuckDB would create it readable by all.
func createLog(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	log, err := os.OpenFile(path+logSuffix, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, info.Mode().Perm())
	if err != nil {
		return err
	}
	return log.Close()
}

// removeEmptyLog undoes createLog after a transaction that wrote nothing.
func removeEmptyLog(path string) {
	if info, err := os.Lstat(path + logSuffix); err == nil && info.Size() == 0 {
		os.Remove(path + logSuffix)
	}
}

// A file's time moves in steps of the kernel's tick, or on some file systems of whole
// seconds. A write in the same step as the last would not show.
const fineStep, coarseStep = 20 * time.Millisecond, 2 * time.Second

// Stamp returns the state of the file. It is empty during a write, and just after one.
func (s *Store) Stamp() (stamp store.Stamp) {
	_ = s.opts.As(func() error {
		now := time.Now()
		path, _, err := locate(s.opts.Path)
		if err != nil || s.hasSpool() {
			return err
		}
		// A commit is in the log before it is in the file, so the log is looked at first.
		if _, err := os.Lstat(path + logSuffix); !os.IsNotExist(err) {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if age := now.Sub(info.ModTime()); age > coarseStep || age > fineStep && info.ModTime().Nanosecond() != 0 {
			stamp = stampOf(info)
		}
		return nil
	})
	return stamp
}

func stampOf(file fs.FileInfo) store.Stamp {
	id := file.Sys().(*syscall.Stat_t)
	return store.Stamp(fmt.Sprint(id.Dev, id.Ino, file.Size(), file.ModTime().UnixNano()))
}

func unchanged(a, b fs.FileInfo) bool { return stampOf(a) == stampOf(b) }
