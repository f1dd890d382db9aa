package dataflow

import (
	"reflect"

	"github.com/probe/probe/internal/dwarf"
)

// A slot is a word of the frame. The compiler reuses a slot only for values of one
// type, so the last store can stand for those on all paths.
type slot struct {
	value  term
	block  int32 // in which it was stored
	object node  // of its address
	read   bool
}

// maxFrame bounds the part of a frame that is followed, in bytes.
const maxFrame = 1 << 16

func (r *funcScan) slot(offset int64) *slot {
	if offset < 0 || offset >= maxFrame || offset%8 != 0 {
		return nil
	}
	if missing := int(offset/8) + 1 - len(r.slots); missing > 0 {
		r.slots = append(r.slots, make([]slot, missing)...)
	}
	return &r.slots[offset/8]
}

func (r *funcScan) peek(offset int64) term {
	if offset < 0 || offset%8 != 0 || offset/8 >= int64(len(r.slots)) {
		return 0
	}
	return r.slots[offset/8].value
}

func (r *funcScan) load(at place) term {
	at = r.simplify(at)
	var t term
	switch base := r.terms[at.base]; {
	case base.kind <= numberTerm, at.offset%8 != 0:
		return 0
	case base.kind == stackTerm && !at.indexed:
		if s := r.slot(base.n + at.offset); s != nil {
			t, s.read = s.value, true
		}
	case base.kind == addressTerm && !at.indexed:
		t = r.loadStatic(dwarf.Addr(base.n + at.offset))
	default:
		t = r.term(termInfo{kind: loadTerm, a: at.base, n: at.offset, indexed: at.indexed})
	}
	if r.asserted != 0 && r.follows(r.asserted, t) {
		return r.cast(t, r.assertedType)
	}
	return t
}

func (r *funcScan) loadStatic(a dwarf.Addr) term {
	if r.isVariable(a) {
		r.found.Reads = append(r.found.Reads, Read{r.body.Insts[r.index].Addr, a})
		return r.term(termInfo{kind: globalTerm, n: int64(a)})
	}
	if r.layout.NoPtrData.Contains(a) {
		return 0
	}
	switch value := r.word(a); {
	case value == 0:
		return 0
	case r.bin.Bytes(value, 1) == nil || value < r.layout.Text.Start:
		return r.number(int64(value))
	default:
		return r.constant(value)
	}
}

// A stored is a recent store, kept to find the two words of a string or an interface.
type stored struct {
	at    place
	value term
}

func (r *funcScan) store(at place, value term) {
	at = r.simplify(at)
	base := r.terms[at.base]
	if base.kind == stackTerm || base.kind == addressTerm {
		r.pairStores(stored{place{base: term(-int32(base.kind)), offset: base.n + at.offset}, value})
	} else {
		r.pairStores(stored{at, value})
	}
	switch {
	case base.kind == stackTerm:
		s := r.slot(base.n + at.offset)
		if s == nil {
			return
		}
		// A store that nothing has read is from another branch of the same assignment.
		if !s.read && s.block != r.block && r.terms[s.value].kind > numberTerm && r.terms[value].kind > numberTerm {
			value = r.either(s.value, value)
		}
		s.value, s.block, s.read = value, r.block, false
		if object := s.object; object != 0 && r.isFunc(value) {
			r.connect(r.nodeOf(value), r.child(object, fieldNode, 0))
		}
	case base.kind <= numberTerm, r.terms[value].kind <= numberTerm:
	case base.kind == addressTerm && !at.indexed:
		a := dwarf.Addr(base.n + at.offset)
		r.noteErrorVariable(a, value)
		if r.isVariable(a) {
			r.connect(r.nodeOf(value), r.markLive(r.addressed(globalNode, a)))
		}
	case base.kind == objectTerm && base.b != 0:
		r.connect(r.nodeOf(value), r.captured(int32(base.b)-1, at.offset))
	default:
		if code := r.address(value); base.kind == objectTerm && at.offset == 0 {
			if function, ok := r.FuncAt(code); ok {
				closure := &r.terms[at.base]
				closure.b, closure.node = term(function+1), r.addressed(constantNode, code)
				return
			}
		}
		if n := r.nodeOf(value); n != 0 {
			r.connect(n, r.markLive(r.field(at)))
		}
	}
}

