package uprobe

import (
	"maps"
	"slices"

	"github.com/probe/probe/internal/disasm"
)

// A ret is costly to probe. But from some instruction on, a function is bound
// to return: only trivial instructions and jumps that do not loop are left. A
// jump or branch in that tail says as much as the ret, at a quarter of the cost.

// maxTail bounds the instructions between an exit's probe and the ret.
const maxTail = 32

// tail describes every path from an instruction to a ret.
type tail struct {
	length int   // of the longest; 0 if the instruction is not in a tail
	rets   []int // where they end
	error  errorEffect
}

// An errorEffect is what a tail does to the registers that return an error.
type errorEffect uint8

const (
	unchanged errorEffect = iota
	madeNil
	changed
	// dataChanged means that only the second word is written. The error is then unknown,
	// unless an earlier instruction of the tail makes the first word nil.
	dataChanged
)

// known reports whether a probe before the tail can tell the error.
func (f errorEffect) known() bool { return f == unchanged || f == madeNil }

// edge is one outcome of an instruction: fallsThrough or taken.
type edge struct{ from, outcome int }

type exitPlanner struct {
	*plan
	tails   map[int]tail
	visited map[int]bool
	cheap   map[edge]tail // exits at emulated instructions
	stepped map[int]bool  // rets that are probed themselves
}

// placeExits probes so that every return passes an exit. One that passes two
// costs more but is still right, since the first ends the call.
func (p *plan) placeExits(entry int) {
	x := exitPlanner{p, map[int]tail{}, map[int]bool{}, map[edge]tail{}, map[int]bool{}}
	// Results are whole only at the ret, and a jump table can enter a tail anywhere.
	retsOnly := p.values || p.hasTable || p.error != nil && p.error.Register < 0
	retsOnly = retsOnly || p.arch == disasm.ARM64 // where the kernel simulates a ret
	for i := entry; i < len(p.insts); i++ {
		switch {
		case retsOnly && p.insts[i].Op == disasm.Ret:
			x.stepped[i] = true
		case retsOnly:
		case (i == entry || p.native() && p.isLandingPad(i)) && x.tail(i).length > 0:
			x.cover(i)
		case x.tail(i).length == 0:
			for _, next := range x.successors(i) {
				if x.tail(next).length > 0 {
					x.cover(next)
				}
			}
		}
	}
	// The runtime resumes a function that has recovered at code that nothing
	// jumps to. That starts with a call, so the loop above has covered it.

	for ret := range x.stepped {
		p.always(ret, p.exitAction(unchanged))
	}
	for e, t := range x.cheap {
		if !slices.ContainsFunc(t.rets, func(ret int) bool { return !x.stepped[ret] }) {
			continue // those paths pay for the ret anyway
		}
		if p.insts[e.from].Op == disasm.Branch {
			p.when(e.from, e.outcome, p.exitAction(t.error))
		} else {
			p.always(e.from, p.exitAction(t.error))
		}
	}
}

func (p *plan) exitAction(f errorEffect) uint8 {
	switch {
	case p.error == nil:
		return exit
	case f == madeNil:
		return exit | errorIsNil
	}
	return exit | readError
}

// successors returns the instructions of the function that can follow i, by outcome.
func (c *code) successors(i int) (next []int) {
	in := c.insts[i]
	if !in.Leaves() && c.hasNext(i) {
		next = append(next, i+1)
	}
	if in.Jumps() && c.target[i] != outside {
		next = append(next, c.target[i])
	}
	return next
}

// isLandingPad reports whether only an unwinder can lead to an instruction.
func (c *code) isLandingPad(i int) bool {
	if c.insts[i].Op == disasm.Nop {
		return false
	}
	for ; i > 0 && !c.jumpedTo[i]; i-- {
		if before := c.insts[i-1]; before.Op != disasm.Nop || !c.hasNext(i-1) {
			return before.Leaves() || !c.hasNext(i-1)
		}
	}
	return false
}

// cover places an exit on every path from i, which is in a tail.
func (x *exitPlanner) cover(i int) {
	if x.visited[i] {
		return
	}
	x.visited[i] = true
	if x.insts[i].Op == disasm.Ret {
		x.stepped[i] = true
		return
	}
	next := x.successors(i)
	first, last := x.tail(next[0]).error, x.tail(next[len(next)-1]).error
	// If only one side of a branch can be an exit, the other side pays for an extra hit.
	// That is worth it when the side that saves is the one that returns no error.
	usable := x.isCheap(i) && (first.known() && last.known() || first == madeNil || last == madeNil)
	for outcome, n := range next {
		if t := x.tail(n); usable && t.error.known() {
			x.cheap[edge{i, outcome}] = t
		} else {
			x.cover(n)
		}
	}
}

func (x *exitPlanner) tail(i int) tail {
	t, known := x.tails[i]
	if !known {
		x.tails[i] = tail{} // which is the answer for a loop that comes back here
		t = x.findTail(i)
		x.tails[i] = t
	}
	return t
}

func (x *exitPlanner) findTail(i int) tail {
	op := x.insts[i].Op
	if op == disasm.Ret {
		return tail{length: 1, rets: []int{i}}
	}
	next := x.successors(i)
	if len(next) == 0 || op == disasm.Branch && len(next) == 1 || op != disasm.Jump && op != disasm.Branch && !x.trivial(i) {
		return tail{}
	}
	t := tail{error: x.tail(next[0]).error}
	rets := map[int]bool{}
	for _, n := range next {
		after := x.tail(n)
		if after.length == 0 || after.length == maxTail {
			return tail{}
		}
		t.length = max(t.length, after.length+1)
		if after.error != t.error {
			t.error = changed
		}
		for _, ret := range after.rets {
			rets[ret] = true
		}
	}
	t.rets = slices.Collect(maps.Keys(rets))
	if x.error != nil && (t.error == unchanged || t.error == dataChanged) {
		if effect := x.effectOnError(i, x.error.Register); effect != unchanged {
			t.error = effect
		}
	}
	return t
}
