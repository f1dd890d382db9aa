package source

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
)

// analyseSource is the child's work. It sends a reply after each stage, the
// cheapest first, so that running out of time or memory loses only the rest.
func analyseSource(req request, send func(reply) error) error {
	for _, path := range []string{req.Dir, req.Module} {
		file, err := os.Open(path)
		if err != nil {
			return send(reply{Unusable: err.Error(), Last: true})
		}
		file.Close()
	}
	stamp := Stamp(filepath.Dir(req.Module))
	graph, err := loadGraph(req)
	if err != nil {
		return send(reply{Problem: err.Error(), Last: true})
	}
	linked := make(map[string]bool, len(req.Linked))
	for _, name := range req.Linked {
		linked[name] = true
	}

	fset, code := token.NewFileSet(), &flowInput{limit: req.FlowLimit}
	k := newChecker(fset)
	l := newLister(fset, linked)
	first := readDeclarations(k, l, graph, code)
	first.Stamp = stamp
	if err := send(first); err != nil {
		return err
	}
	if err := send(listTests(k, req, graph, linked)); err != nil {
		return err
	}
	last := followValues(req, l, code)
	last.Last = true
	return send(last)
}

// readDeclarations is the first stage. It describes the functions of every
// package, and lists the calls in the program's own by their types alone.
func readDeclarations(k *checker, l *lister, graph []*listedPackage, code *flowInput) (r reply) {
	note := func(problem error) {
		if r.Problem == "" && problem != nil {
			r.Problem = problem.Error()
		}
	}
	for _, pkg := range graph {
		if pkg.Error != nil {
			note(errors.New(pkg.Error.Err))
		}
	}
	for _, pkg := range withCode(graph) {
		c := k.parse(pkg, pkg.sources(), parser.ParseComments)
		if !pkg.own && !isFollowed(pkg.ImportPath) {
			stubBodies(c.files)
		}
		k.check(c, pkg.own)
		note(c.syntaxError)
		// Without cgo's output, correct code that uses C does not type-check.
		if pkg.own && len(pkg.CgoFiles) == 0 && len(c.typeErrors) > 0 {
			note(c.typeErrors[0])
		}
		l.addMethodSets(c.types.Scope())
		if pkg.own {
			l.listPackage(c)
		}
		c.eachFunc(func(name string, file *ast.File, fn *ast.FuncDecl) {
			if l.linked[name] {
				r.Declarations = append(r.Declarations, describeFunc(k.fset, name, file, fn))
			}
		})
		code.keep(k.fset, c, l.linked)
	}
	l.resolveDispatches()
	r.Listing = &l.listing
	return r
}
