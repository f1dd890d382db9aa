package duckdb

import (
	"os"
	"path/filepath"
	"strings"
)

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
