package static

import (
	"cmp"
	"slices"
	"strings"
)

// Find returns the index in Functions of the function with a name.
func (x *Index) Find(name string) (int32, bool) {
	i, ok := slices.BinarySearchFunc(x.Functions, name, func(f Function, name string) int { return strings.Compare(f.Name, name) })
	return int32(i), ok
}

// EdgesFrom returns the part of Edges that has a caller.
func (x *Index) EdgesFrom(caller int32) []Edge {
	byCaller := func(e Edge, caller int32) int { return cmp.Compare(e.Caller, caller) }
	start, _ := slices.BinarySearchFunc(x.Edges, caller, byCaller)
	n, _ := slices.BinarySearchFunc(x.Edges[start:], caller+1, byCaller)
	return x.Edges[start : start+n]
}

// CompareEdges gives the order of Index.Edges.
func CompareEdges(a, b Edge) int {
	if a.Caller != b.Caller {
		return cmp.Compare(a.Caller, b.Caller)
	}
	if a.Callee != b.Callee {
		return cmp.Compare(a.Callee, b.Callee)
	}
	return cmp.Compare(a.Kind, b.Kind)
}

// MergeEdges sorts edges in place, and leaves one for each caller, callee and kind.
func MergeEdges(edges []Edge) []Edge {
	slices.SortFunc(edges, CompareEdges)
	merged := edges[:0]
	for _, e := range edges {
		if len(merged) == 0 || CompareEdges(merged[len(merged)-1], e) != 0 {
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

// mergeByCaller is MergeEdges for all the edges of a program that has some number of
// functions. Grouping them by caller first, in place, is twice as fast as one sort.
func mergeByCaller(edges []Edge, functions int) []Edge {
	next := make([]int32, functions+1) // for each caller, where its next edge goes
	for _, e := range edges {
		next[e.Caller+1]++
	}
	for caller := range functions {
		next[caller+1] += next[caller]
	}
	ends, merged, start := slices.Clone(next[1:]), edges[:0], int32(0)
	for caller, end := range ends {
		for next[caller] < end {
			e := &edges[next[caller]]
			to := &next[e.Caller]
			*e, edges[*to] = edges[*to], *e
			*to++
		}
		merged, start = append(merged, MergeEdges(edges[start:end])...), end
	}
	return merged
}
