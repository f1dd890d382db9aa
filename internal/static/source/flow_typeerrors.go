package source

import (
	"go/ast"
	"go/types"
	"slices"
)

// markIncomplete records that some of the code of a package is not followed.
func (f *flowAnalysis) markIncomplete(c *checkedPackage) {
	switch {
	case c.own:
		f.complete = false
	case !c.Standard: // the standard library uses cgo only to look up names and users
		f.partial[c.symbolPath] = true
	}
}

// dropIllTyped removes the bodies and initialisers that go/ssa cannot take. It
// returns false if the fault lies in declarations, so that it can take nothing.
func (f *flowAnalysis) dropIllTyped(c *checkedPackage) bool {
	unexplained := slices.Clone(c.typeErrors)
	suspect := f.mayHaveInvalidTypes || len(c.CgoFiles)+len(c.typeErrors) > 0
	f.mayHaveInvalidTypes = f.mayHaveInvalidTypes || suspect && !c.Standard
	isFaulty := func(code ast.Node) bool {
		before := len(unexplained)
		unexplained = slices.DeleteFunc(unexplained, func(e types.Error) bool { return code.Pos() <= e.Pos && e.Pos < code.End() })
		return len(unexplained) < before || suspect && !isTyped(c.info, code)
	}
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		if fn.Body != nil && isFaulty(fn.Body) {
			fn.Body = nil
			if f.linked[name] {
				f.markIncomplete(c)
			}
		}
	})
	c.info.InitOrder = slices.DeleteFunc(c.info.InitOrder, func(v *types.Initializer) bool {
		faulty := isFaulty(v.Rhs)
		if faulty {
			f.markIncomplete(c)
		}
		return faulty
	})
	return c.syntaxError == nil && len(unexplained) == 0
}

// isTyped looks for what the type checker passes over in silence: uses of C, and
// of declarations whose errors it has reported elsewhere.
func isTyped(info *types.Info, code ast.Node) bool {
	typed := true
	ast.Inspect(code, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.CallExpr, *ast.SelectorExpr, *ast.CompositeLit, *ast.IndexExpr, *ast.StarExpr:
			what := info.Types[n.(ast.Expr)]
			if what.Value != nil { // the parts of a constant, such as unsafe.Sizeof, have no types
				return false
			}
			typed = typed && isValid(what.Type)
		case *ast.Ident:
			switch object := info.ObjectOf(n).(type) {
			case *types.Var, *types.Const, *types.TypeName:
				typed = typed && isValid(object.Type())
			}
		}
		return typed
	})
	return typed
}

func isValid(t types.Type) bool { return t != nil && t.Underlying() != types.Typ[types.Invalid] }
