package source

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/ssa"
)

// maxFlowSource is how many bytes of function bodies the child's memory has room
// for, in SSA form and with the graph of their values.
const maxFlowSource = 16 << 20

// A flowAnalysis finds the targets of indirect calls by following func and interface
// values through a program.
type flowAnalysis struct {
	*lister
	program *ssa.Program
	roots   []*ssa.Function
	// complete is whether all of the program's own code and its dependencies are
	// followed. If not, a call may have targets that are not found.
	complete bool
	// partial holds the dependencies that are followed only in part, because they
	// use cgo or do not compile. Any call may reach their functions.
	partial             map[string]bool
	mayHaveInvalidTypes bool // some package exports types that may be invalid
}

// followValues is the last stage. It checks the packages anew, one at a time, and
// adds to the first stage's listing, which it sends again.
func followValues(req request, l *lister, code *flowInput) (r reply) {
	if !code.ownCodeFits() {
		return reply{Shortfall: fmt.Sprintf("its functions have more than %d MiB of source, so values were not followed to indirect calls", req.FlowLimit>>20)}
	}
	// go/ssa panics on ill-typed code, of which dropIllTyped may have missed some.
	defer func() {
		if cause := recover(); cause != nil {
			r = reply{Shortfall: fmt.Sprint("following values to indirect calls failed: ", cause)}
		}
	}()
	k := newChecker(l.fset)
	withDeps := code.dependenciesFit()
	if !withDeps {
		r.Shortfall = fmt.Sprintf("with its dependencies it has more than %d MiB of source, so values were followed only in its own packages", req.FlowLimit>>20)
	}
	f := &flowAnalysis{
		lister: l, program: ssa.NewProgram(k.fset, ssa.InstantiateGenerics|ssa.BareInits),
		complete: withDeps, partial: map[string]bool{},
	}
	f.program.CreatePackage(k.checked["unsafe"], nil, nil, true)
	for i, c := range code.packages {
		code.packages[i] = nil
		bodies := c.own || withDeps && isFollowed(c.ImportPath)
		k.check(c, bodies)
		f.addMethodSets(c.types.Scope())
		if !bodies {
			f.program.CreatePackage(c.types, nil, nil, true)
			continue
		}
		if !c.own && (!c.Standard || releaseIn(c.Root) == req.GoVersion) {
			f.listPackage(c)
		}
		f.build(c)
	}
	f.resolveDispatches()
	f.resolveSites()
	r.Listing = &f.listing
	return r
}

// releaseIn returns the version of the Go installation in a directory, or "".
func releaseIn(goroot string) string {
	text, _ := os.ReadFile(filepath.Join(goroot, "VERSION"))
	release, _, _ := strings.Cut(string(text), "\n")
	return release
}
