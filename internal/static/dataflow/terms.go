package dataflow

import (
	"reflect"

	"github.com/probe/probe/internal/dwarf"
)

// A term is a value within the function being scanned. Term 0 is unknown. Most
// never leave the function, and so never become nodes.
type term int32

type termKind uint8

const (
	unknownTerm termKind = iota
	numberTerm           // n
	addressTerm          // n, taken by instruction b
	stackTerm            // the stack pointer plus n
	paramTerm            // in place n
	resultTerm           // in place n, of the root node b
	loadTerm             // the word at a+n
	globalTerm           // the word at address n
	sumTerm              // a+n
	eitherTerm           // a or b
	objectTerm           // new memory; b is 1 + the function of which it is a closure
	castTerm             // the data word a of an interface, known to have type n
)

type termInfo struct {
	n       int64
	a, b    term
	node    node
	kind    termKind
	indexed bool // an unknown multiple of an element's size is added
	loops   bool // an eitherTerm for a loop variable, whose value b is known only after the loop's body
	hasNode bool // node is set
}

func (r *funcScan) term(t termInfo) term {
	r.terms = append(r.terms, t)
	return term(len(r.terms) - 1)
}

func (r *funcScan) number(n int64) term { return r.term(termInfo{kind: numberTerm, n: n}) }

// constant returns the term of an address that the current instruction takes.
func (r *funcScan) constant(a dwarf.Addr) term {
	return r.term(termInfo{kind: addressTerm, n: int64(a), b: term(r.index)})
}

// known returns a term for a node.
func (r *funcScan) known(n node) term {
	return r.term(termInfo{kind: objectTerm, node: n, hasNode: true})
}

// address returns the constant that a term is, or 0.
func (r *funcScan) address(t term) dwarf.Addr {
	if info := &r.terms[t]; info.kind == addressTerm {
		return dwarf.Addr(info.n)
	}
	return 0
}

func (r *funcScan) either(a, b term) term {
	switch {
	case a == b, b == 0:
		return a
	case a == 0:
		return b
	}
	x, y := &r.terms[a], &r.terms[b]
	if x.kind == eitherTerm && (x.a == b || x.b == b) {
		return a
	}
	if x.kind == stackTerm && y.kind == stackTerm && x.n == y.n {
		return a
	}
	return r.term(termInfo{kind: eitherTerm, a: a, b: b})
}

// closeLoop gives a loop's variable the value that it has after one turn.
func (r *funcScan) closeLoop(variable, next term) {
	switch v := r.terms[variable]; {
	case !v.loops, next == variable:
	case !v.hasNode:
		other := r.either(v.b, next)
		r.terms[variable].b = other
	case v.node != 0:
		r.connect(r.nodeOf(next), v.node)
	}
}

// A place is a memory operand: base plus offset.
type place struct {
	base    term
	offset  int64
	indexed bool
}

// next returns the place of the following word.
func (at place) next() place { return place{at.base, at.offset + 8, at.indexed} }

// simplify moves the constant parts of a place's base into its offset.
func (r *funcScan) simplify(at place) place {
	if base := &r.terms[at.base]; base.kind == sumTerm {
		return place{base.a, at.offset + base.n, at.indexed || base.indexed}
	}
	return at
}

func (r *funcScan) pointerTo(at place) term {
	at = r.simplify(at)
	switch base := r.terms[at.base]; {
	case base.kind == unknownTerm, base.kind == numberTerm:
		return 0
	case base.kind == stackTerm && !at.indexed:
		return r.term(termInfo{kind: stackTerm, n: base.n + at.offset})
	case at.offset == 0 && !at.indexed:
		return at.base
	}
	return r.term(termInfo{kind: sumTerm, a: at.base, n: at.offset, indexed: at.indexed})
}

// follows reports whether data is the word after first, as in an interface.
func (r *funcScan) follows(first, data term) bool {
	x, y := &r.terms[first], &r.terms[data]
	switch {
	case x.kind != y.kind:
		return false
	case x.kind == paramTerm, x.kind == resultTerm:
		return x.b == y.b && y.n == x.n+1
	}
	return (x.kind == loadTerm || x.kind == globalTerm) && x.a == y.a && y.n == x.n+8
}

// maxTermDepth bounds recursion over terms, which are as deep as a function is long.
const maxTermDepth = 200

