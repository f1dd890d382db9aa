package duckdb

import (
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
)

// snapshot returns the mode and the content's hash of everything under dir.
func snapshot(t *testing.T, dir string) map[string]string {
	files := make(map[string]string)
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		text := must(entry.Info()).Mode().String()
		if entry.Type().IsRegular() {
			text += fmt.Sprintf(" %x", sha256.Sum256(must(os.ReadFile(path))))
		}
		files[must(filepath.Rel(dir, path))] = text
		return nil
	}))
	return files
}

// refuses checks that each way of using s fails with want, and leaves dir as it was.
func refuses(t *testing.T, s *Store, dir string, want error) {
	t.Helper()
	before := snapshot(t, dir)
	nothing := func(*Tx) error { return nil }
	_, queryErr := s.Query(t.Context(), "SELECT 1", 0)
	for _, err := range []error{s.write(t.Context(), nothing), s.use(t.Context(), reading, nothing), queryErr} {
		if !errors.Is(err, want) || !strings.Contains(err.Error(), s.opts.Path) {
			t.Errorf("got %v, want %v and the path", err, want)
		}
	}
	same(t, "files", snapshot(t, dir), before)
}

// runDuckDB runs statements as another program would, and leaves them in the log.
func runDuckDB(t *testing.T, path, statements string) {
	db := must(sql.Open("duckdb", path))
	must(db.Exec("PRAGMA disable_checkpoint_on_shutdown;" + statements))
	check(t, db.Close())
}

func TestReadingCreatesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := New(Options{Path: filepath.Join(dir, "data", "probe.duckdb")})
	_, queryErr := s.Query(t.Context(), "SELECT 1", 0)
	if err := s.use(t.Context(), reading, nil); !errors.Is(err, store.ErrEmpty) || !errors.Is(queryErr, store.ErrEmpty) {
		t.Errorf("got %v and %v", err, queryErr)
	}
	same(t, "files", snapshot(t, dir), nil)
}

func TestStoreIsPrivateAndClosedWhenIdle(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const name = "it's 100% #1/p[*].csv"
	s := New(Options{Path: filepath.Join(dir, name)})
	write(t, s, func(tx *Tx) {
		begin(t, tx, "shop", "b", noon)
		same(t, "log's mode", must(os.Stat(tx.path+logSuffix)).Mode(), 0o600)
	})
	write(t, s, func(*Tx) {})
	modes := snapshot(t, dir)
	for file := range modes {
		modes[file] = modes[file][:10]
	}
	same(t, "files", modes, map[string]string{
		filepath.Dir(name): "drwx------", name: "-rw-------", name + lockSuffix: "-rw-------", name + gateSuffix: "-rw-------",
	})
	for _, fd := range must(filepath.Glob("/proc/self/fd/*")) {
		if target, _ := os.Readlink(fd); strings.HasPrefix(target, dir) {
			t.Errorf("%s is still open", target)
		}
	}
	same(t, "version", fmt.Sprintf("migrations/%03d_", formatVersion), slices.Max(must(fs.Glob(scripts, "migrations/*")))[:len("migrations/000_")])
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	t.Parallel()
	text := func(content string) func(*testing.T, string) {
		return func(t *testing.T, path string) { check(t, os.WriteFile(path, []byte(content), 0o644)) }
	}
	makeStore := func(t *testing.T, path string) { write(t, New(Options{Path: path}), func(*Tx) {}) }
	for name, c := range map[string]struct {
		make func(t *testing.T, path string)
		want error
	}{
		"text":      {text("a,b\n1,2\n"), store.ErrNotStore},
		"empty":     {text(""), store.ErrEmptyFile},
		"sqlite":    {text("SQLite format 3\x00" + strings.Repeat("\x00", 4080)), store.ErrSQLite},
		"directory": {func(t *testing.T, path string) { check(t, os.Mkdir(path, 0o755)) }, store.ErrDirectory},
		"pipe":      {func(t *testing.T, path string) { check(t, syscall.Mkfifo(path, 0o644)) }, store.ErrNotStore},
		"dangling":  {func(t *testing.T, path string) { check(t, os.Symlink("nowhere", path)) }, store.ErrNotStore},
		"duckdb":    {func(t *testing.T, path string) { runDuckDB(t, path, "CREATE TABLE mine AS SELECT 1") }, store.ErrOtherDatabase},
		"duckdb in a store's place": {func(t *testing.T, path string) {
			makeStore(t, path)
			check(t, os.Remove(path))
			runDuckDB(t, path, "CREATE TABLE mine AS SELECT 1")
		}, store.ErrOtherDatabase},
		"newer": {func(t *testing.T, path string) {
			makeStore(t, path)
			runDuckDB(t, path, "UPDATE probe_format SET version = version + 1")
		}, store.ErrNewer},
		"truncated": {func(t *testing.T, path string) { makeStore(t, path); check(t, os.Truncate(path, 13000)) }, store.ErrDamaged},
	} {
		t.Run(name, func(t *testing.T) {
			s := absentStore(t)
			c.make(t, s.opts.Path)
			refuses(t, s, filepath.Dir(s.opts.Path), c.want)
		})
	}
}

