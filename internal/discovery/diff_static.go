package discovery

import (
	"slices"

	"github.com/probe/probe/internal/static"
)

// OnlyIn returns the functions of one index that another lacks, the service's own
// first, and the sure calls that its own functions make there and not in the other.
// It goes by machine code, so that it does not matter which was indexed with source.
func OnlyIn(x, other *static.Index, own Own) (functions []static.Function, calls [][2]string) {
	for _, f := range x.Functions {
		if f.Flags&static.Wrapper == 0 && Find(other.Functions, f.Name) < 0 {
			functions = append(functions, f)
		}
	}
	isOwn := func(f *static.Function) bool { return own.Package(f.Home()) }
	slices.SortStableFunc(functions, func(a, b static.Function) int { return trueFirst(isOwn(&a), isOwn(&b)) })

	known := map[[2]string]bool{}
	for _, e := range other.Edges {
		if isOwn(&other.Functions[e.Caller]) {
			known[[2]string{other.Functions[e.Caller].Name, other.Functions[e.Callee].Name}] = true
		}
	}
	for _, e := range x.Edges {
		caller, callee := &x.Functions[e.Caller], &x.Functions[e.Callee]
		call := [2]string{caller.Name, callee.Name}
		// What the compiler calls in the runtime changes with the compiler.
		generated := callee.Package == "runtime" && callee.Flags&static.Exported == 0
		if e.Origin&static.FromBinary != 0 && e.Targets <= 1 && isOwn(caller) && !generated && !known[call] {
			calls, known[call] = append(calls, call), true
		}
	}
	return functions, calls
}