func (r *funcScan) pairStores(s stored) {
	for i := range r.stores {
		switch old := &r.stores[i]; {
		case old.at.base != s.at.base || old.value == 0:
		case old.at.offset == s.at.offset:
			old.value = 0
		case old.at.offset+8 == s.at.offset:
			r.notePair(old.value, s.value)
		case old.at.offset == s.at.offset+8:
			r.notePair(s.value, old.value)
		}
	}
	r.stores[r.storeCount%len(r.stores)] = s
	r.storeCount++
}

// notePair looks at two words that lie side by side, and records them if they are a string. It
// reports whether they are an interface of a known type. Its data word must then not be
// followed, since it would spread that type to the data words of other interfaces.
func (r *funcScan) notePair(first, second term) (isInterface bool) {
	if first == r.asserted && first != 0 {
		return true
	}
	if kind := r.terms[first].kind; kind != addressTerm && kind != eitherTerm {
		return false
	}
	budget := maxAlternatives
	return r.pairAlternatives(first, second, &budget)
}

// maxAlternatives bounds the values that are considered for one pair of words.
const maxAlternatives = 256

func (r *funcScan) pairAlternatives(first, second term, budget *int) bool {
	x, y := r.terms[first], r.terms[second]
	*budget--
	if *budget < 0 {
		return false
	}
	switch {
	case x.loops:
		if y.loops {
			second = y.a
		}
		return r.pairAlternatives(x.a, second, budget)
	case x.kind == eitherTerm && y.kind == eitherTerm:
		a := r.pairAlternatives(x.a, y.a, budget)
		return r.pairAlternatives(x.b, y.b, budget) || a
	case x.kind == eitherTerm:
		a := r.pairAlternatives(x.a, second, budget)
		return r.pairAlternatives(x.b, second, budget) || a
	case x.kind != addressTerm:
		return false
	case y.kind == numberTerm:
		r.noteString(first, y.n)
		return false
	}
	concrete := dwarf.Addr(x.n)
	itab, isItab := r.dispatch.itabs[concrete]
	if isItab {
		concrete = itab.Type
	}
	switch kind := r.bin.KindAt(concrete); {
	case kind == reflect.Invalid:
		return false
	case kind == reflect.String && y.kind == addressTerm:
		r.noteHeader(dwarf.Addr(y.n), int(y.b))
	case kind == reflect.Func:
		// The func value is the receiver of its type's methods, as in http.HandlerFunc.
		for _, code := range itab.Methods {
			if method, ok := r.FuncAt(code); ok {
				r.connect(r.nodeOf(second), r.signatureNode(method, paramNode, 0))
			}
		}
	}
	return true
}

// cast returns the data word of an interface that is known to have an itab or a type.
func (r *funcScan) cast(data term, descriptor term) term {
	concrete := r.address(descriptor)
	if itab, ok := r.dispatch.itabs[concrete]; ok {
		concrete = itab.Type
	}
	return r.term(termInfo{kind: castTerm, a: data, n: int64(concrete)})
}

// assume records in a state that an interface's first word equals a constant. If the two
// terms are the same, it records that the word is nil. That word is then forgotten, because
// the compiler reuses it as a nil of any other type.
func (r *funcScan) assume(s *state, first, constant term) {
	if first == constant {
		for i, t := range s.registers[:r.arch.Registers] {
			if t == first {
				s.registers[i] = r.number(0)
			}
		}
		return
	}
	if r.address(first) != 0 {
		first, constant = constant, first
	}
	a := r.address(constant)
	if _, ok := r.dispatch.itabs[a]; !ok && r.bin.KindAt(a) == reflect.Invalid {
		return
	}
	s.asserted, s.assertedType = first, constant
	for i, t := range s.registers[:r.arch.Registers] {
		if r.terms[t].kind == castTerm {
			t = r.terms[t].a
		}
		if r.follows(first, t) {
			s.registers[i] = r.cast(t, constant)
		}
	}
}