// nodeOf returns the node of a term, or 0 if it cannot lead to a function.
func (r *funcScan) nodeOf(t term) node {
	if info := &r.terms[t]; info.hasNode || info.kind <= numberTerm || r.depth > maxTermDepth {
		return info.node
	}
	r.terms[t].hasNode = true
	r.depth++
	n := r.newNode(t)
	r.depth--
	r.terms[t].node = n
	return n
}

func (r *funcScan) newNode(t term) node {
	info := r.terms[t]
	switch info.kind {
	case addressTerm:
		if a := dwarf.Addr(info.n); a%8 == 0 && r.bin.KindAt(a) == reflect.Invalid {
			return r.addressed(constantNode, a)
		}
	case globalTerm:
		return r.addressed(globalNode, dwarf.Addr(info.n))
	case stackTerm:
		return r.stackObject(info.n)
	case paramTerm:
		return r.signatureNode(r.function, paramNode, int(info.n))
	case resultTerm:
		return r.result(node(info.b), int(info.n))
	case loadTerm:
		return r.field(place{info.a, info.n, info.indexed})
	case sumTerm:
		return r.child(r.markLive(r.nodeOf(info.a)), interiorNode, int32(info.n))
	case castTerm:
		return r.add(vertex{kind: joinNode, typ: r.types.inInterface(dwarf.Addr(info.n))})
	case eitherTerm:
		a, b := r.nodeOf(info.a), r.nodeOf(info.b)
		if a == 0 && b == 0 || !info.loops && (a == 0 || b == 0 || a == b) {
			return max(a, b)
		}
		n := r.add(vertex{kind: joinNode})
		r.connect(a, n)
		r.connect(b, n)
		return n
	}
	return 0
}

// signatureNode returns the node of a parameter or a result of a function.
func (p *Program) signatureNode(function int32, kind nodeKind, position int) node {
	n := p.child(rootOf(function), kind, int32(position))
	p.at(n).polymorphic = p.facts[function].polymorphic
	return n
}

// result returns a result of a function or of an indirect call.
func (p *Program) result(root node, position int) node {
	if function := int32(root) - 1; int(function) < len(p.funcs) {
		return p.signatureNode(function, resultNode, position)
	}
	return p.child(root, resultNode, int32(position))
}

func (r *funcScan) field(at place) node {
	kind := fieldNode
	if at.indexed {
		kind = elementNode
	}
	return r.child(r.markLive(r.nodeOf(at.base)), kind, int32(at.offset))
}

// captured returns the variable at an offset in the closures of a function.
func (p *Program) captured(function int32, offset int64) node {
	return p.child(p.signatureNode(function, paramNode, contextParam), fieldNode, int32(offset))
}

// maxStackObject is how many bytes after an address on the stack are taken to
// belong to it. The frame does not say where a variable ends.
const maxStackObject = 160

// stackObject returns the node of a pointer to the stack, as the stack is now.
func (r *funcScan) stackObject(start int64) node {
	code := r.address(r.peek(start))
	if function, ok := r.FuncAt(code); ok {
		for offset := int64(8); offset < maxStackObject; offset += 8 {
			if n := r.nodeOf(r.peek(start + offset)); n != 0 {
				r.connect(n, r.captured(function, offset))
			}
		}
		return r.addressed(constantNode, code)
	}
	s := r.slot(start)
	if s == nil {
		return 0
	}
	if s.object == 0 {
		s.object = r.add(vertex{kind: objectNode})
	}
	object := s.object
	for offset := int64(0); offset < maxStackObject; offset += 8 {
		if t := r.peek(start + offset); r.isFunc(t) || offset == 0 && r.terms[t].kind != stackTerm {
			if n := r.nodeOf(t); n != 0 {
				r.connect(n, r.child(object, fieldNode, int32(offset)))
			}
		}
	}
	return object
}

// isFunc reports whether a term is a func value that this function makes.
func (r *funcScan) isFunc(t term) (ok bool) {
	switch info := &r.terms[t]; info.kind {
	case objectTerm:
		ok = info.b != 0
	case stackTerm:
		_, ok = r.FuncAt(r.address(r.peek(info.n)))
	case addressTerm:
		ok = info.n%8 == 0 && r.layout.Text.Contains(r.word(dwarf.Addr(info.n)))
	}
	return ok
}
