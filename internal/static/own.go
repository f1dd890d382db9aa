package static

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
)

// OwnPaths returns the import paths under which the program's own code lies. For a
// build that has not been indexed, that is only its OwnPrefix.
func (b *Build) OwnPaths() []string {
	if b.OwnCode == "" {
		return []string{b.OwnPrefix}
	}
	return strings.Fields(b.OwnCode)
}

// Home returns the package by which to judge whose code a function is. Native code
// has none, and counts as main if it is the program's own.
func (f *Function) Home() string {
	linked := f.Offset != 0 || f.Flags&Inlined != 0
	if f.Flags&Native != 0 && linked && (&callgraph.Frame{Function: f.Name, File: f.File}).OwnNative() {
		return "main"
	}
	return f.Package
}

// IsUnder reports whether a package lies under one of some import paths.
func IsUnder(importPath string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		rest, ok := strings.CutPrefix(importPath, prefix)
		return ok && prefix != "" && (rest == "" || rest[0] == '/') && !strings.Contains(rest, "/vendor/")
	})
}

// LocalModules returns the modules that a binary says were built from directories: the
// members of its workspace, and the replacements that have no version.
func LocalModules(bin *dwarf.Binary) (paths []string) {
	if bin.Go == nil {
		return nil
	}
	for _, dep := range bin.Go.Deps {
		built := dep
		if dep.Replace != nil {
			built = dep.Replace
		}
		if built.Version == "" || built.Version == "(devel)" {
			paths = append(paths, dep.Path)
		}
	}
	return paths
}

// FindOwnCode returns the value for Build.OwnCode. A program's own code is what was
// built from its author's directories and, if that only launches a program which comes
// as a library, that program with its plugins.
//
// It needs only the functions, edges and routes, which every store has. local is from
// LocalModules if the binary is at hand. It adds the one case that file names cannot
// show: a replaced module that is required at a real version, under -trimpath.
func (x *Index) FindOwnCode(local []string) string {
	sources := x.sources()
	own := slices.Concat([]string{"main", x.Build.OwnPrefix}, local, x.localPackages(sources))
	own = outermost(own)
	return strings.Join(outermost(append(own, x.launched(own, sources)...)), " ")
}

// outermost sorts import paths, and drops those that lie under another.
func outermost(paths []string) (kept []string) {
	slices.Sort(paths)
	for _, p := range paths {
		if p != "" && !strings.ContainsAny(p, " \t\n") && !IsUnder(p, kept) {
			kept = append(kept, p)
		}
	}
	return kept
}

// A packageSource is what the names of a package's files say of where it came from.
type packageSource struct {
	module string // if the directory has a version in its name
	// fetched means that it is in the module cache, a vendor directory or Bazel's
	// external one.
	fetched bool
	// pathOnly means that the directory is named by the import path alone, as in a
	// GOPATH or under -trimpath.
	pathOnly bool
}

// sources describes the packages outside the standard library.
func (x *Index) sources() map[string]packageSource {
	sources := map[string]packageSource{}
	var last *Function
	for i := range x.Functions {
		f := &x.Functions[i]
		if last != nil && last.File == f.File && last.Package == f.Package ||
			f.Package == "" || !strings.HasSuffix(f.File, ".go") || dwarf.IsStandard(f.Package) || sources[f.Package].fetched {
			continue
		}
		// A closure takes the package of the function that it was inlined into.
		if dwarf.ParseName(f.Name).Closure == "" {
			sources[f.Package], last = sourceOf(f.Package, path.Dir(f.File)), f
		}
	}
	return sources
}

// IsLocal reports whether a file of a package was built from its author's directories,
// as far as its path alone shows.
func IsLocal(importPath, file string) bool {
	return importPath != "" && !dwarf.IsStandard(importPath) && !sourceOf(importPath, path.Dir(file)).fetched
}

// placeholderVersions are those at which a module is required when it exists only as
// a replacement.
var placeholderVersions = []string{"0.0.0", "0.0.0-00010101000000-000000000000"}

func sourceOf(importPath, dir string) packageSource {
	if at := strings.LastIndex(dir, "@v"); at >= 0 {
		version, inside, _ := strings.Cut(dir[at+len("@v"):], "/")
		if module, ok := strings.CutSuffix(importPath, strings.TrimSuffix("/"+inside, "/")); ok && strings.Count(version, ".") >= 2 {
			return packageSource{module: module, fetched: path.IsAbs(dir) || !slices.Contains(placeholderVersions, version)}
		}
	}
	return packageSource{
		fetched:  strings.HasSuffix("/"+dir, "/vendor/"+importPath) || strings.HasPrefix(dir, "external/"),
		pathOnly: dir == importPath || strings.HasSuffix(dir, "/src/"+importPath) || strings.Contains(importPath, "/vendor/"),
	}
}

// localPackages returns those that were built from the author's directories.
func (x *Index) localPackages(sources map[string]packageSource) (local []string) {
	// In a GOPATH, as Debian builds, nothing sets the dependencies apart.
	modules := x.Build.Module != "" || slices.ContainsFunc(slices.Collect(maps.Values(sources)), func(o packageSource) bool { return o.fetched })
	for importPath, o := range sources {
		// What is fetched has a host's name, so "shop/cart" is the author's in any case.
		root, _, _ := strings.Cut(importPath, "/")
		if !o.fetched && (modules || !o.pathOnly || !strings.Contains(root, ".") && !strings.Contains(importPath, "/vendor/")) {
			local = append(local, importPath)
		}
	}
	return local
}
