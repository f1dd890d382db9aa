package duckdb

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/probe/probe/internal/store"
)

// The spool is a directory beside the store, with a numbered file for each write that
// found the store busy. It exists only while something waits in it.
const (
	spoolSuffix   = ".spool"
	spooledSuffix = ".zst"
	spooledName   = "%020d-%s" + spooledSuffix
	setAsideInfix = "-damaged-" // between the spool's name and a file's
	partSuffix    = ".part"     // of a file that is being written
	// maxSpoolBytes is what a store that is held for ever may cost in disk space.
	maxSpoolBytes = 1 << 30
)

// SpoolPath returns the directory in which writes wait.
func (s *Store) SpoolPath() string {
	path := s.opts.Path
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return path + spoolSuffix
}

// Spool implements store.Database.
func (s *Store) Spool(d store.Deferred) error {
	return s.opts.As(func() (err error) {
		// Another process may empty the directory and remove it at any moment.
		for range 3 {
			err = s.addToSpool(&d)
			if !errors.Is(err, fs.ErrNotExist) {
				break
			}
		}
		return explain(s.opts.Path, err)
	})
}

func (s *Store) addToSpool(d *store.Deferred) error {
	dir := s.SpoolPath()
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !s.hasSpool() {
		_, err := os.Lstat(dir)
		return cmp.Or(err, fmt.Errorf("%w, and %s is not a directory of its user", store.ErrBusy, dir))
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var last, bytes int64
	for _, file := range files {
		_, _ = fmt.Sscanf(file.Name(), "%d-", &last) // they are in order
		if info, err := file.Info(); err == nil {
			bytes += info.Size()
		}
	}
	if bytes > maxSpoolBytes {
		return fmt.Errorf("%d MiB wait for it already, and it is still %w", bytes>>20, store.ErrBusy)
	}
	path := filepath.Join(dir, fmt.Sprintf(spooledName, last+1, rand.Text()))
	file, err := os.OpenFile(path+partSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	packer, _ := zstd.NewWriter(file, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20)) // these are valid
	if err = errors.Join(json.NewEncoder(packer).Encode(d), packer.Close(), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
		return err
	}
	_, _ = syncDir(dir), syncDir(filepath.Dir(dir)) // it may be stored and gone already
	return nil
}

// hasSpool reports whether a write may be waiting. In a directory such as /tmp anyone could
// make a spool, so it must belong to this user or to the store's.
func (s *Store) hasSpool() bool {
	var spool, file syscall.Stat_t
	if syscall.Lstat(s.SpoolPath(), &spool) != nil || spool.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		return false
	}
	return int(spool.Uid) == os.Geteuid() || syscall.Stat(s.opts.Path, &file) == nil && spool.Uid == file.Uid
}

// drain stores what waits in the spool, oldest first, because a flush that comes after a
// later one of its measurement is taken for a repeat. A file is removed only once it is
// stored, so several processes may drain at once, and any may be killed.
func (s *Store) drain(ctx context.Context) error {
	dir := s.SpoolPath()
	names, err := listSpool(dir)
	if err != nil {
		return explain(s.opts.Path, err)
	}
	for _, name := range names {
		path := filepath.Join(dir, name)
		err := s.withOpen(ctx, writing, func(tx *Tx) error {
			defer removeEmptyLog(tx.path)
			d, err := readSpooled(path)
			unusable := errors.Is(err, store.ErrDamaged)
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err == nil:
				err = tx.transact(func(tx *Tx) error { return markRejected(tx.putDeferred(d)) })
				unusable = errors.Is(err, store.ErrRejected)
			case !unusable:
				return tx.fail(err)
			}
			if unusable {
				// It must not hold up every later write, and may be of use to someone.
				return os.Rename(path, dir+setAsideInfix+name)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("storing what waits in %s: %w", dir, err)
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return explain(s.opts.Path, err)
		}
	}
	_ = os.Remove(dir) // which fails if more has been spooled
	return nil
}

// SetAside returns the files of spooled writes that could not be read, or were rejected.
func (s *Store) SetAside() (paths []string) {
	_ = s.opts.As(func() error {
		dir, spool := filepath.Split(s.SpoolPath())
		files, err := os.ReadDir(cmp.Or(dir, "."))
		for _, file := range files {
			if strings.HasPrefix(file.Name(), spool+setAsideInfix) {
				paths = append(paths, dir+file.Name())
			}
		}
		return err
	})
	return paths
}

// listSpool returns the names of the files that wait, in order and without gaps.
func listSpool(dir string) (names []string, err error) {
	list := func() (names []string, err error) {
		files, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		for _, file := range files {
			if strings.HasSuffix(file.Name(), spooledSuffix) {
				names = append(names, file.Name())
			} else if info, err := file.Info(); err == nil && strings.HasSuffix(file.Name(), partSuffix) && time.Since(info.ModTime()) > time.Hour {
				_ = os.Remove(filepath.Join(dir, file.Name())) // its writer was killed
			}
		}
		return names, err
	}
	// Of two files that arrive during a listing, it may show only the later. A second
	// listing has all that came before those of the first.
	first, err := list()
	if err != nil || first == nil {
		return nil, err
	}
	names, err = list()
	return slices.DeleteFunc(names, func(name string) bool { return name > first[len(first)-1] }), err
}

func readSpooled(path string) (*store.Deferred, error) {
	packed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	unpacker, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // this is valid
	defer unpacker.Close()
	d := new(store.Deferred)
	text, err := unpacker.DecodeAll(packed, nil)
	if err == nil {
		err = json.Unmarshal(text, d)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return d, nil
}

func (tx *Tx) putDeferred(d *store.Deferred) error {
	if d.Index != nil {
		// The spooling process could not see the store. An index that is already there is
		// replaced only by one that was made with source.
		stored, _, err := tx.Build(d.Index.Build.ID)
		if err != nil || stored.Indexed && d.Index.Build.SourceDir == "" {
			return err
		}
		return cmp.Or(tx.PutIndex(d.Index), tx.PutSearchIndex(d.Index.Build.ID, d.SearchIndex))
	}
	if d.Flush == nil {
		return nil
	}
	if d.Owner != nil {
		if err := tx.claimService(d.Flush.Measurement.Service, *d.Owner); err != nil {
			return err
		}
	}
	_, err := tx.addFlush(d.Flush)
	return err
}

// claimService gives a new service to a user. If the service belongs to another user it
// loses its owner, because it is about to hold data from both.
func (tx *Tx) claimService(name string, owner int) error {
	services, err := tx.Services()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(services, func(s store.Service) bool { return s.Name == name && s.Owner != owner }) {
		owner = -1
	}
	return tx.SetOwner(name, owner)
}
