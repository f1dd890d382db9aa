package routing

import (
	"maps"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

const (
	maxDepth  = 24   // of calls followed within one another
	maxRounds = 2048 // of the loops of one activation
)

// An activation is one run of a function. It takes every way that it cannot rule
// out, and merges the states of ways that meet.
type activation struct {
	*machine
	f        *dwarf.Func
	bytes    []byte   // of f
	waiting  []*state // by block order
	first    int      // nothing waits before this
	returned *state

	// A loop whose test can be decided, as over a table of routes, runs as often
	// as in the program. Any other runs twice, the second time with only what
	// the first left unchanged.
	decided map[int]bool      // by depth: a way out was decided in this round
	entered map[*block]*state // by header, until the second round
	rounds  int
}

// run interprets f from s, which it uses up, and returns the state at its
// returns. That is nil if it reaches none.
func (m *machine) run(f *dwarf.Func, s *state) *state {
	// A framework's function recurs where groups are nested.
	recurs := slices.Contains(m.active, f) && !isFramework(dwarf.ParseName(f.Name).Package)
	if len(m.active) >= maxDepth || recurs || m.fuel <= 0 {
		return nil
	}
	blocks := m.blocksOf(f)
	if blocks == nil {
		return nil
	}
	if len(m.active) > 0 && f != m.root {
		m.called[f] = true
	}
	m.active = append(m.active, f)
	defer func() { m.active = m.active[:len(m.active)-1] }()

	a := activation{machine: m, f: f, bytes: m.bin.Code(f), waiting: make([]*state, len(blocks)), decided: map[int]bool{}, entered: map[*block]*state{}}
	a.waiting[0] = s
	for a.first < len(blocks) {
		if m.fuel <= 0 {
			return nil
		}
		b, s := blocks[a.first], a.waiting[a.first]
		a.waiting[a.first] = nil
		if a.first++; s != nil && a.execute(b, s) {
			a.leave(b, s)
		}
	}
	return a.returned
}

// execute runs a block, and reports whether it comes to its end.
func (a *activation) execute(b *block, s *state) bool {
	if b.details == nil && !a.isARM64 {
		b.details = make([]x86asm.Inst, len(b.insts))
		for i, in := range b.insts {
			b.details[i], _ = disasm.Detail(a.bytes, a.f.Entry, in)
		}
	}
	a.fuel -= len(b.insts)
	for i, in := range b.insts {
		switch in.Op {
		case disasm.Call, disasm.CallIndirect:
			if !a.call(s, in.Addr, a.callee(s, b, i)) {
				return false
			}
		case disasm.Other, disasm.Lea, disasm.Push:
			if a.isARM64 {
				a.stepARM64(s, in, disasm.WordAt(a.bytes[in.Addr-a.f.Entry:], 0))
			} else {
				a.step(s, in, &b.details[i])
			}
		}
	}
	return true
}

// callee returns where a block's i'th instruction, a call, goes.
func (m *machine) callee(s *state, b *block, i int) value {
	switch in := b.insts[i]; {
	case in.Op == disasm.Call:
		return address(in.Target)
	case m.isARM64:
		return s.get(in.Reg)
	default:
		return m.read(s, in, &b.details[i], b.details[i].Args[0])
	}
}

// duff runs the tail of runtime.duffzero or duffcopy, which has no branches.
func (m *machine) duff(s *state, f *dwarf.Func, from dwarf.Addr) {
	code := m.bin.Bytes(from, int(min(f.End-from, maxCopy)))
	insts, _ := disasm.DecodeFor(m.bin.Arch, nil, code, from)
	m.fuel -= len(insts)
	for i, in := range insts {
		if in.Op == disasm.Ret {
			break
		} else if m.isARM64 {
			m.stepARM64(s, in, disasm.WordAt(code, i))
		} else if d, ok := disasm.Detail(code, from, in); ok {
			m.step(s, in, &d)
		}
	}
}

// leave passes the state at the end of a block on to its successors.
func (a *activation) leave(b *block, s *state) {
	last := b.last()
	if last.Op == disasm.Jump && (last.Target < a.f.Entry || last.Target >= a.f.End) {
		// A tail call is a call from the caller's frame.
		s.regs[sp] = s.regs[sp].plus(a.pushedByCall)
		if a.call(s, last.Addr, address(last.Target)) {
			s.regs[sp] = s.regs[sp].plus(-a.pushedByCall)
			a.returned = a.meet(a.returned, s)
		}
		return
	}
	if last.Op == disasm.Ret {
		maps.DeleteFunc(s.frames, func(at int64, _ value) bool { return at < s.regs[sp].n })
		a.returned = a.meet(a.returned, s)
		return
	}
	next := b.next
	if last.Op == disasm.Branch && !slices.Contains(next, nil) {
		test := a.testOf(s, last)
		if taken, ok := test.decide(); ok {
			if min(next[0].depth, next[1].depth) < b.depth {
				a.decided[b.depth] = true
			}
			if next = next[:1]; !taken {
				next = b.next[1:]
			}
		} else {
			other := a.fork(s)
			other.assume(test)
			s.assume(test.negated())
			a.pass(b, next[0], other)
			next = next[1:]
		}
	}
	var pending *block
	for _, to := range next {
		if to == nil {
			continue
		}
		if pending != nil {
			a.pass(b, pending, a.fork(s))
		}
		pending = to
	}
	if pending != nil {
		a.pass(b, pending, s)
	}
}

func (a *activation) pass(from, to *block, s *state) {
	switch {
	case to.order > from.order:
		if to.isHeader {
			a.entered[to], a.decided[to.depth] = a.fork(s), false
		}
	case a.decided[to.depth] && a.rounds < maxRounds:
		a.decided[to.depth] = false
		a.rounds++
	case a.entered[to] != nil:
		a.merge(s, a.entered[to])
		a.entered[to] = nil
	default:
		return
	}
	a.waiting[to.order] = a.meet(a.waiting[to.order], s)
	a.first = min(a.first, to.order)
}

func (m *machine) meet(earlier, s *state) *state {
	if earlier != nil {
		m.merge(s, earlier)
	}
	return s
}
