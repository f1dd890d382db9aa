package source

import (
	"math"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// addCalls merges the calls of the listing with the binary's edges. If the source
// matches the binary, it also removes the guesses that the source rules out.
func (m *merger) addCalls(matches bool) {
	var added []static.Edge
	possible := m.possibleCallees()
	for _, call := range m.source.Calls {
		if m.stale[call.Caller] {
			continue
		}
		for _, caller := range m.compiledTo[call.Caller] {
			added = m.addCall(added, caller, possible[call.Callees], call)
		}
	}
	if matches {
		m.dropGuesses()
	}
	m.Edges = static.MergeEdges(append(m.Edges, added...))
}

func isIndirect(kind static.EdgeKind) bool {
	return kind == static.Interface || kind == static.FuncValue
}

// isGuess reports whether an edge is one of the possible targets of a call.
func isGuess(e static.Edge) bool { return isIndirect(e.Kind) || e.Targets > 1 }

// dropGuesses removes the indirect edges that only the binary suggests, where the
// source has followed all of the caller's values and knows the callee. The only
// implementation of an interface stays, as a gRPC stub's does.
func (m *merger) dropGuesses() {
	followed, incomplete := make([]bool, len(m.source.Funcs)), make([]bool, len(m.source.Funcs))
	for _, call := range m.source.Calls {
		followed[call.Caller] = followed[call.Caller] || call.Followed
		incomplete[call.Caller] = incomplete[call.Caller] || call.Indirect && !call.Followed
	}
	// A caller is settled if all its indirect calls were followed, and a callee is known
	// if the analysis would have found it as a target.
	settled, known := make([]bool, len(m.Functions)), make([]bool, len(m.Functions))
	for i, f := range m.source.Funcs {
		for _, id := range m.compiledTo[i] {
			// Package reflect makes calls that its source does not show.
			settled[id] = followed[i] && !incomplete[i] && !m.stale[i] && !f.Partial && f.Package != "reflect"
			known[id] = f.File != "" && !m.stale[i] && !f.Partial
		}
	}
	// The runtime's functions are not listed, but the values that it hands out
	// come from functions without a body, so calls of them count as not followed.
	for i, f := range m.Functions {
		known[i] = known[i] || isRuntime(f.Package)
	}
	m.Edges = slices.DeleteFunc(m.Edges, func(e static.Edge) bool {
		return isGuess(e) && e.Origin == static.FromBinary && (e.Kind != static.Interface || e.Targets != 1) && settled[e.Caller] && known[e.Callee]
	})
}

// possibleCallees returns, for each of source.Targets, those that are in the
// binary. Each comes as the list of the functions that it became.
func (m *merger) possibleCallees() [][][]int32 {
	hasBody := map[string]bool{}
	for _, f := range m.Functions {
		if f.Offset != 0 && strings.Contains(f.Name, ").") {
			hasBody[dwarf.WithoutBrackets(f.Name)] = true
		}
	}
	possible := make([][][]int32, len(m.source.Targets))
	for i, set := range m.source.Targets {
		for _, t := range set {
			ids := m.compiledTo[t.Func]
			// The method of a type that is one pointer, such as a func or a map, goes
			// into an itab as it is. Any other is reached through the pointer method.
			direct := len(ids) > 0 && m.Functions[ids[0]].Offset != 0 && toValueReceiver.Replace(t.Via) == m.source.Funcs[t.Func].Name
			if len(ids) > 0 && (t.Via == "" || hasBody[t.Via] || direct) {
				possible[i] = append(possible[i], ids)
			}
		}
	}
	return possible
}

var toValueReceiver = strings.NewReplacer("(*", "", ")", "")

// addCall confirms the edges of the binary that a call explains, and appends new
// ones to added where there are none.
func (m *merger) addCall(added []static.Edge, caller int32, callees [][]int32, call sourceCall) []static.Edge {
	built := m.EdgesFrom(caller)
	targets := uint16(0)
	if call.Indirect {
		targets = uint16(min(len(callees), math.MaxUint16))
	}
	for _, versions := range callees {
		// The compiler fixes the callee of some calls that are indirect in the source.
		fixed := func(e *static.Edge) bool {
			return !isGuess(*e) && (e.Kind == call.Kind || e.Kind == static.Inline && call.Kind == static.Direct || isIndirect(call.Kind) && e.Kind != static.Go && targets == 1)
		}
		// Where the binary shows which instantiation is called, the others are not.
		confirmed, first := false, len(added)
		for _, callee := range versions {
			guessed := false
			i, _ := slices.BinarySearchFunc(built, static.Edge{Caller: caller, Callee: callee}, static.CompareEdges)
			for ; i < len(built) && built[i].Callee == callee; i++ {
				switch e := &built[i]; {
				case fixed(e):
					e.Origin, confirmed = e.Origin|static.FromSource, true
				case e.Kind == call.Kind, e.Kind == static.Defer && isGuess(*e) && isIndirect(call.Kind):
					if e.Targets == 0 || targets < e.Targets || call.Followed && e.Origin == static.FromBinary {
						e.Targets = targets
					}
					if e.Origin&static.FromSource == 0 || call.Line < e.Line {
						e.Line = call.Line
					}
					e.Origin, guessed = e.Origin|static.FromSource, true
				}
			}
			if !guessed {
				added = append(added, static.Edge{Caller: caller, Callee: callee, Kind: call.Kind, Origin: static.FromSource, Line: call.Line, Targets: targets})
			}
		}
		if confirmed {
			added = added[:first]
		}
	}
	return added
}
