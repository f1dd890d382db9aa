package static

import (
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// NamedFiles is the main package of a program built as "go build main.go".
const NamedFiles = "command-line-arguments"

// Describe returns what an executable says of its build. It reads no code.
func Describe(bin *dwarf.Binary) Build {
	b := Build{ID: bin.BuildID, Path: bin.Path, Arch: bin.Arch, HasDWARF: bin.HasDWARF}
	if bin.Go == nil {
		return b
	}
	b.GoVersion, b.Module, b.MainPackage = bin.Go.Version, bin.Go.Module, bin.Go.MainPackage
	if b.MainPackage == NamedFiles {
		// Such a build lists its own module among the dependencies, without a version.
		b.Module = ""
		for _, dep := range bin.Go.Deps {
			if dep.Version == "(devel)" && dep.Replace == nil && b.Module == "" {
				b.Module = dep.Path
			}
		}
	}
	switch {
	case b.Module != "":
		b.OwnPrefix = b.Module
	case b.MainPackage == "":
		b.OwnPrefix = repository(importPathOf(path.Dir(MainFile(bin))))
	case b.MainPackage != NamedFiles:
		b.OwnPrefix = repository(b.MainPackage)
	}
	return b
}

// MainFile returns the path that the binary records for the file of main.main, or "".
func MainFile(bin *dwarf.Binary) (file string) {
	// A file that has shrunk has no answer here, and fails every other read too.
	_ = bin.Guard(func() error {
		for _, f := range bin.Lookup("main.main") {
			file, _ = bin.Position(f)
		}
		return nil
	})
	return file
}

// importPathOf returns the import path of a source directory that was recorded
// under -trimpath, in a GOPATH or in the module cache, and "" for any other.
func importPathOf(dir string) string {
	if path.IsAbs(dir) {
		_, inCache, ok := strings.Cut(dir, "/pkg/mod/")
		_, dir, _ = strings.Cut(dir, "/src/")
		if ok {
			dir = inCache
		}
	}
	dir, _, _ = strings.Cut(dir, "@")
	if host, _, _ := strings.Cut(dir, "/"); !strings.Contains(strings.Trim(host, "."), ".") {
		return ""
	}
	return dir
}

// repository returns the part of an import path that names its repository.
func repository(importPath string) string {
	elements := strings.Split(importPath, "/")
	length := 2 // a project's own host, as in go.etcd.io/etcd
	switch host := elements[0]; {
	case !strings.Contains(host, "."): // as in cmd/compile
		length = 1
	case slices.Contains([]string{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "git.sr.ht", "golang.org"}, host):
		length = 3
	case len(elements) > 1 && elements[1] == "cmd": // the host alone is the project
		length = 1
	}
	return strings.Join(elements[:min(length, len(elements))], "/")
}
