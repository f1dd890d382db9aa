package dataflow

import "github.com/probe/probe/internal/dwarf"

// An origin is where a word was made: a constant address, an object or an assertion.
type origin struct {
	address dwarf.Addr
	node    node // 0 for a constant
	length  int  // of the slice whose array the constant is, or 0
}

// A search walks the graph backwards, for the origins of a word.
type search struct {
	*inference
	budget int
	// incomplete is set if the word can also come from somewhere that was not followed.
	incomplete bool
	// stopIfIncomplete stops the search as soon as it is incomplete.
	stopIfIncomplete bool
	bases            [maxIndirections][]origin
	queue            []node
}

// maxIndirections is how many pointers are followed back to the memory they point at.
const maxIndirections = 3

// origins appends the origins of a node to dst.
func (s *search) origins(dst []origin, start node, depth int) []origin {
	first := len(s.queue)
	s.visit(start)
	for i := first; i < len(s.queue) && (!s.stopIfIncomplete || !s.incomplete); i++ {
		n := s.queue[i]
		v := s.at(n)
		for a := v.in; a != 0 && s.budget >= 0; a = s.arcs.at(a).nextIn {
			s.visit(s.arcs.at(a).from)
		}
		switch v.kind {
		case constantNode:
			dst = append(dst, origin{address: v.address()})
		case objectNode, assertedNode:
			dst = append(dst, origin{node: n})
		case globalNode:
			dst = s.appendStatic(dst, v.address())
			s.incomplete = s.incomplete || v.in == 0 && s.word(v.address()) == 0
		case fieldNode, elementNode:
			dst = s.throughMemory(dst, n, depth)
		case paramNode:
			s.incomplete = s.incomplete || v.in == 0 || s.at(v.parent).live
		default:
			s.incomplete = s.incomplete || v.in == 0 || v.kind == resultNode && s.at(v.parent).polymorphic
		}
	}
	for _, n := range s.queue[first:] {
		s.at(n).seen = false
	}
	s.queue = s.queue[:first]
	return dst
}

func (s *search) visit(n node) {
	s.budget--
	if s.budget < 0 {
		s.incomplete = true
	} else if v := s.at(n); n != 0 && !v.seen {
		v.seen = true
		s.queue = append(s.queue, n)
	}
}

// throughMemory follows a load to the stores and the static data that it can read.
func (s *search) throughMemory(dst []origin, n node, depth int) []origin {
	v := s.at(n)
	if parent := s.at(v.parent); parent.kind == paramNode && parent.offset == contextParam {
		s.incomplete = s.incomplete || v.in == 0
		return dst
	}
	if parent := s.at(v.parent); parent.kind == objectNode && depth == 0 && v.in != 0 && s.cellOf[n] == 0 {
		return dst
	}
	s.incomplete = true
	if s.stopIfIncomplete {
		return dst
	}
	if shared := s.cellOf[n]; shared != 0 {
		s.visit(shared)
	}
	if depth == maxIndirections {
		return dst
	}
	// A pointer can have very many origins, which must not use up the whole search.
	const perPointer = 60
	spare := max(0, s.budget-perPointer)
	s.budget -= spare
	bases := s.origins(s.bases[depth][:0], v.parent, depth+1)
	s.bases[depth] = bases
	s.budget = max(0, s.budget) + spare
	for _, base := range bases {
		switch a := base.address + dwarf.Addr(v.offset); {
		case base.node != 0:
			s.visit(s.find(base.node, fieldNode, v.offset))
			s.visit(s.find(base.node, elementNode, v.offset))
		case v.kind == elementNode || base.length > 1:
			dst = s.appendTable(dst, a, base.length)
		case s.globals[int32(a)] != 0:
			s.visit(s.globals[int32(a)])
		default:
			dst = s.appendStatic(dst, a)
		}
	}
	return dst
}

// appendStatic appends the pointer that the file has at an address.
func (s *search) appendStatic(dst []origin, a dwarf.Addr) []origin {
	o := origin{address: s.word(a)}
	if o.address < s.layout.Text.Start {
		return dst
	}
	if length := s.word(a + 8); length < maxTableWords && length == s.word(a+16) {
		o.length = int(length)
	}
	return append(dst, o)
}

const maxTableWords = 4096

// appendTable appends the func values of a static array. Its element's size is
// unknown, so it ends after length of them, or else at a long gap or at the next
// variable that code refers to.
func (s *search) appendTable(dst []origin, start dwarf.Addr, length int) []origin {
	const maxGap = 32
	for i, gap, count := 0, 0, 0; i < maxTableWords && gap < maxGap && (length == 0 || count < length); i++ {
		a := start + dwarf.Addr(8*i)
		if count > 0 && s.constants[int32(a)] != 0 {
			break
		}
		gap++
		if value := s.word(a); value != 0 && s.layout.Text.Contains(s.word(value)) {
			dst, gap, count = append(dst, origin{address: value}), 0, count+1
		} else if stored := s.globals[int32(a)]; stored != 0 && s.at(stored).in != 0 && length == 0 {
			s.visit(stored)
		}
	}
	return dst
}
