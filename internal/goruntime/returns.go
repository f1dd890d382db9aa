package goruntime

import (
	"reflect"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// resultFacts is what is proved, without DWARF, of a function's results.
type resultFacts struct {
	atLeast, atMost int           // integer registers
	itabs           disasm.RegSet // those that hold the first word of an error, if they are results
	endsInError     bool          // there are exactly atMost, and the last two are an error
}

// anyNumber is as many integer registers as any architecture has for results.
const anyNumber = 16

var (
	unknownResults = resultFacts{atMost: anyNumber}
	justAnError    = resultFacts{atLeast: 2, atMost: 2, itabs: disasm.SetOf(0), endsInError: true} // the first is rax or x0
)

// knownResults has functions whose signatures are fixed, by the promise of
// compatibility or by their use in compiled code. Most proofs end at one of them.
var knownResults = map[string]resultFacts{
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

// A prover follows calls to answer one question. What it finds of callees depends on how
// much of its budget is left when it meets them, so that is not kept for the next question.
type prover struct {
	*Signatures
	found  map[dwarf.Addr]resultFacts
	budget int
}

func (s *Signatures) resultsOf(f *dwarf.Func) resultFacts {
	r, ok := s.proved[f.Entry]
	if !ok {
		p := prover{s, map[dwarf.Addr]resultFacts{}, maxProofBytes}
		r = p.prove(f, 0)
		s.proved[f.Entry] = r
	}
	return r
}

func (p *prover) prove(f *dwarf.Func, depth int) resultFacts {
	if r, ok := knownResults[f.Name]; ok {
		return r
	}
	if r, ok := p.found[f.Entry]; ok {
		return r
	}
	if p.checkConvention(f) != nil {
		return unknownResults
	}
	r, ok := p.fromMethodType(f)
	if !ok {
		size := int(f.End - f.Entry)
		if depth > maxProofDepth || size > p.budget {
			return unknownResults
		}
		p.budget -= size
		p.found[f.Entry] = unknownResults // for recursion
		r = p.fromCode(f, depth)
	}
	p.found[f.Entry] = r
	return r
}

func (s *Signatures) fromMethodType(f *dwarf.Func) (resultFacts, bool) {
	if s.methods == nil {
		s.methods = s.bin.MethodTypes()
	}
	t := s.methods[f.Entry]
	if t == nil {
		return resultFacts{}, false
	}
	results, err := t.Results()
	if err != nil {
		return resultFacts{}, false
	}
	var r resultFacts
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

// fromCode infers the results from the registers at the function's rets. Results take the
// registers in order, so:
//
//   - A register that holds no value at some ret comes after the last result.
//   - A register that is set and never read before a ret is a result.
//   - A result has one type, so if it is an error on one path it is on all.
func (p *prover) fromCode(f *dwarf.Func, depth int) resultFacts {
	at, ok := p.flowToReturns(f, func(callee *dwarf.Func) resultFacts { return p.prove(callee, depth+1) })
	if !ok {
		return unknownResults
	}
	r := resultFacts{itabs: at.itabs}
	for r.atMost < len(p.Integers) && !at.empty.Has(p.Integers[r.atMost]) {
		r.atMost++
	}
	for i, register := range p.Integers {
		if at.unread.Has(register) {
			r.atLeast = i + 1
		}
	}
	if r.atLeast > r.atMost {
		return unknownResults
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
