package static

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// A lister builds a listing from type-checked syntax.
type lister struct {
	listing
	fset       *token.FileSet
	funcs      map[string]int32      // declared functions by name
	targets    map[*types.Func]int32 // index in Targets for a direct call
	dispatches map[dispatch]int32    // and for an interface call
	byMethodID map[string][]*types.Named
	linked     map[string]bool
	sentinels  map[types.Object]string
}

func newLister(linked []string) *lister {
	l := &lister{
		linked:     map[string]bool{},
		sentinels:  map[types.Object]string{},
		fset:       token.NewFileSet(),
		funcs:      map[string]int32{},
		targets:    map[*types.Func]int32{},
		dispatches: map[dispatch]int32{},
		byMethodID: map[string][]*types.Named{},
	}
	for _, name := range linked {
		l.linked[name] = true
	}
	return l
}

func (l *lister) note(problem error) {
	if l.Problem == "" {
		l.Problem = problem.Error()
	}
}

func (l *lister) funcNamed(name string) int32 {
	id, ok := l.funcs[name]
	if !ok {
		id = int32(len(l.Funcs))
		l.funcs[name] = id
		l.Funcs = append(l.Funcs, sourceFunc{Name: name})
	}
	return id
}

func (l *lister) addTargets(set ...target) int32 {
	l.Targets = append(l.Targets, set)
	return int32(len(l.Targets) - 1)
}

func (l *lister) listPackage(c *checkedPackage) {
	prefix := symbolPrefix(c.types.Path())
	l.Packages = append(l.Packages, c.types.Path())
	variables := &body{lister: l, pkg: c, id: l.funcNamed(prefix + ".init")}
	l.addSentinels(c)
	for _, file := range c.files {
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.VAR {
				ast.Walk(variables, decl)
			}
		}
	}
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		if fn.Body != nil {
			b := &body{lister: l, pkg: c, id: l.funcNamed(name)}
			b.read(fn, fn.Body)
		}
	})
}

// eachFunc visits the functions that a package declares, with their linker names.
func (c *checkedPackage) eachFunc(visit func(name string, file *ast.File, fn *ast.FuncDecl)) {
	inits := 0
	for _, file := range c.files {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok || fn.Name.Name == "_" {
				continue
			}
			name := declaredName(c.types.Path(), fn)
			if fn.Recv == nil && fn.Name.Name == "init" {
				name = fmt.Sprintf("%s.%d", name, inits)
				inits++
			}
			if object, ok := c.info.Defs[fn.Name].(*types.Func); ok && fn.Recv != nil {
				name = linkerName(object) // the receiver may be an alias
			}
			visit(name, file, fn)
		}
	}
}

// declaredName returns the symbol of a function as far as syntax tells it.
func declaredName(pkg string, fn *ast.FuncDecl) string {
	receiver := ""
	if fn.Recv != nil && len(fn.Recv.List) > 0 {
		receiver, _, _ = strings.Cut(types.ExprString(ast.Unparen(fn.Recv.List[0].Type)), "[")
		if strings.HasPrefix(receiver, "*") {
			receiver = "(" + receiver + ")"
		}
		receiver += "."
	}
	return symbolPrefix(pkg) + "." + receiver + fn.Name.Name
}

// A body visits the statements of one function.
type body struct {
	*lister
	pkg *checkedPackage
	id  int32
	// namer is the function that names the closures in this one, if it is not this
	// one: the body of a range over a func leaves that to the function around it.
	namer            *body
	closures, ranges int
}

func (b *body) read(whole ast.Node, statements *ast.BlockStmt) {
	start := b.fset.Position(whole.Pos())
	f := &b.Funcs[b.id]
	f.Package, f.File = b.pkg.types.Path(), filepath.Base(start.Filename)
	f.Line, f.EndLine = start.Line, b.fset.Position(whole.End()).Line
	ast.Walk(b, statements)
}

// Visit implements ast.Visitor.
func (b *body) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.FuncLit:
		b.closure(n, n.Body)
	case *ast.GoStmt:
		b.call(n.Call, Go, n.Go)
	case *ast.DeferStmt:
		b.call(n.Call, Defer, n.Defer)
	case *ast.CallExpr:
		b.call(n, Direct, n.Lparen)
	case *ast.RangeStmt:
		if !isFunc(b.pkg.info.TypeOf(n.X)) {
			return b
		}
		b.Funcs[b.id].Dynamic = true
		ast.Walk(b, n.X)
		b.closure(n, n.Body)
	case ast.Expr:
		if !b.addLiteral(n) {
			return b
		}
	default:
		return b
	}
	return nil
}