const nobody = 65534

// asNobody changes the credentials of one thread, which ends with its goroutine.
func asNobody(fn func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		for _, call := range [][2]uintptr{{syscall.SYS_SETGROUPS, 0}, {syscall.SYS_SETRESGID, nobody}, {syscall.SYS_SETRESUID, nobody}} {
			if _, _, errno := syscall.RawSyscall(call[0], call[1], call[1], call[1]); errno != 0 {
				done <- errno
				return
			}
		}
		done <- fn()
	}()
	return <-done
}

func TestStoreHasOnlyTheRightsOfItsUser(t *testing.T) {
	fixture.NeedRoot(t)
	dir := t.TempDir()
	home := filepath.Join(dir, "home")
	check(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chmod(dir, 0o755), os.Mkdir(home, 0o700), os.Chown(home, nobody, nobody)))

	s := New(Options{Path: filepath.Join(home, "data", "probe.duckdb"), As: asNobody})
	for range 2 {
		write(t, s, func(tx *Tx) { tx.addProfile(begin(t, tx, "shop", "b", noon), randomProfile(1, 50)) })
	}
	for name := range snapshot(t, home) {
		if stat := must(os.Stat(filepath.Join(home, name))).Sys().(*syscall.Stat_t); stat.Uid != nobody || stat.Gid != nobody {
			t.Errorf("%s belongs to %d:%d", name, stat.Uid, stat.Gid)
		}
	}

	secret, link := filepath.Join(dir, "root.duckdb"), filepath.Join(home, "link.duckdb")
	write(t, New(Options{Path: secret}), func(*Tx) {})
	check(t, os.Symlink(secret, link))
	refuses(t, New(Options{Path: link, As: asNobody}), dir, store.ErrPermission)

	before := snapshot(t, dir)[filepath.Base(secret)]
	for _, suffix := range []string{logSuffix, lockSuffix} {
		os.Remove(s.opts.Path + suffix)
		check(t, os.Symlink(secret, s.opts.Path+suffix))
		if s.write(t.Context(), func(*Tx) error { return nil }) == nil {
			t.Errorf("a link at %s was accepted", suffix)
		}
		os.Remove(s.opts.Path + suffix)
	}
	same(t, "root's store", snapshot(t, dir)[filepath.Base(secret)], before)

	// A store that its owner opened up can be read without its lock files.
	check(t, os.Chmod(secret, 0o644))
	read(t, New(Options{Path: link, As: asNobody}), func(tx *Tx) { must(tx.Services()) })
	if err := New(Options{Path: filepath.Join(dir, "new"), As: asNobody}).write(t.Context(), nil); !errors.Is(err, store.ErrPermission) {
		t.Errorf("creating in root's directory: %v", err)
	}
}
