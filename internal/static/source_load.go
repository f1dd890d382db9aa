package static

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"go/ast"
	"go/parser"
	"go/types"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// listSource is the child's work. It takes only the import graph from the go
// command, which compiles nothing for that and does not run cgo, and
// type-checks dependencies without their function bodies.
func listSource(req request) *listing {
	for _, path := range []string{req.Dir, req.Module} {
		file, err := os.Open(path)
		if err != nil {
			return &listing{Unusable: err.Error()}
		}
		file.Close()
	}
	stamp := SourceStamp(filepath.Dir(req.Module))
	graph, err := loadGraph(req)
	if err != nil {
		return &listing{Problem: err.Error()}
	}

	l := newLister(req.Linked)
	l.Stamp = stamp
	sizes := types.SizesFor("gc", "amd64") // as on every 64-bit architecture
	checked := map[string]*types.Package{"unsafe": types.Unsafe}
	for i, pkg := range graph {
		if pkg.Error != nil {
			l.note(errors.New(pkg.Error.Err))
		}
		files := slices.Concat(pkg.GoFiles, pkg.CgoFiles)
		if len(files) == 0 || pkg.ImportPath == "unsafe" {
			continue
		}
		for i, name := range files {
			files[i] = filepath.Join(pkg.Dir, name)
		}
		path := pkg.ImportPath
		if i == len(graph)-1 {
			path = "main"
		}
		isOwn := path == "main" || pkg.Module.Main || isUnder(path, req.OwnPrefix)
		c := l.check(path, files, isOwn, &types.Config{
			Sizes: sizes,
			Importer: importerFunc(func(path string) (*types.Package, error) {
				if imported := checked[cmp.Or(pkg.ImportMap[path], path)]; imported != nil {
					return imported, nil
				}
				return nil, errors.New("its source is not on this machine")
			}),
		})
		checked[pkg.ImportPath] = c.types
		l.addMethodSets(c.types.Scope())
		l.addDeclarations(c)
		if isOwn {
			l.listPackage(c)
		}
	}
	l.resolveDispatches()
	return &l.listing
}

// A listedPackage is part of what "go help list" describes.
type listedPackage struct {
	ImportPath, Name, Dir string
	GoFiles, CgoFiles     []string
	ImportMap             map[string]string
	Module                struct{ Main bool }
	Error                 *struct{ Err string }
}

// loadGraph returns the main package last, and each package after those that it
// imports. It does not use go/packages, which starts the go command in a process
// group of its own, where it would outlive a child that is killed.
func loadGraph(req request) ([]listedPackage, error) {
	cmd := exec.Command("go", "list", "-e", "-deps", "-tags="+req.Tags,
		"-json=ImportPath,Name,Dir,GoFiles,CgoFiles,ImportMap,Module,Error", "--", req.Pattern)
	if cmd.Err != nil {
		return nil, errors.New("the go command is not on PATH, nor in the usual places")
	}
	complaint := &head{limit: maxComplaint}
	cmd.Dir, cmd.Stderr = req.Dir, complaint
	out, err := cmd.Output()
	if err != nil {
		return nil, errors.New(cmp.Or(string(complaint.kept), err.Error()))
	}
	var graph []listedPackage
	var last listedPackage
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); graph = append(graph, last) {
		last = listedPackage{}
		if err := decoder.Decode(&last); err != nil {
			return nil, err
		}
	}
	if last.Name != "main" {
		return nil, errors.New("it has no main package " + req.Pattern)
	}
	return graph, nil
}

func isUnder(path, prefix string) bool {
	rest, ok := strings.CutPrefix(path+"/", prefix+"/")
	return ok && prefix != "" && !strings.Contains("/"+rest, "/vendor/")
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }

// A checkedPackage is a package that has been type-checked as far as it can be.
type checkedPackage struct {
	types *types.Package
	files []*ast.File
	info  *types.Info // empty without bodies
}

func (l *lister) check(path string, names []string, bodies bool, config *types.Config) *checkedPackage {
	c := &checkedPackage{info: &types.Info{}}
	usesC := false
	for _, name := range names {
		file, err := parser.ParseFile(l.fset, name, nil, parser.SkipObjectResolution|parser.ParseComments)
		if err != nil {
			l.note(err)
		}
		if file == nil {
			continue
		}
		c.files = append(c.files, file)
		for _, spec := range file.Imports {
			usesC = usesC || spec.Path.Value == `"C"`
		}
	}
	if bodies {
		c.info = &types.Info{
			Types:      map[ast.Expr]types.TypeAndValue{},
			Defs:       map[*ast.Ident]types.Object{},
			Uses:       map[*ast.Ident]types.Object{},
			Selections: map[*ast.SelectorExpr]*types.Selection{},
		}
	}
	config.IgnoreFuncBodies, config.FakeImportC = !bodies, true
	config.Error = func(err error) {
		// Without cgo's output, correct code that uses C does not type-check.
		if bodies && !usesC {
			l.note(err)
		}
	}
	c.types, _ = config.Check(path, l.fset, c.files, c.info)
	return c
}
