package routing

import (
	"maps"
	"slices"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

const (
	maxDepth  = 24   // of calls followed within one another
	maxRounds = 2048 // of the loops of one activation
)

// An activation is one run of a function. It takes every path that it cannot rule
// out, and merges the states of paths that meet.
type activation struct {
	*interpreter
	waiting  []*state // by block order
	first    int      // nothing waits before this
	returned *state

	// A loop whose test can be decided, as over a table of routes, runs as often
	// as in the program. Any other runs twice, the second time with only what
	// the first left unchanged.
	decided map[int]bool      // by depth: a test that leaves the loop was decided in this round
	entered map[*block]*state // by header, until the second round
	rounds  int
}

// run interprets f from s, which it uses up, and returns the state at its
// returns. That is nil if it reaches none.
func (m *interpreter) run(f *dwarf.Func, s *state) *state {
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

	a := activation{interpreter: m, waiting: make([]*state, len(blocks)), decided: map[int]bool{}, entered: map[*block]*state{}}
	a.waiting[0] = s
	for a.first < len(blocks) {
		if m.fuel <= 0 {
			return nil
		}
		b, s := blocks[a.first], a.waiting[a.first]
		a.waiting[a.first] = nil
		a.first++
		if s != nil && a.execute(b, s) {
			a.leave(b, s)
		}
	}
	return a.returned
}

// execute runs a block, and reports whether it comes to its end.
func (a *activation) execute(b *block, s *state) bool {
	a.fuel -= b.End - b.Start
	for i := b.Start; i < b.End; i++ {
		switch in := &b.body.Insts[i]; in.Op {
		case disasm.Call, disasm.CallIndirect:
			callee := address(in.Target)
			if in.Op == disasm.CallIndirect {
				callee = a.read(s, &b.body.Operations(nil, i)[0].A)
			}
			if !a.call(s, in.Addr, callee) {
				return false
			}
		case disasm.Other, disasm.Lea, disasm.Push:
			a.step(s, b.body, i)
		}
	}
	return true
}

// duff runs the tail of runtime.duffzero or duffcopy, which has no branches.
func (m *interpreter) duff(s *state, f *dwarf.Func, from dwarf.Addr) {
	var tail disasm.Body
	_ = tail.Decode(m.bin.Arch, m.bin.Bytes(from, int(min(f.End-from, maxCopy))), from) // as much as decodes is run
	m.fuel -= len(tail.Insts)
	for i := 0; i < len(tail.Insts) && tail.Insts[i].Op != disasm.Ret; i++ {
		m.step(s, &tail, i)
	}
}

// leave passes the state at the end of a block on to its successors.
func (a *activation) leave(b *block, s *state) {
	last, sp := b.last(), a.arch.SP
	if last.Op == disasm.Jump && !b.body.Contains(last.Target) {
		// A tail call is a call from the caller's frame.
		s.regs[sp] = s.regs[sp].plus(a.arch.PushedByCall)
		if a.call(s, last.Addr, address(last.Target)) {
			s.regs[sp] = s.regs[sp].plus(-a.arch.PushedByCall)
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
			next = next[:1]
			if !taken {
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

func (m *interpreter) meet(earlier, s *state) *state {
	if earlier != nil {
		m.merge(s, earlier)
	}
	return s
}
