package dataflow

import (
	"reflect"

	"github.com/probe/probe/internal/dwarf"
)

// A site is an indirect call. The address of its callee is stored at an offset from its
// holder, which is a func value, an itab or a generic's dictionary.
type site struct {
	function int32
	holder   node
	offset   int32
	results  node  // a rootNode
	args     int32 // the first of argCount in Program.args
	argCount uint8
	words    uint8 // how many registers are surely arguments
	viaItab  bool
	typed    bool // its arguments and results have been given their types
	untraced bool // no func value was traced to it
	linked   bool // its arguments and results have been connected to its targets
}

// How many integer registers of Go's ABI are followed.
const (
	argumentRegisters = 9 // all that amd64 has
	resultRegisters   = 5 // enough for a slice and an error
)

// argument returns what is in the i'th integer register of the ABI.
func (r *funcScan) argument(i int) term { return r.registers[r.arch.Go.Integers[i]] }

func (r *funcScan) setArgument(i int, t term) { r.registers[r.arch.Go.Integers[i]] = t }

func (r *funcScan) isUnread(i int) bool { return r.unread.Has(r.arch.Go.Integers[i]) }

func (r *funcScan) closure() term { return r.registers[r.arch.Go.Closure] }

// forEachArgument gives fn the node of each of the first count registers of the ABI. It notes the
// strings among them, and skips the data word of an interface whose type is known.
func (r *funcScan) forEachArgument(count int, fn func(position int, n node)) {
	isData := false
	for i := range count {
		t := r.argument(i)
		if r.terms[t].kind > numberTerm && !isData {
			if n := r.nodeOf(t); n != 0 {
				fn(i, n)
			}
		}
		isData = i+1 < count && r.notePair(t, r.argument(i+1))
	}
}

// A forwarding says that a function returns with some registers as a callee left them.
// Most are no results at all, so they get nodes only if a caller reads them.
type forwarding struct {
	function  int32
	callee    node // a root
	positions uint8
}

// noteReturn records what the function returns.
func (r *funcScan) noteReturn() {
	left := forwarding{function: r.function}
	for i := 1; i < resultRegisters; i++ {
		switch t := r.terms[r.argument(i)]; {
		case t.n != int64(i), r.isUnread(i):
		case t.kind == resultTerm:
			left.callee, left.positions = node(t.b), left.positions|1<<i
			r.setArgument(i, 0)
		case t.kind == paramTerm:
			r.setArgument(i, 0)
		}
	}
	if left.callee != 0 {
		r.forwardings.add(left)
	}
	r.forEachArgument(resultRegisters, func(i int, n node) { r.connect(n, r.signatureNode(r.function, resultNode, i)) })
	r.pairRegisters(resultRegisters-1, max(resultRegisters, r.knownArguments()))
}

// connectForwardings passes on the results that callers read, through a few functions in a row.
func (p *Program) connectForwardings() {
	const maxChain = 4
	for range maxChain {
		for i := range p.forwardings.len {
			t := p.forwardings.at(i)
			for n := p.at(rootOf(t.function)).child; n != 0 && t.positions != 0; n = p.at(n).sibling {
				if v := p.at(n); v.kind == resultNode && v.live && t.positions&(1<<v.offset) != 0 {
					t.positions &^= 1 << v.offset
					p.connect(p.result(t.callee, int(v.offset)), n)
				}
			}
		}
	}
}

// pairRegisters finds the strings in some registers of the ABI.
func (r *funcScan) pairRegisters(from, to int) {
	for i := from; i+1 < to; i++ {
		r.notePair(r.argument(i), r.argument(i+1))
	}
}

// pairLateArguments finds the strings in the registers beyond those that are followed.
func (r *funcScan) pairLateArguments() {
	for i := argumentRegisters; i < len(r.arch.Go.Integers); i++ {
		if r.isUnread(i) {
			r.notePair(r.argument(i-1), r.argument(i))
		}
	}
}

// knownArguments returns how many registers are certainly arguments: all up to the last that
// has been set and not read.
func (r *funcScan) knownArguments() int {
	n := argumentRegisters
	for n > 0 && !r.isUnread(n-1) {
		n--
	}
	return n
}

// returnFrom sets the registers as a call leaves them.
func (r *funcScan) returnFrom(root node) {
	sp := r.registers[r.arch.SP]
	r.registers, r.unread = [32]term{}, 0
	r.registers[r.arch.SP] = sp
	r.stores = [4]stored{}
	if root != 0 {
		for i := range resultRegisters {
			r.setArgument(i, r.term(termInfo{kind: resultTerm, b: term(root), n: int64(i)}))
		}
	}
}

// callDirect reports whether the call returns.
func (r *funcScan) callDirect(target dwarf.Addr) bool {
	callee, ok := r.FuncAt(target)
	if !ok { // the middle of duffcopy or duffzero
		return true
	}
	facts := r.facts[callee]
	switch facts.effect {
	case passesValues:
		// Values are not followed into the runtime or assembly, whose parameters have no one type.
		if facts.inRuntime && !r.inRuntime || r.funcs[callee].Flags&dwarf.FuncAssembly != 0 {
			r.pairRegisters(0, int(facts.words))
			r.returnFrom(0)
			break
		}
		r.forEachArgument(int(facts.words), func(i int, n node) { r.connect(n, r.signatureNode(callee, paramNode, i)) })
		// The compiler calls a closure directly if it knows which it is.
		if r.unread.Has(r.arch.Go.Closure) && r.terms[r.closure()].kind == stackTerm {
			r.nodeOf(r.closure())
		}
		r.returnFrom(rootOf(callee))
	case keepsRegisters:
		if facts.words == 0 || r.funcs[callee].Flags&dwarf.FuncAssembly != 0 {
			r.registers[r.arch.Go.BarrierBuffer] = 0
		}
	case neverReturns:
		r.pairRegisters(0, min(2, int(facts.words)))
		return false
	default:
		r.pairRegisters(1, int(facts.words))
		r.callRuntime(facts.effect)
	}
	return true
}

