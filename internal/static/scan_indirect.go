package static

import (
	"math"
	"slices"

	"github.com/probe/probe/internal/static/dataflow"
)

// A call with more candidates than these keeps only the likeliest. Its edges still
// say how many there were.
const (
	maxTracedTargets  = 200 // whose values were followed to the call
	maxTypedTargets   = 80  // that have the call's type
	maxGuessedTargets = 8   // that only share its package and its number of arguments
	// maxCandidates is where ranking them stops being worth its time.
	maxCandidates = 600
)

// addSites records the caller, kind and line of a body's indirect calls.
func (s *scanner) addSites(outer int32, calls []dataflow.Call) {
	kinds := [...]EdgeKind{dataflow.ThroughFunc: FuncValue, dataflow.ThroughInterface: Interface, dataflow.GoStatement: Go, dataflow.DeferStatement: Defer}
	s.sites = append(s.sites, make([]Edge, len(calls))...)
	for _, call := range calls {
		inlined, line := s.locator.At(call.PC)
		site := Edge{Caller: s.owner(inlined, outer), Kind: kinds[call.Kind], Origin: FromBinary, Line: int32(line)}
		if site.Kind == FuncValue && s.deferBits >= 0 && s.runsOpenCodedDefer(call.PC, line) {
			site.Kind = Defer
		}
		s.sites[call.Site] = site
	}
}

// A targetPicker turns the candidates of indirect calls into edges.
type targetPicker struct {
	*scanner
	wrapped  []int32 // for each wrapper with a fixed callee, 1 + that callee
	pickedBy []int32 // for each function, 1 + the last site that had it
	picked   []int32
}

// addIndirect adds the edges of the calls that addSites recorded.
func (s *scanner) addIndirect() {
	p := targetPicker{scanner: s, wrapped: make([]int32, len(s.functions)), pickedBy: make([]int32, len(s.functions))}
	for _, e := range s.edges {
		// A wrapper can also call the runtime, to copy its arguments.
		if s.functions[e.Caller].Flags&Wrapper != 0 && (p.wrapped[e.Caller] == 0 || s.functions[e.Callee].Package != "runtime") {
			p.wrapped[e.Caller] = e.Callee + 1
		}
	}
	// A function's sites are adjacent, and often repeat one another.
	first, caller := len(s.edges), int32(0)
	s.flow.Resolve(func(site int32, targets dataflow.Targets) {
		if s.sites[site].Caller != caller {
			s.edges = s.edges[:first+len(MergeEdges(s.edges[first:]))]
			first, caller = len(s.edges), s.sites[site].Caller
		}
		p.pick(site, targets)
	})
}

// collect appends to picked the bodies behind some candidates, each once.
func (p *targetPicker) collect(site int32, candidates []int32) {
	const maxWrappers = 4 // in a row
	for _, candidate := range candidates {
		id := p.ids[candidate]
		for i := 0; i < maxWrappers && p.wrapped[id] != 0; i++ {
			id = p.wrapped[id] - 1
		}
		if p.pickedBy[id] != site+1 && p.roles[id] == ordinary {
			p.pickedBy[id], p.picked = site+1, append(p.picked, id)
		}
	}
}

func (p *targetPicker) pick(site int32, targets dataflow.Targets) {
	edge := p.sites[site]
	p.picked = p.picked[:0]
	p.collect(site, targets.Traced)
	traced, total := len(p.picked), len(targets.Possible)
	if total <= maxCandidates {
		p.collect(site, targets.Possible)
		total = 0
	}
	for _, id := range p.picked {
		if p.functions[id].Flags&Wrapper == 0 {
			total++
		}
	}
	limit := maxTypedTargets
	if targets.Guessed {
		limit = maxGuessedTargets
	}
	// A wrapper that is still here has no fixed callee. It calls through an interface, most
	// often this same one, and would add all of its implementations again.
	const fewTargets = 4
	keep := func(drop func(Function) bool) {
		rest := slices.DeleteFunc(p.picked[traced:], func(id int32) bool { return drop(p.functions[id]) })
		p.picked = p.picked[:traced+len(rest)]
	}
	if total > fewTargets {
		keep(func(f Function) bool { return f.Flags&Wrapper != 0 })
	}
	if len(p.picked)-traced > limit {
		keep(func(f Function) bool { return f.Package != p.functions[edge.Caller].Package })
	}
	if len(p.picked)-traced > limit {
		p.picked = p.picked[:traced]
	}
	if traced > maxTracedTargets {
		return
	}
	edge.Targets = uint16(min(max(total, 1), math.MaxUint16))
	for _, edge.Callee = range p.picked {
		p.edges = append(p.edges, edge)
	}
}
