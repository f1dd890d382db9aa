package dataflow

import (
	"slices"

	"github.com/probe/probe/internal/dwarf"
)

// Targets is the functions that a call can reach.
type Targets struct {
	// Traced were followed from where their value was made to the call. Possible
	// only fit its type or shape, and are given if its value could not be followed all the way.
	Traced, Possible []int32
	// Guessed is set if not even the type of the call is known.
	Guessed bool
}

const (
	// rounds is how often the targets found so far are given their arguments. Each
	// round follows a func value through one more indirect call.
	rounds = 3
	// maxLinked bounds the targets to which one call passes its arguments.
	maxLinked = 24
	// These bound the steps of one search, so that the total time is linear in the calls.
	funcBudget, itabBudget = 1500, 100
)

type resolver struct {
	search
	found    []origin
	traced   []int32
	links    map[[2]int32]bool // site and function
	isCalled []bool            // for each function, whether it was traced to any call
	guesser
}

// Resolve gives fn the targets of each Call, which are valid until it returns. It
// is called once, after every function has been scanned.
func (p *Program) Resolve(fn func(site int32, targets Targets)) {
	p.scan = funcScan{}
	r := &resolver{search: search{inference: &inference{Program: p}}, links: map[[2]int32]bool{}, isCalled: make([]bool, len(p.funcs))}
	p.connectForwardings()
	r.seed()
	r.markIndirectlyCalled()
	for range rounds {
		r.spread()
		for i := range p.sites {
			r.typeSite(&p.sites[i])
		}
		r.spread()
		for i := range p.sites {
			r.link(int32(i))
		}
	}
	r.spread()
	r.prepareGuesses()
	for i := range p.sites {
		if s := &p.sites[i]; s.viaItab {
			fn(int32(i), r.methodTargets(s))
		} else {
			fn(int32(i), r.funcTargets(s))
		}
	}
}

// markIndirectlyCalled marks the functions that can be given arguments by calls that the
// graph does not show. The mark is the live flag of a function's rootNode.
func (r *resolver) markIndirectlyCalled() {
	for _, table := range r.dispatch.tables {
		for _, e := range table {
			r.at(rootOf(e.function)).live = true
		}
	}
	for a := range r.constants {
		if function, ok := r.codeOf(dwarf.Addr(a)); ok {
			r.at(rootOf(function)).live = true
		}
	}
}

func (s *site) slot() int { return int(s.offset-dwarf.ItabMethods) / 8 }

// signatureOf returns the signature of a call, or nil, and where its parameters start.
func (r *resolver) signatureOf(s *site) (*signature, int) {
	switch w := r.types.words[r.at(s.holder).typ]; {
	case s.viaItab && w.kind == itabWord:
		// A type that contradicts the call has come by way of unsafe or generic code.
		if sig := r.dispatch.signature(slotKey{w.descriptor, s.slot()}); sig != nil && int(s.words) <= 1+len(sig.params) {
			return sig, 1
		}
	case w.kind == funcWord && s.offset == 0:
		return r.types.signature(w.descriptor), 0
	}
	return nil, 0
}

func (r *resolver) argsOf(s *site) []node { return r.args[s.args:][:s.argCount] }

func (r *resolver) typeSite(s *site) {
	if s.typed || s.results == 0 {
		return
	}
	if sig, first := r.signatureOf(s); sig != nil {
		s.typed = true
		r.assignPorts(s.results, resultNode, 0, sig.results)
		for i, arg := range r.argsOf(s)[first:] {
			if i < len(sig.params) && (r.at(arg).kind != constantNode || r.types.words[sig.params[i]].kind == funcWord) {
				r.assign(arg, sig.params[i])
			}
		}
	}
}

// link connects a call's arguments and results to those of its targets. Through
// an interface it passes only func values, as the types of the rest are known.
func (r *resolver) link(index int32) {
	s := &r.sites[index]
	if s.linked {
		return
	}
	var targets []int32
	sig, first := r.signatureOf(s)
	isFunc := func(typ typeID) bool { return r.types.words[typ].kind == funcWord }
	if !s.viaItab {
		targets = r.trace(s, funcBudget, false)
		s.untraced = len(targets) == 0
		for _, function := range targets {
			r.isCalled[function] = true
		}
	} else if sig != nil {
		s.linked = true
		if slices.ContainsFunc(sig.params, isFunc) || slices.ContainsFunc(sig.results, isFunc) {
			targets = r.dispatch.implementations(slotKey{r.types.words[r.at(s.holder).typ].descriptor, s.slot()})
		}
	}
	if s.results == 0 || len(targets) > maxLinked {
		s.linked = s.linked || len(targets) > maxLinked
		return
	}
	for _, function := range targets {
		if r.links[[2]int32{index, function}] {
			continue
		}
		r.links[[2]int32{index, function}] = true
		for i, arg := range r.argsOf(s) {
			if i >= first && i < int(r.facts[function].words) && (!s.viaItab || i-first < len(sig.params) && isFunc(sig.params[i-first])) {
				r.connect(arg, r.find(rootOf(function), paramNode, int32(i)))
			}
		}
		for n := r.at(s.results).child; n != 0; n = r.at(n).sibling {
			if !s.viaItab || isFunc(r.at(n).typ) {
				r.connect(r.find(rootOf(function), resultNode, r.at(n).offset), n)
			}
		}
	}
}

// trace searches backwards from a call for constant func values or itabs, and returns the
// functions that it would call through them.
func (r *resolver) trace(s *site, budget int, stopIfIncomplete bool) []int32 {
	r.budget, r.incomplete, r.stopIfIncomplete = budget, s.holder == 0, stopIfIncomplete
	r.found, r.traced = r.origins(r.found[:0], s.holder, 0), r.traced[:0]
	for _, o := range r.found {
		code := o.address
		if _, isItab := r.dispatch.itabs[code]; o.node != 0 || s.viaItab != isItab || isItab && s.slot() >= len(r.dispatch.itabs[code].Methods) {
			r.incomplete = true
			continue
		}
		if !r.layout.Text.Contains(code) {
			code = r.word(code + dwarf.Addr(s.offset))
		}
		if function, ok := r.dispatch.method(code); ok {
			r.traced = append(r.traced, function)
		}
	}
	slices.Sort(r.traced)
	r.traced = slices.Compact(r.traced)
	return r.traced
}

func (r *resolver) funcTargets(s *site) Targets {
	t := Targets{Traced: r.trace(s, funcBudget, false)}
	if r.incomplete && s.offset == 0 {
		t.Possible, t.Guessed = r.guessFuncs(s, len(t.Traced) > 0)
	}
	return t
}

func (r *resolver) methodTargets(s *site) Targets {
	if sig, _ := r.signatureOf(s); sig != nil {
		all := r.dispatch.implementations(slotKey{r.types.words[r.at(s.holder).typ].descriptor, s.slot()})
		if len(all) <= 1 {
			return Targets{Possible: all}
		}
		t := Targets{Traced: r.trace(s, itabBudget, len(all) <= maxLinked)}
		t.Traced = slices.DeleteFunc(t.Traced, func(f int32) bool { _, ok := slices.BinarySearch(all, f); return !ok })
		if r.incomplete || len(t.Traced) == 0 {
			t.Possible = all
		}
		return t
	}
	t := Targets{Traced: r.trace(s, itabBudget, false)}
	if r.incomplete {
		t.Possible, t.Guessed = r.guessMethods(s)
	}
	return t
}
