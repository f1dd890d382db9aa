package duckdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// migratedCopy is a private copy of a store of an older format, migrated for reading. The
// store itself stays as it is: it may be read-only, or still in use by a daemon of the
// older version.
type migratedCopy struct {
	file *os.File    // unlinked, so it is gone when this process exits
	of   fs.FileInfo // the store, when it was copied
}

// openMigratedCopy opens a store through its migrated copy. The caller has the store locked.
func (p *pool) openMigratedCopy(ctx context.Context, path string, mode mode) (*Tx, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	_, logErr := os.Lstat(path + logSuffix)
	current := p.migratedCopy.Load()
	if current == nil || !unchanged(current.of, info) || logErr == nil {
		file, err := p.migrateCopy(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("reading an older format takes a temporary copy: %w", err)
		}
		current = &migratedCopy{file, info}
		p.migratedCopy.Store(current)
	}
	defer runtime.KeepAlive(current) // its file closes once it is unreachable
	return p.connect(ctx, path, fmt.Sprintf("/proc/self/fd/%d", current.file.Fd()), mode)
}

func (p *pool) migrateCopy(ctx context.Context, path string) (*os.File, error) {
	dir, err := makeSpill(path)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	private := filepath.Join(dir, "store")
	if err := copyFile(path, private); err != nil {
		return nil, err
	}
	if err := copyFile(path+logSuffix, private+logSuffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	tx, err := p.open(ctx, private, writing)
	if err != nil {
		return nil, err
	}
	tx.close()
	return os.Open(private)
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
