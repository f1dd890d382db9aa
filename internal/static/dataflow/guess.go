package dataflow

import (
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// A guesser has the candidates for calls whose func value could not be traced to where it
// was made. A func value that was traced to no call must still be called somewhere, so
// those are the likeliest.
type guesser struct {
	bySignature, uncalledBySignature map[uint64][]int32
	uncalled                         map[packageArity][]int32
	interfaces                       map[string][]dwarf.Addr
	untracedCalls                    map[packageArity]int
	scratch                          []int32
}

// A packageArity groups the functions or calls of a package by their number of argument registers.
type packageArity struct {
	pkg   string
	words uint8
}

// maxGuesses bounds a list of candidates that is copied for each call.
const maxGuesses = 256

func (r *resolver) packageOf(function int32) string {
	return dwarf.ParseName(r.funcs[function].Name).Package
}

func (r *resolver) prepareGuesses() {
	r.bySignature, r.uncalledBySignature = map[uint64][]int32{}, map[uint64][]int32{}
	r.uncalled, r.interfaces = map[packageArity][]int32{}, map[string][]dwarf.Addr{}
	r.untracedCalls = map[packageArity]int{}
	for i := range r.sites {
		if s := &r.sites[i]; s.untraced {
			r.untracedCalls[packageArity{r.packageOf(s.function), s.words}]++
		}
	}
	values := map[int32]*signature{}
	for _, a := range slices.Sorted(maps.Keys(r.constants)) {
		if function, ok := r.codeOf(dwarf.Addr(a)); ok && values[function] == nil {
			values[function] = nil
			if w := r.types.words[r.at(r.constants[a]).typ]; w.kind == funcWord {
				values[function] = r.types.signature(w.descriptor)
			}
		}
	}
	for _, value := range r.bin.Pointers(r.layout.Data) {
		if function, ok := r.FuncAt(r.word(value)); ok && values[function] == nil {
			values[function] = nil
		}
	}
	// What is stored in a known field is found by the calls that read that field.
	stored := map[int32]bool{}
	for _, shared := range r.cells {
		for i := r.at(shared).in; i != 0; i = r.arcs.at(i).nextIn {
			if v := r.at(r.arcs.at(i).from); v.kind == constantNode {
				function, ok := r.codeOf(v.address())
				stored[function] = stored[function] || ok
			}
		}
	}
	for _, function := range slices.Sorted(maps.Keys(values)) {
		sig := values[function]
		if sig != nil {
			r.bySignature[sig.identity] = append(r.bySignature[sig.identity], function)
		}
		if !r.isCalled[function] && sig != nil && !stored[function] {
			r.uncalledBySignature[sig.identity] = append(r.uncalledBySignature[sig.identity], function)
		}
		if !r.isCalled[function] && !strings.HasPrefix(r.funcs[function].Name, "type:") {
			at := packageArity{r.packageOf(function), r.facts[function].words}
			if sig != nil {
				at.words = uint8(len(sig.params))
			}
			r.uncalled[at] = append(r.uncalled[at], function)
		}
	}
	asserted := slices.DeleteFunc(slices.Sorted(maps.Keys(r.dispatch.asserted)), func(a dwarf.Addr) bool { return r.dispatch.itabsOf[a] != nil })
	for _, descriptor := range append(asserted, r.dispatch.interfaces...) {
		if t, err := r.bin.Type(descriptor); err == nil {
			r.interfaces[t.Package()] = append(r.interfaces[t.Package()], descriptor)
		}
	}
}

func (r *resolver) addGuesses(functions []int32) {
	if len(r.scratch)+len(functions) <= maxGuesses {
		r.scratch = append(r.scratch, functions...)
	}
}

// guessFuncs returns func values that fit a call, and whether its type is unknown.
func (r *resolver) guessFuncs(s *site, anyTraced bool) ([]int32, bool) {
	r.scratch = r.scratch[:0]
	at := packageArity{r.packageOf(s.function), s.words}
	sig, _ := r.signatureOf(s)
	if sig != nil {
		at.words = uint8(len(sig.params))
		// Too many functions have the type func() for it to narrow anything down.
		if len(sig.params)+len(sig.results) > 0 {
			if anyTraced {
				r.addGuesses(r.uncalledBySignature[sig.identity])
			} else {
				r.addGuesses(r.bySignature[sig.identity])
			}
		}
	}
	if anyTraced || len(r.scratch) > 0 {
		return r.scratch, false
	}
	r.addGuesses(r.uncalled[at])
	// The answer is as good as a typed one if the call has several arguments, or if its
	// package has few other such calls.
	const manyWords, fewCalls = 3, 4
	return r.scratch, at.words == 0 || at.words < manyWords && r.untracedCalls[at] > fewCalls
}

// guessMethods returns the methods that fit a call through an unknown interface:
// one that the last search met, or else one that the caller's package declares.
func (r *resolver) guessMethods(s *site) ([]int32, bool) {
	r.scratch = r.scratch[:0]
	var met []dwarf.Addr
	for _, o := range r.found {
		if v := r.at(o.node); v.kind == assertedNode {
			met = append(met, v.address())
		} else if itab, ok := r.dispatch.itabs[o.address]; ok {
			met = append(met, itab.Interface)
		}
	}
	slices.Sort(met)
	guessed := len(met) == 0
	met = slices.Compact(met)
	if guessed {
		met = r.interfaces[r.packageOf(s.function)]
	}
	for _, descriptor := range met[:min(len(met), maxGuesses)] {
		key := slotKey{descriptor, s.slot()}
		if sig := r.dispatch.signature(key); sig != nil && (1+len(sig.params) == max(1, int(s.words)) || !guessed && len(sig.params) >= int(s.words)) {
			r.addGuesses(r.dispatch.implementations(key))
		}
	}
	return r.scratch, guessed
}
