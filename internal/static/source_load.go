package static

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/types"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/tools/go/packages"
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
	root, err := loadGraph(req)
	if err != nil {
		return &listing{Problem: err.Error()}
	}

	l := newLister()
	sizes := types.SizesFor("gc", "amd64") // as on every 64-bit architecture
	checked := map[*packages.Package]*types.Package{}
	var own []*checkedPackage
	for pkg := range packages.Postorder([]*packages.Package{root}) {
		if pkg.PkgPath == "unsafe" {
			checked[pkg] = types.Unsafe
			continue
		}
		if len(pkg.Errors) > 0 {
			l.note(errors.New(pkg.Errors[0].Msg))
		}
		if len(pkg.GoFiles) == 0 {
			continue
		}
		path := pkg.PkgPath
		if pkg == root {
			path = "main"
		}
		isOwn := pkg == root || pkg.Module != nil && pkg.Module.Main || isUnder(path, req.OwnPrefix)
		c := l.check(path, pkg.GoFiles, isOwn, &types.Config{
			Sizes: sizes,
			Importer: importerFunc(func(path string) (*types.Package, error) {
				if imported := checked[pkg.Imports[path]]; imported != nil {
					return imported, nil
				}
				return nil, errors.New("its source is not on this machine")
			}),
		})
		checked[pkg] = c.types
		l.addMethodSets(c.types.Scope())
		if isOwn {
			own = append(own, c)
		}
	}
	// An interface may be implemented by any package, so all must be known first.
	for _, c := range own {
		l.listPackage(c)
	}
	return &l.listing
}

func loadGraph(req request) (*packages.Package, error) {
	if _, err := exec.LookPath("go"); err != nil {
		return nil, errors.New("the go command is not on PATH, nor in the usual places")
	}
	roots, err := packages.Load(&packages.Config{
		Mode:       packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
		Dir:        req.Dir,
		BuildFlags: []string{"-tags=" + req.Tags},
	}, req.Pattern)
	switch {
	case err != nil:
		return nil, err
	case len(roots) == 1 && roots[0].Name == "main":
		return roots[0], nil
	case len(roots) == 1 && len(roots[0].Errors) > 0:
		return nil, errors.New(roots[0].Errors[0].Msg)
	}
	return nil, errors.New("it has no main package " + req.Pattern)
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
	info  *types.Info // nil without bodies
}

func (l *lister) check(path string, names []string, bodies bool, config *types.Config) *checkedPackage {
	c := &checkedPackage{}
	usesC := false
	for _, name := range names {
		file, err := parser.ParseFile(l.fset, name, nil, parser.SkipObjectResolution)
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
