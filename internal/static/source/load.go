package source

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/static"
)

// A listedPackage is part of what "go help list" describes.
type listedPackage struct {
	ImportPath, Name, Dir, Root string
	Standard                    bool
	GoFiles, CgoFiles           []string
	TestGoFiles, XTestGoFiles   []string
	TestImports, XTestImports   []string
	ImportMap                   map[string]string
	Module                      struct {
		Main    bool
		Dir     string
		Replace *struct{ Version string } // a directory has none
	}
	Error *struct{ Err string }

	symbolPath string // ImportPath, or "main" for the binary's main package
	own        bool
}

// isDownloaded reports whether a package is from the module cache, and so neither in
// a main module nor in a directory that replaces one.
func (p *listedPackage) isDownloaded() bool {
	return !p.Module.Main && (p.Module.Replace == nil || p.Module.Replace.Version != "")
}

func (p *listedPackage) sources() []string { return slices.Concat(p.GoFiles, p.CgoFiles) }

// goList runs the go command, which compiles nothing for this and does not run
// cgo. With deps, each package comes after those that it imports. It does not use
// go/packages, which starts the go command in a process group of its own, where
// it would outlive a child that is killed.
func goList(req request, deps bool, patterns ...string) ([]*listedPackage, error) {
	args := []string{"list", "-e", "-tags=" + req.Tags,
		"-json=ImportPath,Name,Dir,Root,Standard,GoFiles,CgoFiles,TestGoFiles,XTestGoFiles,TestImports,XTestImports,ImportMap,Module,Error"}
	if deps {
		args = append(args, "-deps")
	}
	cmd := exec.Command("go", append(append(args, "--"), patterns...)...)
	if cmd.Err != nil {
		return nil, errors.New("the go command is not on PATH, nor in the usual places")
	}
	stderr := &prefixBuffer{}
	cmd.Dir, cmd.Stderr = req.Dir, stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, errors.New(cmp.Or(string(stderr.kept), err.Error()))
	}
	var listed []*listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		pkg := &listedPackage{}
		if err := decoder.Decode(pkg); err != nil {
			return nil, err
		}
		pkg.symbolPath, pkg.own = pkg.ImportPath, pkg.Module.Main || static.IsUnder(pkg.ImportPath, req.Own)
		listed = append(listed, pkg)
	}
	return listed, nil
}

// loadGraph returns the packages of the program, the main package last.
func loadGraph(req request) ([]*listedPackage, error) {
	graph, err := goList(req, true, req.Pattern)
	if err != nil {
		return nil, err
	}
	if len(graph) == 0 || graph[len(graph)-1].Name != "main" {
		return nil, errors.New("it has no main package " + req.Pattern)
	}
	main := graph[len(graph)-1]
	main.symbolPath, main.own = "main", true
	return graph, nil
}

// A checker type-checks packages, each after those that it imports.
type checker struct {
	fset    *token.FileSet
	checked map[string]*types.Package // by import path
}

func newChecker(fset *token.FileSet) *checker {
	return &checker{fset: fset, checked: map[string]*types.Package{"unsafe": types.Unsafe}}
}

// A checkedPackage is a package that has been type-checked as far as it can be.
type checkedPackage struct {
	*listedPackage
	files       []*ast.File
	syntaxError error // the first
	types       *types.Package
	info        *types.Info // empty without bodies
	typeErrors  []types.Error
}

// parse reads some files of a package.
func (k *checker) parse(pkg *listedPackage, names []string, mode parser.Mode) *checkedPackage {
	c := &checkedPackage{listedPackage: pkg, info: &types.Info{}}
	for _, name := range names {
		file, err := parser.ParseFile(k.fset, filepath.Join(pkg.Dir, name), nil, mode|parser.SkipObjectResolution)
		if c.syntaxError == nil {
			c.syntaxError = err
		}
		if file != nil {
			c.files = append(c.files, file)
		}
	}
	return c
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// check gives a parsed package its types, and lets later packages import it.
func (k *checker) check(c *checkedPackage, bodies bool) {
	if bodies {
		c.info = &types.Info{
			Types:        map[ast.Expr]types.TypeAndValue{},
			Defs:         map[*ast.Ident]types.Object{},
			Uses:         map[*ast.Ident]types.Object{},
			Implicits:    map[ast.Node]types.Object{},
			Instances:    map[*ast.Ident]types.Instance{},
			Selections:   map[*ast.SelectorExpr]*types.Selection{},
			FileVersions: map[*ast.File]string{},
		}
	}
	config := types.Config{
		Sizes:            types.SizesFor("gc", "amd64"), // as on every 64-bit architecture
		IgnoreFuncBodies: !bodies, FakeImportC: true, DisableUnusedImportCheck: true,
		Importer: importerFunc(func(path string) (*types.Package, error) {
			if imported := k.checked[cmp.Or(c.ImportMap[path], path)]; imported != nil {
				return imported, nil
			}
			return nil, errors.New("its source is not on this machine")
		}),
		Error: func(err error) {
			if typeError, ok := errors.AsType[types.Error](err); ok {
				c.typeErrors = append(c.typeErrors, typeError)
			}
		},
	}
	c.types, _ = config.Check(c.symbolPath, k.fset, c.files, c.info)
	k.checked[c.ImportPath] = c.types
}

// withCode returns the packages of a graph that have code.
func withCode(graph []*listedPackage) []*listedPackage {
	return slices.DeleteFunc(slices.Clone(graph), func(p *listedPackage) bool { return len(p.sources()) == 0 || p.ImportPath == "unsafe" })
}
