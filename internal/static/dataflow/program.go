// Package dataflow follows values through the machine code of a Go program, to find the
// strings that it uses and the functions that its indirect calls can reach.
//
// Scan runs each function once over symbolic terms, and adds what leaves the
// function to a graph of the whole program. Resolve then spreads the types that
// descriptors reveal over that graph, and searches it backwards from each call.
// The answers are likely rather than certain: stack arguments, reflection and
// unsafe code are not followed.
package dataflow

import (
	"sort"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// Program is the analysis of one binary. A function is known by its index in
// Binary.Funcs.
type Program struct {
	graph
	bin    *dwarf.Binary
	arch   *disasm.Arch
	layout dwarf.Layout
	funcs  []dwarf.Func
	facts  []funcFacts
	pages  []int32 // for each page of code, the first function that starts in or after it

	types       *typeTable
	dispatch    *dispatchTable
	sites       []site
	forwardings list[forwarding]
	args        []node                // of all sites
	messages    map[dwarf.Addr]string // of error variables that init functions set
	scan        funcScan
}

// funcFacts is what callers need to know of a function.
type funcFacts struct {
	effect effect
	words  uint8 // how many registers its parameters take, at most
	// polymorphic is set if its parameters and results have no one type, as they
	// are unsafe pointers or of a generic's shape.
	polymorphic bool
	inRuntime   bool
}

// An effect is what a call does, where that is more than to pass values.
type effect uint8

const (
	passesValues effect = iota
	keepsRegisters
	neverReturns
	allocates       // returns a pointer to the type in its first argument
	allocatesSized  // likewise, with the type in its second
	allocatesSlice  // returns an array of the type in its first argument
	growsSlice      // likewise, with the type in its fifth, or before Go 1.20 its first
	findsInMap      // returns a pointer to an element of the map type in its first argument
	convertsTo      // returns an itab of the interface in its first argument
	assertsTo       // likewise, given an abi.TypeAssert
	switchesOn      // returns a case and an itab, given an abi.InterfaceSwitch
	comparesMemory  // takes two pointers and a length
	sends           // takes a channel and a pointer to an element
	receives        // likewise
	switchesStack   // calls a func value
	startsGoroutine // takes a func value
	defers          // takes a func value
	defersOnStack   // takes a runtime._defer
)

// runtimeEffects is by the start of a name in package runtime. The first match holds.
var runtimeEffects = []struct {
	prefix string
	effect effect
}{
	{"gcWriteBarrier", keepsRegisters}, {"duff", keepsRegisters}, {"wbMove", keepsRegisters}, {"wbZero", keepsRegisters},
	{"morestack", neverReturns}, {"gopanic", neverReturns}, {"goPanic", neverReturns}, {"throw", neverReturns},
	{"panicCheck", passesValues}, {"panic", neverReturns},
	{"newobject", allocates}, {"mallocgc", allocatesSized}, {"makeslice", allocatesSlice}, {"growslice", growsSlice},
	{"mapaccess", findsInMap}, {"mapassign", findsInMap},
	{"assertE2I", convertsTo}, {"assertI2I", convertsTo}, {"convI2I", convertsTo},
	{"typeAssert", assertsTo}, {"interfaceSwitch", switchesOn}, {"memequal", comparesMemory},
	{"chansend1", sends}, {"selectnbsend", sends}, {"chanrecv1", receives}, {"chanrecv2", receives}, {"systemstack", switchesStack},
	{"newproc1", passesValues}, {"newproc.", passesValues}, {"newproc", startsGoroutine},
	{"deferprocStack", defersOnStack}, {"deferproc", defers},
}

// pageSize is how many bytes of code each element of Program.pages stands for.
const pageSize = 512

// New starts the analysis of a Go program.
func New(bin *dwarf.Binary) *Program {
	p := &Program{bin: bin, arch: disasm.ArchOf(bin.Arch), layout: bin.Layout(), funcs: bin.Funcs(), messages: map[dwarf.Addr]string{}}
	p.graph = newGraph(len(p.funcs))
	p.types = newTypeTable(bin)
	p.dispatch = newDispatchTable(p)
	p.scan.Program = p
	p.facts = make([]funcFacts, len(p.funcs))
	for i := range p.funcs {
		f := &p.funcs[i]
		p.facts[i] = p.factsOf(f)
		for p.layout.Text.Contains(f.Entry) && p.layout.Text.Start+dwarf.Addr(len(p.pages))*pageSize <= f.Entry {
			p.pages = append(p.pages, int32(i))
		}
	}
	return p
}

func (p *Program) factsOf(f *dwarf.Func) funcFacts {
	facts := funcFacts{words: argumentRegisters, polymorphic: strings.Contains(f.Name, "[")}
	if frame, ok := p.bin.ArgFrame(f); ok && frame.Complete {
		if facts.polymorphic {
			frame.Parts++ // the dictionary
		}
		facts.words = uint8(min(frame.Parts, argumentRegisters))
	}
	if name, ok := strings.CutPrefix(f.Name, "runtime."); ok {
		facts.polymorphic, facts.inRuntime = true, true
		for _, e := range runtimeEffects {
			if strings.HasPrefix(name, e.prefix) {
				facts.effect = e.effect
				break
			}
		}
	}
	for _, prefix := range []string{"internal/runtime/", "sync/atomic.", "reflect.", "internal/abi."} {
		facts.polymorphic = facts.polymorphic || strings.HasPrefix(f.Name, prefix)
	}
	return facts
}

// FuncAt returns the function that starts at an address.
func (p *Program) FuncAt(entry dwarf.Addr) (int32, bool) {
	var i int
	if page := (entry - p.layout.Text.Start) / pageSize; page < dwarf.Addr(len(p.pages)) {
		for i = int(p.pages[page]); i < len(p.funcs) && p.funcs[i].Entry < entry; {
			i++
		}
	} else if n := len(p.funcs); n > 0 && entry <= p.funcs[n-1].Entry {
		i = sort.Search(n, func(i int) bool { return p.funcs[i].Entry >= entry })
	}
	return int32(i), i < len(p.funcs) && p.funcs[i].Entry == entry
}

// word returns the word that the file has at an address, or 0.
func (p *Program) word(a dwarf.Addr) dwarf.Addr {
	value, _ := p.bin.Pointer(a)
	return value
}

// isVariable reports whether a is in a package-level variable that can hold pointers.
func (p *Program) isVariable(a dwarf.Addr) bool {
	return p.layout.Data.Contains(a) || p.layout.BSS.Contains(a)
}
