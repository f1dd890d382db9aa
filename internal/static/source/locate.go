package source

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// A location is where a program's source lies.
type location struct {
	root      string // the top of the module or workspace
	module    string // its go.mod or go.work
	workspace string // the go.work in force; empty if none is
	mainDir   string // the directory of package main; empty if unknown
}

var (
	errNoSource = errors.New("no source")
	errNotOwned = errors.New("it belongs to another user")
)

// Find returns the directory that Add would analyse, and then record
// in Build.SourceDir. It reads no source.
func Find(bin *dwarf.Binary, opts Options) (dir string, ok bool) {
	at, err := locate(bin, opts)
	return at.root, err == nil
}

func locate(bin *dwarf.Binary, opts Options) (location, error) {
	switch {
	case opts.NoSource, bin.Go == nil:
		return location{}, errNoSource
	case opts.SourceDir != "":
		return locateGiven(opts.SourceDir, static.MainFile(bin))
	}
	uid := uint32(os.Getuid())
	if opts.User != nil {
		uid = opts.User.Uid
	}
	return locateRecorded(static.MainFile(bin), uid)
}

func locateGiven(given, mainFile string) (location, error) {
	dir, err := filepath.Abs(given)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return location{}, err
	}
	if _, err := os.Stat(dir + "/."); err != nil { // fails for a file, and for a closed directory
		return location{}, err
	}
	at := location{module: nearest(dir, "go.mod"), workspace: nearest(dir, "go.work")}
	if at.module == "" || filepath.Dir(at.workspace) == dir {
		at.module = at.workspace
	}
	if at.module == "" {
		return location{}, errors.New("there is no go.mod in it or above it")
	}
	at.root = filepath.Dir(at.module)

	// The checkout may have moved since the build, so the longest tail of the
	// recorded path that exists is taken.
	for tail, more := mainFile, true; more && at.mainDir == ""; _, tail, more = strings.Cut(tail, "/") {
		for _, base := range []string{at.root, dir} {
			if filepath.IsLocal(tail) && isRegular(filepath.Join(base, tail)) {
				at.mainDir = filepath.Dir(filepath.Join(base, tail))
			}
		}
	}
	return at, nil
}

// locateRecorded follows a path that the target chose, so it accepts only what
// the user or root owns.
func locateRecorded(mainFile string, uid uint32) (location, error) {
	if !filepath.IsAbs(mainFile) || !isRegular(mainFile) {
		return location{}, errNoSource
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(mainFile))
	if err != nil {
		return location{}, errNoSource
	}
	at := location{mainDir: dir, module: nearest(dir, "go.mod")}
	if at.module == "" {
		return location{}, errNoSource
	}
	at.root = filepath.Dir(at.module)

	owned := ownedBy(uid, at.module) && ownedBy(uid, at.root)
	for path := filepath.Join(dir, filepath.Base(mainFile)); owned && len(path) > len(at.root); path = filepath.Dir(path) {
		owned = ownedBy(uid, path)
	}
	if !owned {
		return location{}, fmt.Errorf("the source in %s was not read: %w", printable(at.root), errNotOwned)
	}
	if workspace := nearest(at.root, "go.work"); ownedBy(uid, workspace) {
		at.workspace = workspace
	}
	return at, nil
}

// nearest returns the file with a name in dir or the closest directory above
// it, or "".
func nearest(dir, name string) string {
	for {
		if path := filepath.Join(dir, name); isRegular(path) {
			return path
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return ""
		}
		dir = parent
	}
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// ownedBy reports whether a user or root owns path and, if it is a link, its target.
func ownedBy(uid uint32, path string) bool {
	for _, stat := range []func(string) (os.FileInfo, error){os.Lstat, os.Stat} {
		info, err := stat(path)
		if err != nil {
			return false
		}
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != uid && owner != 0 {
			return false
		}
	}
	return true
}
