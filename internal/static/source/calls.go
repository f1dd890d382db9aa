package source

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"

	"github.com/probe/probe/internal/static"
	"golang.org/x/tools/go/types/typeutil"
)

// A lister builds a listing from type-checked syntax.
type lister struct {
	listing
	fset       *token.FileSet
	funcs      map[string]int32      // declared functions by name
	closureIDs map[token.Pos]int32   // and the others by position
	sites      map[token.Pos]int     // index in Calls of each indirect call
	targets    map[*types.Func]int32 // index in Targets for a direct call
	dispatches map[dispatch]int32    // and for an interface call
	byMethodID map[string][]*types.Named
	linked     map[string]bool
	errorTexts map[types.Object]string
}

func newLister(fset *token.FileSet, linked map[string]bool) *lister {
	l := &lister{
		fset: fset, linked: linked,
		funcs: map[string]int32{}, closureIDs: map[token.Pos]int32{}, sites: map[token.Pos]int{},
		targets: map[*types.Func]int32{}, dispatches: map[dispatch]int32{},
		byMethodID: map[string][]*types.Named{}, errorTexts: map[types.Object]string{},
	}
	l.addTargets()
	return l
}

// unknownTargets is the index in Targets of the empty set.
const unknownTargets = 0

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
	if c.own {
		l.Packages = append(l.Packages, c.symbolPath)
		l.addErrorTexts(c)
	}
	variables := &funcVisitor{lister: l, pkg: c, id: l.funcNamed(prefix + ".init")}
	for _, file := range c.files {
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.VAR {
				ast.Walk(variables, decl)
			}
		}
	}
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		if fn.Body != nil && (c.own || l.linked[name] || contains[*ast.FuncLit](fn.Body)) {
			b := &funcVisitor{lister: l, pkg: c, id: l.funcNamed(name)}
			b.read(fn, fn.Body)
		}
	})
}

// A funcVisitor visits the statements of one function.
type funcVisitor struct {
	*lister
	pkg *checkedPackage
	id  int32
	// namer is set for the body of a range over a func. The compiler names the closures
	// in such a body after the function around it.
	namer            *funcVisitor
	closures, ranges int // how many of each have been named
}

func (b *funcVisitor) read(whole ast.Node, statements *ast.BlockStmt) {
	start := b.fset.Position(whole.Pos())
	f := &b.Funcs[b.id]
	f.Package, f.File = b.pkg.types.Path(), filepath.Base(start.Filename)
	f.Line, f.EndLine = start.Line, b.fset.Position(whole.End()).Line
	ast.Walk(b, statements)
}

// Visit implements ast.Visitor.
func (b *funcVisitor) Visit(node ast.Node) ast.Visitor {
	switch n := node.(type) {
	case *ast.FuncLit:
		b.closure(n, n.Body)
	case *ast.GoStmt:
		b.call(n.Call, static.Go, n.Go)
	case *ast.DeferStmt:
		b.call(n.Call, static.Defer, n.Defer)
	case *ast.CallExpr:
		b.call(n, static.Direct, n.Lparen)
	case *ast.RangeStmt:
		if !isFunc(b.pkg.info.TypeOf(n.X)) {
			return b
		}
		b.callOf(n.X, static.Direct, n.For)
		b.closure(n, n.Body)
	case ast.Expr:
		if !b.pkg.own || !b.addLiteral(n) {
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
func (b *funcVisitor) closure(whole ast.Node, statements *ast.BlockStmt) int32 {
	namer := b
	if b.namer != nil {
		namer = b.namer
	}
	inner := &funcVisitor{lister: b.lister, pkg: b.pkg, id: int32(len(b.Funcs))}
	outer, infix, count := b.Funcs[namer.id], ".func", &namer.closures
	if _, ok := whole.(*ast.RangeStmt); ok {
		inner.namer, infix, count = namer, "-range", &namer.ranges
	} else if outer.Closure {
		infix = "."
	}
	*count++
	b.Funcs = append(b.Funcs, sourceFunc{Name: fmt.Sprintf("%s%s%d", outer.Name, infix, *count), Closure: true, Outer: b.id})
	b.closureIDs[whole.Pos()] = inner.id
	inner.read(whole, statements)
	return inner.id
}

func (b *funcVisitor) call(call *ast.CallExpr, kind static.EdgeKind, at token.Pos) {
	b.callOf(call.Fun, kind, at)
	for _, arg := range call.Args {
		ast.Walk(b, arg)
	}
}

// callOf lists a call of an expression, which a range over a func makes too.
func (b *funcVisitor) callOf(callee ast.Expr, kind static.EdgeKind, at token.Pos) {
	call := sourceCall{Caller: b.id, Kind: kind, Line: int32(b.fset.Position(at).Line)}
	if literal, ok := ast.Unparen(callee).(*ast.FuncLit); ok {
		call.Callees = b.addTargets(target{Func: b.closure(literal, literal.Body)})
	} else {
		ast.Walk(b, callee)
		fn, isFunc := typeutil.Callee(b.pkg.info, &ast.CallExpr{Fun: callee}).(*types.Func)
		switch what := b.pkg.info.Types[callee]; {
		case isFunc && isAbstract(fn):
			call.Callees, call.Kind, call.Indirect = b.implementations(b.receiverInterface(callee, fn), fn), static.Interface, true
		case isFunc:
			call.Callees = b.directTarget(fn)
		case what.IsType() || what.IsBuiltin():
			return
		default:
			call.Callees, call.Kind, call.Indirect = unknownTargets, static.FuncValue, true
		}
	}
	if call.Indirect {
		if kind == static.Go { // a Defer would claim that each of the targets is run
			call.Kind = static.Go
		}
		b.Funcs[b.id].Dynamic, b.sites[at] = true, len(b.Calls)
	}
	if call.Indirect || b.pkg.own {
		b.Calls = append(b.Calls, call)
	}
}

// receiverInterface returns the interface through which a method is called. It
// may have more methods, and so fewer implementations, than the one that
// declares the method.
func (b *funcVisitor) receiverInterface(callee ast.Expr, method *types.Func) types.Type {
	if selector, ok := ast.Unparen(callee).(*ast.SelectorExpr); ok {
		if selection := b.pkg.info.Selections[selector]; selection != nil && types.IsInterface(selection.Recv()) {
			return selection.Recv()
		}
	}
	return method.Signature().Recv().Type()
}

// directTarget returns the set of targets that holds only fn.
func (l *lister) directTarget(fn *types.Func) int32 {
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
