package static

import (
	"fmt"
	"go/ast"
	"go/parser"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// maxFlowSource is how many bytes of function bodies the child's memory has room
// for, in SSA form and with the graph of their values.
const maxFlowSource = 16 << 20

// maxVanishing is the size in bytes past which a function is not taken to have
// been inlined without leaving a trace in the binary.
const maxVanishing = 400

// atomicValue stands in for the file that declares atomic.Value, whose use of
// unsafe hides that what is stored is what is loaded.
const atomicValue = `package atomic
type Value struct{ v any }
func (v *Value) Load() any { return v.v }
func (v *Value) Store(x any) { v.v = x }
func (v *Value) Swap(x any) (old any) { old, v.v = v.v, x; return }
func (v *Value) CompareAndSwap(_, x any) bool { v.v = x; return true }`

// A flow finds the targets of indirect calls by following func and interface
// values through a program.
type flow struct {
	*lister
	program *ssa.Program
	roots   []*ssa.Function
	// whole is whether all of the program's own code and its dependencies are
	// followed. If not, a call may have targets that are not found.
	whole bool
	// obscure holds the dependencies that are followed only in part, because they
	// use cgo or do not compile. Any call may reach their functions.
	obscure map[string]bool
}

// followValues is the last stage. Its listing takes the place of the first.
func followValues(req request, graph []*listedPackage, linked map[string]bool, size codeSize) (r reply) {
	if size.own > req.FlowLimit {
		return reply{Shortfall: fmt.Sprintf("its functions have more than %d MiB of source, so values were not followed to indirect calls", req.FlowLimit>>20)}
	}
	// go/ssa panics on ill-typed code. What is known to be so is kept from it.
	defer func() {
		if cause := recover(); cause != nil {
			r = reply{Shortfall: fmt.Sprint("following values to indirect calls failed: ", cause)}
		}
	}()
	k := newChecker()
	withDeps := size.all <= req.FlowLimit
	if !withDeps {
		r.Shortfall = fmt.Sprintf("with its dependencies it has more than %d MiB of source, so values were followed only in its own packages", req.FlowLimit>>20)
	}
	f := &flow{
		lister: newLister(k.fset, linked), program: ssa.NewProgram(k.fset, ssa.InstantiateGenerics|ssa.BareInits),
		whole: withDeps, obscure: map[string]bool{},
	}
	f.program.CreatePackage(k.checked["unsafe"], nil, nil, true)
	for _, pkg := range compiled(graph) {
		c := k.parse(pkg, pkg.sources(), 0)
		bodies := pkg.own || withDeps && !isRuntime(pkg.ImportPath)
		if bodies && !pkg.own {
			f.simplify(c)
		}
		k.check(c, bodies)
		f.addMethodSets(c.types.Scope())
		if !bodies {
			f.program.CreatePackage(c.types, nil, nil, true)
			continue
		}
		if pkg.own || !pkg.Standard || releaseIn(pkg.Root) == req.GoVersion {
			f.listPackage(c)
		}
		f.build(c)
	}
	f.resolveDispatches()
	f.resolveSites()
	r.Listing = &f.listing
	return r
}

// isRuntime reports whether a package passes its values through assembly and
// unsafe, where they cannot be followed.
func isRuntime(path string) bool {
	return path == "runtime" || strings.HasPrefix(path, "internal/runtime/")
}

// releaseIn returns the version of the Go installation in a directory, or "".
func releaseIn(goroot string) string {
	text, _ := os.ReadFile(filepath.Join(goroot, "VERSION"))
	release, _, _ := strings.Cut(string(text), "\n")
	return release
}

// simplify takes out of a dependency, before it is checked, the code that the linker did.
func (f *flow) simplify(c *checkedPackage) {
	c.eachFunc(func(name string, _ *ast.File, fn *ast.FuncDecl) {
		if fn.Body != nil && !f.linked[name] && fn.Body.End()-fn.Body.Pos() > maxVanishing && !hasClosure(fn.Body) {
			blank(fn)
		}
	})
	for i, file := range c.files {
		if c.ImportPath == "sync/atomic" && filepath.Base(f.fset.File(file.FileStart).Name()) == "value.go" {
			c.files[i], _ = parser.ParseFile(f.fset, "value.go", atomicValue, parser.SkipObjectResolution)
		}
	}
}

func hasClosure(node ast.Node) bool {
	for n := range ast.Preorder(node) {
		if _, ok := n.(*ast.FuncLit); ok {
			return true
		}
	}
	return false
}
