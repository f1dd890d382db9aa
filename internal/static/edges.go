package static

import (
	"cmp"
	"slices"
	"strings"
)

// find returns the index in Functions of the function with a name.
func (x *Index) find(name string) (int32, bool) {
	i, ok := slices.BinarySearchFunc(x.Functions, name, func(f Function, name string) int { return strings.Compare(f.Name, name) })
	return int32(i), ok
}

// edgesFrom returns the part of Edges that has a caller.
func (x *Index) edgesFrom(caller int32) []Edge {
	byCaller := func(e Edge, caller int32) int { return cmp.Compare(e.Caller, caller) }
	start, _ := slices.BinarySearchFunc(x.Edges, caller, byCaller)
	n, _ := slices.BinarySearchFunc(x.Edges[start:], caller+1, byCaller)
	return x.Edges[start : start+n]
}

func compareEdges(a, b Edge) int {
	if a.Caller != b.Caller {
		return cmp.Compare(a.Caller, b.Caller)
	}
	if a.Callee != b.Callee {
		return cmp.Compare(a.Callee, b.Callee)
	}
	return cmp.Compare(a.Kind, b.Kind)
}

// mergeEdges sorts edges in place, and leaves one for each caller, callee and kind.
func mergeEdges(edges []Edge) []Edge {
	slices.SortFunc(edges, compareEdges)
	merged := edges[:0]
	for _, e := range edges {
		if len(merged) == 0 || compareEdges(merged[len(merged)-1], e) != 0 {
			merged = append(merged, e)
			continue
		}
		last := &merged[len(merged)-1]
		last.Origin |= e.Origin
		last.Targets = min(last.Targets, e.Targets)
		if last.Line == 0 || e.Line != 0 && e.Line < last.Line {
			last.Line = e.Line
		}
	}
	return merged
}
