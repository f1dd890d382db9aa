package source

import (
	"go/ast"
	"go/types"
	"slices"

	"golang.org/x/tools/go/types/typeutil"
)

// isInert reports whether a function neither handles a func or interface value,
// nor leads to code that is found only by way of its callers.
func isInert(c *checkedPackage, fn *ast.FuncDecl, linked map[string]bool) bool {
	object, ok := c.info.Defs[fn.Name].(*types.Func)
	inert := ok && len(c.typeErrors) == 0 && !carries(object.Signature().Results(), 0)
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr:
			callee := typeutil.StaticCallee(c.info, n)
			if callee == nil && !c.info.Types[n.Fun].IsBuiltin() {
				break
			}
			signature, ok := c.info.TypeOf(n.Fun).(*types.Signature)
			inert = inert && ok && !carries(signature.Params(), 0) && !carries(signature.Results(), 0) &&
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
			inert = inert && t != nil && !hasCarryingField(t)
		}
		if e, ok := node.(ast.Expr); ok && inert {
			inert = !carries(c.info.TypeOf(e), 0)
		}
		return inert
	}
	ast.Inspect(fn.Body, visit)
	return inert
}

func isGeneric(fn *types.Func) bool {
	signature := fn.Origin().Signature()
	return signature.TypeParams().Len()+signature.RecvTypeParams().Len() > 0
}

// carries reports whether a type is a func or an interface, or holds one other than
// in a struct. The analysis has one node for each field, whichever struct holds it.
func carries(t types.Type, depth int) bool {
	if t == nil {
		return false
	}
	if depth++; depth > maxTypeDepth {
		return true
	}
	switch t := t.Underlying().(type) {
	case *types.Interface, *types.Signature:
		return true
	case *types.Map:
		return carries(t.Key(), depth) || carries(t.Elem(), depth)
	case interface{ Elem() types.Type }:
		return carries(t.Elem(), depth)
	case *types.Tuple:
		for v := range t.Variables() {
			if carries(v.Type(), depth) {
				return true
			}
		}
	}
	return false
}

// hasCarryingField reports whether a literal of a type can fill such a field.
func hasCarryingField(t types.Type) bool {
	if pointer, ok := t.Underlying().(*types.Pointer); ok { // as in []*T{{...}}
		t = pointer.Elem()
	}
	s, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(s.Fields()), func(field *types.Var) bool { return carries(field.Type(), 0) })
}

// maxTypeDepth ends the walk of a recursive type.
const maxTypeDepth = 6

// isPlainData reports whether a type is known to hold no func and no interface.
func isPlainData(t types.Type, depth int) bool {
	if depth++; depth > maxTypeDepth {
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

func runsCode(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		if _, ok := node.(*ast.CallExpr); ok {
			return true
		}
	}
	return false
}
