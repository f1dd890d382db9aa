package source

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// A referenceGraph covers the code that is not in the binary, such as tests. It says
// which functions, variables and test types each piece of that code names. To name a
// function counts as calling it, and a closure is part of the declaration around it.
type referenceGraph struct {
	fset         *token.FileSet
	linked       map[string]bool
	names        map[string]map[string]bool // by key
	abstract     map[string]*types.Func     // the methods of interfaces, by key
	own          map[string]bool            // packages
	dispatches   map[string][]implementation
	implementers map[string][]*types.Named // the program's own types, by the names of their methods
	symbolPaths  map[string]string         // of the packages under test, by import path
}

// An implementation is a method that a call through an interface can reach.
type implementation struct {
	key string
	// only, if set, is the one package whose tests are taken to reach it. An
	// interface such as io.Closer would otherwise tie every test to every type.
	only string
}

func newReferenceGraph(fset *token.FileSet, linked map[string]bool) *referenceGraph {
	return &referenceGraph{
		fset: fset, linked: linked, names: map[string]map[string]bool{}, dispatches: map[string][]implementation{},
		abstract: map[string]*types.Func{}, own: map[string]bool{}, implementers: map[string][]*types.Named{}, symbolPaths: map[string]string{},
	}
}

func (g *referenceGraph) inTestFile(at token.Pos) bool {
	file := g.fset.File(at)
	return file != nil && strings.HasSuffix(file.Name(), "_test.go")
}

// key returns the name of an object in the graph, or "" if it has no place there.
// That of a function outside test files is its linker name.
func (g *referenceGraph) key(object types.Object) string {
	if object == nil || object.Pkg() == nil {
		return ""
	}
	name := ""
	switch o := object.(type) {
	case *types.Func:
		name = linkerName(o)
	case *types.Var, *types.TypeName:
		if o.Parent() != o.Pkg().Scope() {
			return ""
		}
		name = o.Pkg().Path() + " " + o.Name()
	default:
		return ""
	}
	if g.inTestFile(object.Pos()) {
		return "test " + name
	}
	return name
}

func (g *referenceGraph) add(from, to string) {
	if from == "" || to == "" {
		return
	}
	if g.names[from] == nil {
		g.names[from] = map[string]bool{}
	}
	g.names[from][to] = true
}

func (g *referenceGraph) addImplementers(pkg *types.Package) {
	eachMethod(pkg.Scope(), func(named *types.Named, method types.Object) {
		g.implementers[method.Name()] = append(g.implementers[method.Name()], named)
	})
	g.own[pkg.Path()] = true
}

func (g *referenceGraph) addFiles(c *checkedPackage) {
	for _, file := range c.files {
		for _, decl := range file.Decls {
			switch d := decl.(type) {
			case *ast.FuncDecl:
				fn, ok := c.info.Defs[d.Name].(*types.Func)
				if !ok || d.Body == nil {
					continue
				}
				g.addCode(g.key(fn), c.info, d.Body)
				// The methods of a fake or of a suite are called by code that is not read.
				if d.Recv != nil && g.inTestFile(d.Pos()) {
					for node := range ast.Preorder(d.Recv) {
						if name, ok := node.(*ast.Ident); ok {
							g.add(g.key(c.info.Uses[name]), g.key(fn))
						}
					}
				}
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					if values, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
						for _, name := range values.Names {
							g.addCode(g.key(c.info.Defs[name]), c.info, values)
						}
					}
				}
			}
		}
	}
}

func (g *referenceGraph) addCode(from string, info *types.Info, code ast.Node) {
	for node := range ast.Preorder(code) {
		if name, ok := node.(*ast.Ident); ok {
			object := info.Uses[name]
			if method, ok := object.(*types.Func); ok && isAbstract(method) && method.Pkg() != nil {
				g.abstract[method.FullName()] = method
				g.add(from, method.FullName())
			} else {
				g.add(from, g.key(object))
			}
		}
	}
}

// implementations returns what the interface method with a key can reach.
func (g *referenceGraph) implementations(key string) []implementation {
	method := g.abstract[key]
	if found, ok := g.dispatches[key]; ok || method == nil {
		return found
	}
	var found []implementation
	iface := method.Signature().Recv().Type().Underlying().(*types.Interface)
	for _, named := range g.implementers[method.Name()] {
		// A package is checked again with its tests, so types cannot be compared.
		if pointer := types.NewPointer(named); implements(pointer, iface, true) {
			reached := implementation{key: g.key(methodOf(pointer, method))}
			if !g.own[method.Pkg().Path()] {
				reached.only = named.Obj().Pkg().Path()
			}
			found = append(found, reached)
		}
	}
	g.dispatches[key] = found
	return found
}

// linkedFrom returns the functions of the binary that a test of a package leads
// to from some keys, without passing through another such function.
func (g *referenceGraph) linkedFrom(starts []string, importPath string) (reached []string) {
	seen := map[string]bool{}
	for pending := slices.Clone(starts); len(pending) > 0; {
		key := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if seen[key] {
			continue
		}
		seen[key] = true
		if g.linked[key] {
			reached = append(reached, key)
			continue
		}
		for next := range g.names[key] {
			pending = append(pending, next)
		}
		for _, next := range g.implementations(key) {
			if next.only == "" || next.only == g.symbolPaths[importPath] {
				pending = append(pending, next.key)
			}
		}
	}
	return reached
}
