package source

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"slices"
	"strings"
)

// maxInlinedSize is the most bytes of source that a function may have, to be analysed
// although the binary lacks it. One that small may have been inlined without a trace.
const maxInlinedSize = 400

// atomicValue stands in for the file that declares atomic.Value, whose use of
// unsafe hides that what is stored is what is loaded.
const atomicValue = `package atomic
type Value struct{ v any }
func (v *Value) Load() any { return v.v }
func (v *Value) Store(x any) { v.v = x }
func (v *Value) Swap(x any) (old any) { old, v.v = v.v, x; return }
func (v *Value) CompareAndSwap(_, x any) bool { v.v = x; return true }`

// numericPackages are the trees of the standard library that hold arithmetic and tables.
// They pass on no func or interface values, and are a third of the work for a server.
var numericPackages = []string{
	"crypto/internal/fips140/bigmod", "crypto/internal/fips140/edwards25519", "crypto/internal/fips140/mlkem",
	"crypto/internal/fips140/nistec", "math/big", "math/bits", "unicode",
	"vendor/golang.org/x/net/idna", "vendor/golang.org/x/text",
}

// isFollowed reports whether values are followed through a dependency.
func isFollowed(path string) bool {
	return !isRuntime(path) && path != "math" &&
		!slices.ContainsFunc(numericPackages, func(tree string) bool { return strings.HasPrefix(path+"/", tree+"/") })
}

// isRuntime reports whether a package passes its values through assembly and
// unsafe, where they cannot be followed.
func isRuntime(path string) bool {
	return path == "runtime" || strings.HasPrefix(path, "internal/runtime/")
}

// flowInput is the syntax that the first stage leaves for the last, within a limit.
type flowInput struct {
	packages []*checkedPackage
	limit    int
	own, all int // bytes in the bodies that the last stage would build
}

func (k *flowInput) ownCodeFits() bool     { return k.own <= k.limit }
func (k *flowInput) dependenciesFit() bool { return k.all <= k.limit }

// keep takes a package, less its comments and the bodies that cannot matter.
func (k *flowInput) keep(fset *token.FileSet, c *checkedPackage, linked map[string]bool) {
	if !k.ownCodeFits() {
		return
	}
	dependenciesFitBefore := k.dependenciesFit()
	followed := c.own || dependenciesFitBefore && isFollowed(c.ImportPath)
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		fn.Doc = nil
		if fn.Body == nil {
			return
		}
		size := int(fn.Body.End() - fn.Body.Pos())
		if !followed || c.own && isIrrelevantToFlow(c, fn, linked) || !c.own && !linked[name] && size > maxInlinedSize && !contains[*ast.FuncLit](fn.Body) {
			stubBody(fn)
			return
		}
		k.all += size
		if c.own {
			k.own += size
		}
	})
	for i, file := range c.files {
		file.Comments = nil
		if c.ImportPath == "sync/atomic" && filepath.Base(fset.File(file.FileStart).Name()) == "value.go" {
			c.files[i], _ = parser.ParseFile(fset, "", atomicValue, parser.SkipObjectResolution)
		}
	}
	k.packages = append(k.packages, &checkedPackage{listedPackage: c.listedPackage, files: c.files, syntaxError: c.syntaxError, info: &types.Info{}})

	switch {
	case !k.ownCodeFits():
		k.packages = nil
	case dependenciesFitBefore && !k.dependenciesFit():
		for _, kept := range k.packages {
			if !kept.own {
				stubBodies(kept.files)
			}
		}
	}
}

// stubBody gives a function a body that does nothing and suits any signature.
func stubBody(fn *ast.FuncDecl) {
	at := fn.Body.Lbrace
	fn.Body.List = []ast.Stmt{&ast.ForStmt{For: at, Body: &ast.BlockStmt{Lbrace: at, Rbrace: at}}}
}

// stubBodies strips some files down to what the types of their declarations depend on.
func stubBodies(files []*ast.File) {
	for _, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.FuncDecl:
				if n.Body != nil {
					stubBody(n)
				}
				return false
			case *ast.CompositeLit:
				// The elements of [...]T{} give it its length.
				if array, ok := n.Type.(*ast.ArrayType); ok {
					if _, counted := array.Len.(*ast.Ellipsis); counted {
						return false
					}
				}
				n.Elts = nil
			}
			return true
		})
	}
}

// contains reports whether there is a node of type T in some syntax.
func contains[T ast.Node](syntax ast.Node) bool {
	for node := range ast.Preorder(syntax) {
		if _, ok := node.(T); ok {
			return true
		}
	}
	return false
}
