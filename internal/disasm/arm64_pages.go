package disasm

import (
	"sync"

	"github.com/probe/probe/internal/dwarf"
)

// pages says which registers hold the result of an adrp.
type pages struct {
	held RegSet
	from [32]int32 // the index of that adrp
}

// A pageFlow carries pages along the jumps of a function. Go completes an adrp in
// the next instruction, but C compilers hoist it out of loops and share it between
// branches. A register must hold its page on every path to the instruction that uses
// it, so following any one path is enough. A page that is spilled to the stack is lost.
type pageFlow struct {
	arrival []int32 // for each instruction: 1 + its index in saved, 0, or orphan
	saved   []pages
}

// orphan marks an instruction that nothing before it leads to.
const orphan = -1

var pageFlows = sync.Pool{New: func() any { return new(pageFlow) }}

// completePages sets Ref in the instructions that add an offset to a page.
func completePages(insts []Inst, code []byte) {
	f := pageFlows.Get().(*pageFlow)
	defer pageFlows.Put(f)
	f.arrival, f.saved = append(f.arrival[:0], make([]int32, len(insts))...), append(f.saved[:0], pages{})
	const maxPasses = 4
	for range maxPasses {
		if !f.pass(insts, code) {
			break
		}
	}
}

// pass goes through the code once. It reports whether another pass is needed, because
// a backward jump led to code that had seemed unreachable.
func (f *pageFlow) pass(insts []Inst, code []byte) (again bool) {
	// Code that no jump leads to is a case of the last jump table, if there was one.
	var now, atSwitch pages
	ended, guessing, switched := false, false, false
	for i := range insts {
		in, w := &insts[i], wordAt(code, i)
		// The state from a jump is preferred to that from the previous instruction,
		// which may be a call that never returns.
		if n := f.arrival[i]; n > 0 {
			now, guessing = f.saved[n-1], false
		} else if ended {
			now, guessing, f.arrival[i] = atSwitch, !switched, orphan
		}
		ended = in.Stops()
		switch in.Op {
		case Jump, Branch:
			to := uint64(in.Target-insts[0].Addr) / wordSize
			if to < uint64(len(insts)) && !guessing && (f.arrival[to] == orphan || f.arrival[to] == 0 && int(to) > i) {
				again = again || int(to) <= i
				f.arrival[to] = f.save(&now)
			}
		case JumpIndirect:
			atSwitch, switched = now, true
		case Call, CallIndirect:
			now.held &= ARM64.C.CalleeSaved
		case Other, Lea:
			now.step(insts, code, i, w)
		}
	}
	return again
}

func (f *pageFlow) save(p *pages) int32 {
	if p.held == 0 {
		return 1
	}
	if *p != f.saved[len(f.saved)-1] {
		f.saved = append(f.saved, *p)
	}
	return int32(len(f.saved))
}

func (p *pages) step(insts []Inst, code []byte, i int, w word) {
	switch {
	case w.isADRP() && w.rd() != stackOrZero:
		p.held, p.from[w.rd()] = p.held|1<<w.rd(), int32(i)
		return
	case p.held == 0:
		return
	case w.isMove() && p.held.Has(w.rm()) && w.rd() != stackOrZero:
		p.held, p.from[w.rd()] = p.held|1<<w.rd(), p.from[w.rm()]
		return
	case p.held.Has(w.rn()):
		from := int(p.from[w.rn()])
		page := insts[from].Addr&^0xfff + wordAt(code, from).adrOffset()<<12
		if w&0xffc00000 == 0x91000000 {
			insts[i].Op, insts[i].Ref = Lea, page+dwarf.Addr(w.bits(10, 12))
		} else if a, ok := w.access(); ok && a.Index == NoReg {
			insts[i].Ref = page + dwarf.Addr(a.Offset)
		}
	}
	p.held &^= w.writes()
}
