package search

import (
	"math"
	"slices"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// maxHelperCallers is the most callers that a function can have and be their helper.
const maxHelperCallers = 2

// A callTable holds the calls with a fixed callee, between folded functions.
type callTable struct {
	functions []static.Function
	callees   [][]int32 // by function; distinct
	callers   []int32   // by function: how many
}

func newCallTable(x *static.Index, names []dwarf.Name, heads []int32) *callTable {
	n := len(x.Functions)
	t := &callTable{functions: x.Functions, callees: make([][]int32, n), callers: make([]int32, n)}
	edges := groupBy(len(x.Edges), n, func(i int) int32 {
		e := x.Edges[i]
		if e.Kind == static.Interface || e.Kind == static.FuncValue || e.Targets > 1 || heads[e.Callee] < 0 || heads[e.Callee] == heads[e.Caller] {
			return -1
		}
		// The compiler calls the runtime's private functions on behalf of any code.
		if callee := names[e.Callee]; callee.Package == "runtime" && !callee.Exported() {
			return -1
		}
		return heads[e.Caller]
	})
	for function := range int32(n) {
		callees := edges.of(function)
		for i, edge := range callees {
			callees[i] = heads[x.Edges[edge].Callee]
		}
		slices.Sort(callees)
		t.callees[function] = slices.Compact(callees)
		for _, callee := range t.callees[function] {
			t.callers[callee]++
		}
	}
	return t
}

// helps reports whether a callee exists to do part of its caller's work.
func (t *callTable) helps(callee, caller int32) bool {
	return t.callers[callee] <= maxHelperCallers && t.functions[callee].Package == t.functions[caller].Package
}

// logLines returns the logarithm of the lines of a function and its helpers, scaled to a byte.
func (t *callTable) logLines(function int32) uint8 {
	const maxLines, depth = 512, 2
	return uint8(min(math.Log(t.lines(function, depth))/math.Log(maxLines), 1) * 255)
}

func (t *callTable) lines(function int32, depth int) float64 {
	const usualLines = 8 // for a function whose end is unknown
	lines := float64(usualLines)
	if f := &t.functions[function]; f.EndLine > 0 && f.EndLine >= f.Line {
		lines = float64(f.EndLine - f.Line + 1)
	}
	for _, callee := range t.callees[function] {
		if depth > 0 && t.helps(callee, function) {
			lines += t.lines(callee, depth-1) / float64(t.callers[callee])
		}
	}
	return lines
}
