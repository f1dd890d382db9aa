package source

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"
)

// eachFunc visits the functions that a package declares, with their linker names.
func (c *checkedPackage) eachFunc(visit func(name string, file *ast.File, fn *ast.FuncDecl)) {
	inits := 0
	for _, file := range c.files {
		for _, decl := range file.Decls {
			fn, ok := decl.(*ast.FuncDecl)
			if !ok || fn.Name.Name == "_" {
				continue
			}
			name := declaredName(c.symbolPath, fn)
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
