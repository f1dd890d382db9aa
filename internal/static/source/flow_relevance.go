package source

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// isIrrelevantToFlow reports whether the analysis can skip a function's body. It must
// handle no func or interface value. It must also call nothing that is analysed only
// when a caller leads there: a generic function, or one that the binary lacks.
func isIrrelevantToFlow(c *checkedPackage, fn *ast.FuncDecl, linked map[string]bool) bool {
	object, ok := c.info.Defs[fn.Name].(*types.Func)
	irrelevant := ok && len(c.typeErrors) == 0 && !holdsCallable(object.Signature().Results(), 0)
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			callee := typeutil.StaticCallee(c.info, n)
			if callee == nil && !c.info.Types[n.Fun].IsBuiltin() {
				break
			}
			signature, ok := c.info.TypeOf(n.Fun).(*types.Signature)
			irrelevant = irrelevant && ok && !holdsCallable(signature.Params(), 0) && !holdsCallable(signature.Results(), 0) &&
				(callee == nil || !isGeneric(callee) && linked[linkerName(callee)])
			if selector, ok := n.Fun.(*ast.SelectorExpr); ok {
				ast.Inspect(selector.X, visit)
			}
			for _, arg := range n.Args {
				ast.Inspect(arg, visit)
			}
			return false
		case *ast.CompositeLit:
			t := c.info.TypeOf(n)
			irrelevant = irrelevant && t != nil && !hasCallableField(t)
		}
		if e, ok := node.(ast.Expr); ok && irrelevant {
			irrelevant = !holdsCallable(c.info.TypeOf(e), 0)
		}
		return irrelevant
	}
	ast.Inspect(fn.Body, visit)
	return irrelevant
}

func isGeneric(fn *types.Func) bool {
	signature := fn.Origin().Signature()
	return signature.TypeParams().Len()+signature.RecvTypeParams().Len() > 0
}

// holdsCallable reports whether a type is a func or an interface, or a container of
// those. Structs do not count: the analysis has one node for each field, however the
// struct itself is passed around.
func holdsCallable(t types.Type, depth int) bool {
	if t == nil {
		return false
	}
	depth++
	if depth > maxTypeDepth {
		return true
	}
	switch t := t.Underlying().(type) {
	case *types.Interface, *types.Signature:
		return true
	case *types.Map:
		return holdsCallable(t.Key(), depth) || holdsCallable(t.Elem(), depth)
	case interface{ Elem() types.Type }:
		return holdsCallable(t.Elem(), depth)
	case *types.Tuple:
		for v := range t.Variables() {
			if holdsCallable(v.Type(), depth) {
				return true
			}
		}
	}
	return false
}

// hasCallableField reports whether a literal of a type can set a field that holdsCallable.
func hasCallableField(t types.Type) bool {
	if pointer, ok := t.Underlying().(*types.Pointer); ok { // as in []*T{{...}}
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(s.Fields()), func(field *types.Var) bool { return holdsCallable(field.Type(), 0) })
}

// maxTypeDepth ends the walk of a recursive type.
const maxTypeDepth = 6

// isPlainData reports whether a type is known to hold no func and no interface.
func isPlainData(t types.Type, depth int) bool {
	depth++
	if depth > maxTypeDepth {
		return false
	}
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return true
	case *types.Map:
		return isPlainData(t.Key(), depth) && isPlainData(t.Elem(), depth)
	case interface{ Elem() types.Type }:
		return isPlainData(t.Elem(), depth)
	case *types.Struct:
		for field := range t.Fields() {
			if !isPlainData(field.Type(), depth) {
				return false
			}
		}
		return true
	}
	return false
}
