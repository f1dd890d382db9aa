package source

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// The limits of a stamp. What lies past them does not change it.
const (
	maxStampEntries = 200_000 // files and directories looked at
	maxModuleFile   = 1 << 20 // bytes of a go.mod or go.work
)

// Stamp returns a fingerprint of the names, sizes and times of the Go files
// and go.mod of the module around dir, of the other members of its workspace, and
// of the directories that replace their dependencies. It reads no Go file, and
// returns "" if dir is in no module.
func Stamp(dir string) string {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return ""
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	module, workspace := nearest(dir, "go.mod"), nearest(dir, "go.work")
	if module == "" && workspace == "" {
		return ""
	}
	sum := sha256.New()
	add := func(path string) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintf(sum, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	add(workspace)
	entries := 0
	for _, root := range moduleRoots(module, workspace) {
		add(filepath.Join(root, "vendor", "modules.txt"))
		// The final slash makes the walk follow a root that is a link.
		root += "/"
		_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			entries++
			switch {
			case entries > maxStampEntries:
				return fs.SkipAll
			case err != nil || path == root:
			case entry.IsDir() && (isOutsideModule(entry.Name()) || isRegular(filepath.Join(path, "go.mod"))):
				return fs.SkipDir
			case entry.Name() == "go.mod" || strings.HasSuffix(path, ".go") && !isOutsideModule(entry.Name()):
				add(path)
			}
			return nil
		})
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// isOutsideModule reports whether a file or directory is outside a module's own code.
func isOutsideModule(name string) bool {
	return name[0] == '.' || name[0] == '_' || name == "testdata" || name == "vendor" || name == "node_modules"
}

// moduleRoots returns the directories of a module, of the members of a workspace,
// and of their local replacements, sorted. Either file may be "".
func moduleRoots(module, workspace string) []string {
	var members, replacements []string
	beside := func(file, path string) string {
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(filepath.Dir(file), path)
	}
	addLocal := func(file string, replaced []*modfile.Replace) {
		for _, r := range replaced {
			if r.New.Version == "" {
				replacements = append(replacements, beside(file, r.New.Path))
			}
		}
	}
	if module != "" {
		members = append(members, filepath.Dir(module))
	}
	if work, err := modfile.ParseWork(workspace, readModuleFile(workspace), nil); err == nil {
		for _, use := range work.Use {
			members = append(members, beside(workspace, use.Path))
		}
		addLocal(workspace, work.Replace)
	}
	for _, member := range members {
		file := filepath.Join(member, "go.mod")
		if mod, err := modfile.Parse(file, readModuleFile(file), nil); err == nil {
			addLocal(file, mod.Replace)
		}
	}
	roots := slices.DeleteFunc(append(members, replacements...), func(dir string) bool { return !isRegular(filepath.Join(dir, "go.mod")) })
	slices.Sort(roots)
	return slices.Compact(roots)
}

// readModuleFile returns nil for a file that cannot be read.
func readModuleFile(path string) []byte {
	if !isRegular(path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxModuleFile))
	return text
}
