package dataflow

import (
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// A guesser has the candidates for calls whose value was lost on its way. A func
// value that was traced to no call must be called somewhere, so those come first.
type guesser struct {
	bySignature, strayBySignature map[uint64][]int32
	strays                        map[locality][]int32
	interfaces                    map[string][]dwarf.Addr
	lostCalls                     map[locality]int
	scratch                       []int32
}

type locality struct {
	pkg   string
	words uint8
}

// maxGuesses bounds a list of candidates that is copied for each call.
const maxGuesses = 256

func (r *resolver) packageOf(function int32) string {
	return dwarf.ParseName(r.funcs[function].Name).Package
}

func (r *resolver) prepareGuesses() {
	r.bySignature, r.strayBySignature = map[uint64][]int32{}, map[uint64][]int32{}
	r.strays, r.interfaces = map[locality][]int32{}, map[string][]dwarf.Addr{}
	r.lostCalls = map[locality]int{}
	for i := range r.sites {
		if s := &r.sites[i]; s.lost {
			r.lostCalls[locality{r.packageOf(s.function), s.words}]++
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
		if !r.claimed[function] && sig != nil && !stored[function] {
			r.strayBySignature[sig.identity] = append(r.strayBySignature[sig.identity], function)
		}
		if !r.claimed[function] && !strings.HasPrefix(r.funcs[function].Name, "type:") {
			at := locality{r.packageOf(function), r.facts[function].words}
			if sig != nil {
				at.words = uint8(len(sig.params))
			}
			r.strays[at] = append(r.strays[at], function)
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
	at := locality{r.packageOf(s.function), s.words}
	sig, _ := r.signatureOf(s)
	if sig != nil {
		at.words = uint8(len(sig.params))
		// A func() says nothing of what it is for.
		if len(sig.params)+len(sig.results) > 0 {
			if anyTraced {
				r.addGuesses(r.strayBySignature[sig.identity])
			} else {
				r.addGuesses(r.bySignature[sig.identity])
			}
		}
	}
	if anyTraced || len(r.scratch) > 0 {
		return r.scratch, false
	}
	r.addGuesses(r.strays[at])
	// Several arguments say as much as a type does. So does having few rivals.
	const manyWords, fewCalls = 3, 4
	return r.scratch, at.words == 0 || at.words < manyWords && r.lostCalls[at] > fewCalls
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
	if met = slices.Compact(met); guessed {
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
