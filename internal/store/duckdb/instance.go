package duckdb

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/duckdb/duckdb-go/v2"
)

// maxUses bounds the transactions of one instance, because it leaks about 50 KB with each
// flush until it is closed.
const maxUses = 64

// instance is an in-memory DuckDB, to which one store's file is attached for
// the length of a transaction. Naming the file in the driver's DSN instead would
// read it as a URL, and would share one instance between transactions.
type instance struct {
	connector *duckdb.Connector
	path      string // the only database that it may attach
	spill     string // the directory for what does not fit in memory
	usesLeft  int    // after the present one
}

func (in *instance) close() {
	if in != nil {
		in.connector.Close()
	}
}

// pool keeps one instance between transactions, because starting and stopping
// one costs as much as the rest of a flush. An idle one has no file or thread.
type pool struct {
	idle         atomic.Pointer[instance]
	migratedCopy atomic.Pointer[migratedCopy] // the last one that was made
}

func (p *pool) put(in *instance) { p.idle.Swap(in).close() }

func (p *pool) drain() { p.put(nil) }

// get returns an instance for a file, which is the store at path or a copy of it.
func (p *pool) get(path, file string, mode mode) (*instance, error) {
	in := p.idle.Swap(nil)
	if in != nil && in.path == file && mode < querying && os.Mkdir(in.spill, 0o700) == nil {
		in.usesLeft--
		return in, nil
	}
	in.close()
	spill, _ := makeSpill(path) // without one, DuckDB keeps to memory
	settings := url.Values{
		"autoinstall_known_extensions":  {"false"},
		"autoload_known_extensions":     {"false"},
		"storage_compatibility_version": {"v1.2.0"},
		"threads":                       {"1"}, // the caller's: DuckDB starts none
		"temp_directory":                {spill},
		// Commits go to the log, never straight to a checkpoint; see transact.
		"checkpoint_threshold": {"1TB"},
	}
	connector, err := duckdb.NewConnector("?"+settings.Encode(), nil)
	if err != nil {
		_ = os.Remove(spill)
		return nil, err
	}
	in = &instance{connector: connector, path: file, spill: spill}
	if mode < querying {
		in.usesLeft = maxUses - 1
	}
	return in, nil
}

// DuckDB would let every user read the files that it spills to. So each transaction
// has a private directory for them, which is removed when it ends.

func spillPrefix(path string) string { return "." + filepath.Base(path) + ".spill-" }

// makeSpill makes such a directory. It prefers the store's own disk, because the usual
// place for temporary files may be in memory.
func makeSpill(path string) (dir string, err error) {
	if dir, err = os.MkdirTemp(filepath.Dir(path), spillPrefix(path)); err != nil {
		return os.MkdirTemp("", spillPrefix(path))
	}
	return dir, nil
}

// removeSpills removes those that killed processes left. The caller is the store's only user.
func removeSpills(path string) {
	files, _ := os.ReadDir(filepath.Dir(path))
	for _, file := range files {
		if file.IsDir() && strings.HasPrefix(file.Name(), spillPrefix(path)) {
			_ = os.RemoveAll(filepath.Join(filepath.Dir(path), file.Name()))
		}
	}
}
