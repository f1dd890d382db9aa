package routing

import (
	"maps"
	"slices"

	"github.com/probe/probe/internal/dwarf"
)

const (
	word = 8
	// maxCopy bounds a block move, and maxSlice the elements read from a slice.
	maxCopy  = 64 << 10
	maxSlice = 1024
)

// A state is what differs between paths. The heap does not: all paths share it.
type state struct {
	regs    [32]value
	vectors [32][2]value
	// The flags are those of comparing these two.
	left, right value
	frames      map[int64]value
}

// newState returns the state at the entry of a function that has no known caller.
func (m *interpreter) newState() *state {
	s := &state{frames: map[int64]value{}}
	for i := range s.regs {
		s.regs[i] = symbol()
	}
	s.regs[m.arch.SP] = value{base: stack}
	return s
}

func (m *interpreter) fork(s *state) *state {
	m.fuel -= len(s.frames) / 4
	other := *s
	other.frames = maps.Clone(s.frames)
	return &other
}

// merge leaves in s what holds on both paths.
func (m *interpreter) merge(s, other *state) {
	m.fuel -= len(s.frames) / 4
	for i := range s.regs {
		s.regs[i] = m.either(s.regs[i], other.regs[i])
		if s.vectors[i] != other.vectors[i] {
			s.vectors[i] = [2]value{}
		}
	}
	if s.left != other.left || s.right != other.right {
		s.left = value{}
	}
	for at, v := range s.frames {
		v = m.either(v, other.frames[at])
		if v.known() {
			s.frames[at] = v
		} else {
			delete(s.frames, at)
		}
	}
}

// either merges the values that a word has on two paths. Of a pointer and nil it keeps the
// pointer, since nil is neither handler nor router. Of a wrapper and what it wraps, it
// keeps the wrapper.
func (m *interpreter) either(a, b value) value {
	switch {
	case a == b, b == number(0) && a.base != integers, m.wraps(a, b):
		return a
	case a == number(0) && b.base != integers, m.wraps(b, a):
		return b
	}
	return value{}
}

// wraps reports whether outer is a closure over inner, or came of a call with it.
func (m *interpreter) wraps(outer, inner value) bool {
	if !outer.onHeap() || !inner.onHeap() && m.code(inner) == nil {
		return false
	}
	if c := outer.base.call; c != nil {
		return slices.Contains(c.args, inner)
	}
	return outer.base.allocated && m.code(outer) != nil &&
		slices.ContainsFunc(outer.base.written, func(n int64) bool { return m.heap[value{outer.base, n}] == inner })
}

// load reads a word. Without a state, the stack is unknown.
func (m *interpreter) load(s *state, at value) value {
	switch {
	case at.base == stack && s != nil:
		return s.frames[at.n]
	case at.base != image && !at.onHeap():
		return value{}
	}
	v, ok := m.heap[at]
	if !ok && at.base == image {
		v = m.initialValue(dwarf.Addr(at.n))
	} else if !ok && at.base.isRouter {
		return number(0)
	}
	if !v.known() {
		v = value{base: &object{loadedFrom: at}}
		m.heap[at] = v
	}
	return v
}

// initialValue returns the word that the linker put at a. Variables that are zero or
// hold no pointers are mostly settings, which say nothing of the running program.
func (m *interpreter) initialValue(a dwarf.Addr) value {
	layout := m.bin.Layout()
	p, ok := m.bin.Pointer(a)
	if !ok || layout.NoPtrData.Contains(a) || p == 0 && layout.Data.Contains(a) {
		return value{}
	}
	if p >= layout.Text.Start && p < layout.NoPtrBSS.End {
		return address(p)
	}
	return number(int64(p))
}

func (m *interpreter) store(s *state, at, v value) {
	switch {
	case at.base == stack && v.known():
		s.frames[at.n] = v
	case at.base == stack:
		delete(s.frames, at.n)
	case at.base == image:
		m.heap[at] = v
	case at.onHeap() && at.base.isRouter && m.heap[at].base == at.base:
		// An inlined constructor must not overwrite the mark that newGorillaRouter made.
	case at.onHeap():
		if len(at.base.written) < maxSlice && !slices.Contains(at.base.written, at.n) {
			at.base.written = append(at.base.written, at.n)
		}
		m.heap[at] = v
	}
}

// loadSized reads an operand of any size, of which only a word is followed.
func (m *interpreter) loadSized(s *state, at value, size int) value {
	switch {
	case size == word:
		return m.load(s, at)
	case at.onHeap() && at.base.isRouter:
		// A router's boolean options count as false, so that its inlined methods take one path.
		return number(0)
	}
	return value{}
}

func (m *interpreter) storeSized(s *state, at, v value, size int) {
	if size != word {
		v = value{}
		at.n &^= word - 1
	}
	m.store(s, at, v)
}

// move copies size bytes.
func (m *interpreter) move(s *state, to, from, size value) {
	if size.base != integers {
		return
	}
	for n := int64(0); n < min(size.n, maxCopy); n += word {
		m.fuel--
		m.store(s, to.plus(n), m.load(s, from.plus(n)))
	}
}

// escape handles a pointer that is passed to a function that is not followed. It forgets
// the numbers behind the pointer, and so the lengths of strings, which that may well change.
func (m *interpreter) escape(s *state, p value) {
	switch {
	case p.base == stack:
		// Where the variable ends is not known, so only zeros are forgotten.
		m.fuel -= len(s.frames) / 4
		maps.DeleteFunc(s.frames, func(at int64, v value) bool { return at >= p.n && v == number(0) })
	case p.base == image && m.bin.Layout().Data.Contains(dwarf.Addr(p.n)):
		m.heap[p.plus(word)] = value{}
	case p.onHeap() && !p.base.isRouter && m.code(p) == nil:
		for _, n := range p.base.written {
			if at := (value{p.base, n}); n >= p.n && m.heap[at].base == integers {
				m.heap[at] = value{}
			}
		}
	}
}

// funcAt returns the function whose entry v is, or nil.
func (m *interpreter) funcAt(v value) *dwarf.Func {
	if v.base != image {
		return nil
	}
	if f := m.bin.FuncAt(dwarf.Addr(v.n)); f != nil && f.Entry == dwarf.Addr(v.n) {
		return f
	}
	return nil
}

// code returns the function of a func value, or nil.
func (m *interpreter) code(closure value) *dwarf.Func { return m.funcAt(m.load(nil, closure)) }