func isFunc(t types.Type) bool {
	if t == nil {
		return false
	}
	_, ok := t.Underlying().(*types.Signature)
	return ok
}

// closure lists a function that has no name in the source. It names it as the
// compiler does when nothing is inlined; see closureName in cmd/compile/internal/ir.
func (b *body) closure(whole ast.Node, statements *ast.BlockStmt) int32 {
	namer := b
	if b.namer != nil {
		namer = b.namer
	}
	inner := &body{lister: b.lister, pkg: b.pkg, id: int32(len(b.Funcs))}
	outer, infix, count := b.Funcs[namer.id], ".func", &namer.closures
	if _, ok := whole.(*ast.RangeStmt); ok {
		inner.namer, infix, count = namer, "-range", &namer.ranges
	} else if outer.Literal {
		infix = "."
	}
	*count++
	b.Funcs = append(b.Funcs, sourceFunc{Name: fmt.Sprintf("%s%s%d", outer.Name, infix, *count), Literal: true, Outer: b.id})
	inner.read(whole, statements)
	return inner.id
}

func (b *body) call(call *ast.CallExpr, kind EdgeKind, at token.Pos) {
	callees := int32(-1)
	if literal, ok := ast.Unparen(call.Fun).(*ast.FuncLit); ok {
		callees = b.addTargets(target{Func: b.closure(literal, literal.Body)})
	} else {
		ast.Walk(b, call.Fun)
		fn, isFunc := typeutil.Callee(b.pkg.info, call).(*types.Func)
		switch what := b.pkg.info.Types[call.Fun]; {
		case isFunc && isAbstract(fn):
			callees = b.implementations(b.receiverInterface(call, fn), fn)
			b.Funcs[b.id].Dynamic = true
			if kind != Go { // a Defer would claim that each of them is run
				kind = Interface
			}
		case isFunc:
			callees = b.only(fn)
		case !what.IsType() && !what.IsBuiltin():
			b.Funcs[b.id].Dynamic = true
		}
	}
	if callees >= 0 {
		b.Calls = append(b.Calls, sourceCall{Caller: b.id, Callees: callees, Kind: kind, Line: int32(b.fset.Position(at).Line)})
	}
	for _, arg := range call.Args {
		ast.Walk(b, arg)
	}
}

// receiverInterface returns the interface through which a method is called. It
// may have more methods, and so fewer implementations, than the one that
// declares the method.
func (b *body) receiverInterface(call *ast.CallExpr, method *types.Func) types.Type {
	if selector, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok {
		if selection := b.pkg.info.Selections[selector]; selection != nil && types.IsInterface(selection.Recv()) {
			return selection.Recv()
		}
	}
	return method.Signature().Recv().Type()
}

func (l *lister) only(fn *types.Func) int32 {
	id, ok := l.targets[fn]
	if !ok {
		id = l.addTargets(target{Func: l.funcNamed(linkerName(fn))})
		l.targets[fn] = id
	}
	return id
}

func isAbstract(fn *types.Func) bool {
	receiver := fn.Signature().Recv()
	return receiver != nil && types.IsInterface(receiver.Type())
}

// linkerName returns the symbol of a function, without type arguments.
func linkerName(fn *types.Func) string {
	if receiver := fn.Signature().Recv(); receiver != nil {
		t := types.Unalias(receiver.Type())
		pointer, isPointer := t.(*types.Pointer)
		if isPointer {
			t = types.Unalias(pointer.Elem())
		}
		if named, ok := t.(*types.Named); ok {
			return methodName(named, isPointer, fn.Name())
		}
		return "" // the receiver does not type-check
	}
	return symbolPrefix(fn.Pkg().Path()) + "." + fn.Name()
}

func methodName(receiver *types.Named, pointer bool, method string) string {
	name := receiver.Obj().Name()
	if pointer {
		name = "(*" + name + ")"
	}
	if pkg := receiver.Obj().Pkg(); pkg != nil {
		name = symbolPrefix(pkg.Path()) + "." + name
	}
	return name + "." + method
}

// symbolPrefix returns an import path as it appears in symbols. Of the bytes
// that the linker escapes, a path can hold only dots, in its last element.
func symbolPrefix(path string) string {
	last := strings.LastIndexByte(path, '/') + 1
	return path[:last] + strings.ReplaceAll(path[last:], ".", "%2e")
}
