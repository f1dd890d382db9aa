package source

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/ssa"
)

// build turns a package into SSA form, as far as it is well typed, and then lets
// go of its syntax.
func (f *flowAnalysis) build(c *checkedPackage) {
	if !f.dropIllTyped(c) {
		f.markIncomplete(c)
		f.program.CreatePackage(c.types, nil, nil, true)
		return
	}
	// Large tables of plain data are common, and cost much in this form.
	c.info.InitOrder = slices.DeleteFunc(c.info.InitOrder, func(v *types.Initializer) bool {
		return isPlainData(v.Lhs[0].Type(), 0) && !contains[*ast.CallExpr](v.Rhs)
	})
	exposeReceives(c)
	pkg := f.program.CreatePackage(c.types, c.files, c.info, true)
	pkg.Build()
	f.roots = append(f.roots, pkg.Func("init"))

	kept := &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Selections: map[*ast.SelectorExpr]*types.Selection{},
		Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		Implicits: c.info.Implicits, Instances: c.info.Instances,
	}
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		object, ok := c.info.Defs[fn.Name].(*types.Func)
		if !ok {
			return
		}
		// A generic function is built again for each instance that a later package makes.
		if isGeneric(object) {
			copyInfo(kept, c.info, fn)
			return
		}
		if built := f.program.FuncValue(object); built != nil && f.linked[name] {
			f.roots = append(f.roots, built)
		}
		fn.Body = nil
	})
	*c.info = *kept
}

func copyInfo(to, from *types.Info, within ast.Node) {
	for node := range ast.Preorder(within) {
		switch n := node.(type) {
		case *ast.Ident:
			copyEntry(to.Defs, from.Defs, n)
			copyEntry(to.Uses, from.Uses, n)
		case *ast.SelectorExpr:
			copyEntry(to.Selections, from.Selections, n)
		}
		if e, ok := node.(ast.Expr); ok {
			copyEntry(to.Types, from.Types, e)
		}
	}
}

func copyEntry[K comparable, V any](to, from map[K]V, key K) {
	if value, ok := from[key]; ok {
		to[key] = value
	}
}

// reachable returns the roots and the functions that they mention, which
// include closures, instances of generics and the wrappers of methods.
func (f *flowAnalysis) reachable() map[*ssa.Function]bool {
	seen := map[*ssa.Function]bool{}
	var pending []*ssa.Function
	add := func(fn *ssa.Function) {
		if fn != nil && !seen[fn] {
			seen[fn] = true
			pending = append(pending, fn)
		}
	}
	for _, root := range f.roots {
		add(root)
	}
	boxed := map[*types.MethodSet]bool{}
	var operands []*ssa.Value
	for len(pending) > 0 {
		fn := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		for _, block := range fn.Blocks {
			for _, instruction := range block.Instrs {
				operands = instruction.Operands(operands[:0])
				for _, operand := range operands {
					mentioned, _ := (*operand).(*ssa.Function)
					add(mentioned)
				}
				box, ok := instruction.(*ssa.MakeInterface)
				if !ok {
					continue
				}
				if set := f.program.MethodSets.MethodSet(box.X.Type()); !boxed[set] {
					boxed[set] = true
					for method := range set.Methods() {
						if declared := method.Obj().(*types.Func); isAbstract(declared) || f.linked[linkerName(declared)] {
							add(f.program.MethodValue(method))
						}
					}
				}
			}
		}
	}
	return seen
}

// sitePosition returns the position under which the lister knows a call.
func sitePosition(call ssa.CallInstruction) token.Pos {
	// The call of an iterator is known by the loop whose body it is given.
	if args := call.Common().Args; len(args) > 0 {
		yield := args[len(args)-1]
		if converted, ok := yield.(*ssa.ChangeType); ok {
			yield = converted.X
		}
		if closure, ok := yield.(*ssa.MakeClosure); ok {
			if loop, ok := closure.Fn.(*ssa.Function).Syntax().(*ast.RangeStmt); ok {
				return loop.For
			}
		}
	}
	return call.Pos()
}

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
