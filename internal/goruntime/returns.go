package goruntime

import (
	"reflect"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// returns is what is proved, without DWARF, of a function's results.
type returns struct {
	atLeast, atMost int           // integer registers
	itabs           disasm.RegSet // those that hold the first word of an error, if they are results
	endsInError     bool          // there are exactly atMost, and the last two are an error
}

// anyNumber is as many integer registers as any architecture has for results.
const anyNumber = 16

var (
	unknownReturns = returns{atMost: anyNumber}
	justAnError    = returns{atLeast: 2, atMost: 2, itabs: disasm.SetOf(0), endsInError: true} // the first is rax or x0
)

// knownReturns has functions whose signatures are fixed, by the promise of
// compatibility or by their use in compiled code. Most proofs end at one of them.
var knownReturns = map[string]returns{
	"errors.New": justAnError, "errors.Join": justAnError, "fmt.Errorf": justAnError,

	"runtime.deferreturn": {}, "runtime.memmove": {}, "runtime.typedmemmove": {},
	"runtime.memclrNoHeapPointers": {}, "runtime.wbMove": {}, "runtime.wbZero": {},
	"sync.(*Mutex).Unlock": {}, "sync.(*RWMutex).Unlock": {}, "sync.(*RWMutex).RUnlock": {},
	"sync.(*Pool).Put": {}, "time.Sleep": {},

	"runtime.newobject": {atMost: 1}, "runtime.mallocgc": {atMost: 1}, "runtime.makeslice": {atMost: 1},
	"runtime.convT": {atMost: 1}, "runtime.convTnoptr": {atMost: 1}, "runtime.convTstring": {atMost: 1},
	"runtime.convTslice": {atMost: 1}, "runtime.convT32": {atMost: 1}, "runtime.convT64": {atMost: 1},
	"runtime.memequal": {atMost: 1}, "runtime.ifaceeq": {atMost: 1}, "errors.Is": {atMost: 1}, "errors.As": {atMost: 1},

	"runtime.concatstring2": {atMost: 2}, "runtime.concatstring3": {atMost: 2},
	"runtime.slicebytetostring": {atMost: 2}, "fmt.Sprintf": {atMost: 2},
}

// The bounds of the work for one question.
const (
	maxProofDepth = 4
	maxProofBytes = 256 << 10 // of machine code
)

// prover follows calls to answer one question. What it finds depends on where
// its bounds fall, so that is not kept for the next.
type prover struct {
	*Signatures
	found  map[dwarf.Addr]returns
	budget int
}

func (s *Signatures) returnsOf(f *dwarf.Func) returns {
	r, ok := s.returns[f.Entry]
	if !ok {
		p := prover{s, map[dwarf.Addr]returns{}, maxProofBytes}
		r = p.prove(f, 0)
		s.returns[f.Entry] = r
	}
	return r
}

func (p *prover) prove(f *dwarf.Func, depth int) returns {
	if r, ok := knownReturns[f.Name]; ok {
		return r
	}
	if r, ok := p.found[f.Entry]; ok {
		return r
	}
	if p.checkConvention(f) != nil {
		return unknownReturns
	}
	r, ok := p.fromMethodType(f)
	if !ok {
		size := int(f.End - f.Entry)
		if depth > maxProofDepth || size > p.budget {
			return unknownReturns
		}
		p.budget -= size
		p.found[f.Entry] = unknownReturns // for recursion
		r = p.fromCode(f, depth)
	}
	p.found[f.Entry] = r
	return r
}

func (s *Signatures) fromMethodType(f *dwarf.Func) (returns, bool) {
	if s.methods == nil {
		s.methods = s.bin.MethodTypes()
	}
	t := s.methods[f.Entry]
	if t == nil {
		return returns{}, false
	}
	results, err := t.Results()
	if err != nil {
		return returns{}, false
	}
	var r returns
	places, _ := s.assign(results, 0)
	for _, p := range places {
		r.endsInError = !p.onStack && p.Type.IsError()
		if r.endsInError {
			r.itabs |= disasm.SetOf(s.Integers[p.register])
		}
	}
	r.atLeast, r.atMost = registersTaken(places), registersTaken(places)
	return r, true
}

// fromCode rests on three facts. Results take the registers in order. So a
// register that holds no value at some ret is past the last result, and one that
// is set for no other reader than a ret is not. And a result has one type, so if
// it is an error on one path it is on all.
func (p *prover) fromCode(f *dwarf.Func, depth int) returns {
	at, ok := p.flowToReturns(f, func(callee *dwarf.Func) returns { return p.prove(callee, depth+1) })
	if !ok {
		return unknownReturns
	}
	r := returns{itabs: at.itabs}
	for r.atMost < len(p.Integers) && !at.empty.Has(p.Integers[r.atMost]) {
		r.atMost++
	}
	for i, register := range p.Integers {
		if at.unread.Has(register) {
			r.atLeast = i + 1
		}
	}
	if r.atLeast > r.atMost {
		return unknownReturns
	}
	r.endsInError = r.atMost >= 2 && r.atLeast > r.atMost-2 && r.itabs.Has(p.Integers[r.atMost-2])
	return r
}

// parameterRegisters bounds the integer registers that hold a value at f's entry.
func (s *Signatures) parameterRegisters(f *dwarf.Func) int {
	frame, ok := s.bin.ArgFrame(f)
	if !ok || !frame.Complete || strings.Contains(f.Name, "[") {
		return len(s.Integers)
	}
	return min(frame.Parts, len(s.Integers))
}

// isErrorItab reports whether the file has an itab of the interface error at a.
func isErrorItab(bin *dwarf.Binary, a dwarf.Addr) bool {
	if a%8 != 0 || !bin.Layout().Types.Contains(a) {
		return false
	}
	descriptor, _ := bin.Pointer(a)
	t, err := bin.Type(descriptor)
	if err != nil || t.Kind != reflect.Interface || t.Name != "error" {
		return false
	}
	// Other tables point at that descriptor too, but only an itab goes on to a
	// concrete type and a method.
	concrete, _ := bin.Pointer(a + dwarf.ItabType)
	method, _ := bin.Pointer(a + dwarf.ItabMethods)
	_, err = bin.Type(concrete)
	return err == nil && bin.Layout().Text.Contains(method)
}