// callRuntime runs a function whose arguments tell the type of its result.
func (r *funcScan) callRuntime(e effect) {
	const (
		assertInterface, switchCount, switchCases = 8, 8, 16 // in internal/abi/switch.go
		maxCases                                  = 32
		deferFunc                                 = 24 // in runtime._defer
	)
	// On arm64 the descriptor stays in a register through the loop over the cache
	// of an assertion.
	descriptor := r.argument(0)
	for r.terms[descriptor].loops {
		descriptor = r.terms[descriptor].a
	}
	first := r.address(descriptor)
	object := func(typ typeID) term { return r.known(r.add(vertex{kind: objectNode, typ: typ})) }
	var result, second term
	switch e {
	case allocates:
		result = object(r.types.pointerTo(first))
	case allocatesSized:
		result = object(r.types.pointerTo(r.address(r.argument(1))))
	case allocatesSlice:
		result = object(r.types.sliceOf(first))
	case growsSlice:
		if r.bin.KindAt(first) == reflect.Invalid {
			first = r.address(r.argument(4))
		}
		result = object(r.types.sliceOf(first))
	case findsInMap:
		result = object(r.types.pointerTo(r.types.describe(first).elem))
	case convertsTo:
		result = r.assertedItab(first, true)
	case assertsTo:
		result = r.assertedItab(r.word(first+assertInterface), true)
	case switchesOn:
		count := min(r.word(first+switchCount), maxCases)
		for i := range count {
			second = r.either(second, r.assertedItab(r.word(first+switchCases+8*i), count == 1))
		}
	case comparesMemory:
		r.notePair(r.argument(0), r.argument(2))
	case sends: // a channel is taken for a pointer to its element
		r.store(place{base: r.argument(0)}, r.load(place{base: r.argument(1)}))
	case receives:
		r.store(place{base: r.argument(1)}, r.load(place{base: r.argument(0)}))
	case switchesStack: // it is assembly, and so takes its argument on the stack
		r.addSite(ThroughFunc, site{holder: r.nodeOf(r.peek(r.arch.Go.FirstStackArgument))})
	case startsGoroutine:
		r.addSite(GoStatement, site{holder: r.nodeOf(r.argument(0))})
	case defers:
		r.addSite(DeferStatement, site{holder: r.nodeOf(r.argument(0))})
	case defersOnStack:
		r.addSite(DeferStatement, site{holder: r.nodeOf(r.load(place{base: r.argument(0), offset: deferFunc}))})
	}
	r.returnFrom(0)
	r.setArgument(0, result)
	r.setArgument(1, second)
}

// assertedItab returns the term of an itab that the runtime makes for an interface. certain is
// false if that interface is only one case of a type switch.
func (r *funcScan) assertedItab(descriptor dwarf.Addr, certain bool) term {
	if r.bin.KindAt(descriptor) != reflect.Interface || descriptor >= 1<<31 {
		return 0
	}
	r.dispatch.asserted[descriptor] = true
	v := vertex{kind: assertedNode, offset: int32(descriptor), polymorphic: !certain}
	if certain {
		v.typ = r.types.intern(wordType{kind: itabWord, descriptor: descriptor})
	}
	return r.known(r.add(v))
}

func (r *funcScan) callIndirect(target term) {
	s := site{words: uint8(r.knownArguments()), args: int32(len(r.args)), results: r.add(vertex{})}
	kind := ThroughFunc
	code := r.terms[target]
	for code.kind == eitherTerm {
		code = r.terms[code.a]
	}
	switch context := r.simplify(place{base: r.closure()}); {
	case code.kind == addressTerm:
		s.holder = r.nodeOf(target)
		if r.isFunc(context.base) {
			r.nodeOf(context.base) // to pass on what it has captured
		} else {
			kind = ThroughInterface
		}
	case code.kind != loadTerm, code.n != int64(int32(code.n)): // or the offset does not fit in a site
		s.holder = r.nodeOf(r.closure())
	default:
		s.holder, s.offset = r.nodeOf(code.a), int32(code.n)
		// A func value comes in the closure register. So does the address of an entry of a dictionary.
		if code.n >= dwarf.ItabMethods && (context.base != code.a || context.offset != code.n) {
			kind, s.viaItab = ThroughInterface, true
		}
	}
	// A parameter that is passed on may stay in its register, and so never count as set.
	// At least this many registers are therefore taken for arguments.
	const passedOn = 4
	s.argCount = max(s.words, passedOn)
	r.args = append(r.args, make([]node, s.argCount)...)
	r.forEachArgument(int(s.argCount), func(i int, n node) { r.args[int(s.args)+i] = n })
	r.addSite(kind, s)
	r.returnFrom(s.results)
}

func (r *funcScan) addSite(kind CallKind, s site) {
	s.function, s.holder = r.function, r.markLive(s.holder)
	r.found.Calls = append(r.found.Calls, Call{r.body.Insts[r.index].Addr, int32(len(r.sites)), kind})
	r.sites = append(r.sites, s)
}
