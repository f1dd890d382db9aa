package source

import (
	"encoding/binary"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/tools/go/callgraph"
	"golang.org/x/tools/go/callgraph/vta"
	"golang.org/x/tools/go/ssa"
)

// resolveSites gives each indirect call the functions whose values can reach it,
// by variable type analysis. A call whose targets may not all be found that way
// keeps those that its type allows as well.
func (f *flowAnalysis) resolveSites() {
	graph := vta.CallGraph(f.reachable(), nil)

	// A call in generic code has a site in each instance.
	found, incomplete := map[token.Pos][]int32{}, map[token.Pos]bool{}
	ids := map[*callgraph.Node][]int32{}
	for _, node := range graph.Nodes {
		var last ssa.CallInstruction
		for _, edge := range node.Out {
			at := sitePosition(edge.Site)
			if _, ok := f.sites[at]; !ok {
				continue
			}
			if _, ok := ids[edge.Callee]; !ok {
				ids[edge.Callee] = f.sourceFuncsOf(edge.Callee, map[*callgraph.Node]bool{})
			}
			found[at] = append(found[at], ids[edge.Callee]...)
			if edge.Site != last && hasHiddenOrigin(edge.Site.Common().Value, map[ssa.Value]bool{}) {
				incomplete[at] = true
			}
			last = edge.Site
		}
	}

	type outcome struct {
		allowed    int32
		found      string
		incomplete bool
	}
	sets := map[outcome]int32{}
	for at, i := range f.sites {
		call := &f.Calls[i]
		slices.Sort(found[at])
		callees := slices.Compact(found[at])
		key, _ := binary.Append(nil, binary.LittleEndian, callees)
		o := outcome{call.Callees, string(key), incomplete[at] || len(callees) == 0 || !f.complete}
		if _, ok := sets[o]; !ok {
			sets[o] = f.addTargets(f.selectTargets(f.Targets[call.Callees], callees, o.incomplete)...)
		}
		call.Callees, call.Followed = sets[o], !o.incomplete
	}
	f.addReflectedCalls(graph)
	for i := range f.Funcs {
		f.Funcs[i].Partial = f.partial[f.Funcs[i].Package]
	}
}

// selectTargets returns the functions that were found for a call, and those that its
// type allows and that cannot be ruled out.
func (f *flowAnalysis) selectTargets(allowed []target, found []int32, incomplete bool) []target {
	var set []target
	for _, id := range found {
		set = append(set, target{Func: id})
	}
	for _, t := range allowed {
		if _, isFound := slices.BinarySearch(found, t.Func); !isFound && (incomplete || f.partial[f.Funcs[t.Func].Package]) {
			set = append(set, t)
		}
	}
	return set
}

// sourceFuncsOf returns the index in Funcs of a callee. For a wrapper, which has no
// source, it returns those of the functions that the wrapper calls.
func (f *flowAnalysis) sourceFuncsOf(callee *callgraph.Node, seen map[*callgraph.Node]bool) (ids []int32) {
	if seen[callee] {
		return nil
	}
	seen[callee] = true
	fn := callee.Func
	if fn.Parent() != nil {
		if id, ok := f.closureIDs[fn.Syntax().Pos()]; ok {
			return []int32{id}
		}
		return nil
	}
	if fn.Syntax() == nil && len(fn.Blocks) > 0 {
		for _, edge := range callee.Out {
			ids = append(ids, f.sourceFuncsOf(edge.Callee, seen)...)
		}
		return ids
	}
	if object, ok := fn.Object().(*types.Func); ok && object.Pkg() != nil {
		return []int32{f.funcNamed(linkerName(object))}
	}
	return nil
}

// hasHiddenOrigin reports whether a value may have been made where the analysis
// does not see: by reflection, through unsafe, or in a function without a body.
// Anything that is taken out of an empty interface may.
func hasHiddenOrigin(value ssa.Value, seen map[ssa.Value]bool) bool {
	if seen[value] {
		return false
	}
	seen[value] = true
	hidden := func(v ssa.Value) bool { return hasHiddenOrigin(v, seen) }
	switch v := value.(type) {
	case *ssa.Convert:
		return true
	case *ssa.TypeAssert:
		from, ok := v.X.Type().Underlying().(*types.Interface)
		return !ok || from.Empty() || hidden(v.X)
	case *ssa.Phi:
		return slices.ContainsFunc(v.Edges, hidden)
	case *ssa.ChangeInterface:
		return hidden(v.X)
	case *ssa.ChangeType:
		return hidden(v.X)
	case *ssa.UnOp:
		return hidden(v.X)
	case *ssa.Call:
		return returnsHidden(v, 0, hidden)
	case *ssa.Extract:
		if call, ok := v.Tuple.(*ssa.Call); ok {
			return returnsHidden(call, v.Index, hidden)
		}
		return hidden(v.Tuple)
	}
	return false
}

func returnsHidden(call *ssa.Call, result int, hidden func(ssa.Value) bool) bool {
	callee := call.Call.StaticCallee()
	if callee == nil {
		return false
	}
	return len(callee.Blocks) == 0 || slices.ContainsFunc(callee.Blocks, func(block *ssa.BasicBlock) bool {
		exit, ok := block.Instrs[len(block.Instrs)-1].(*ssa.Return)
		return ok && hidden(exit.Results[result])
	})
}
