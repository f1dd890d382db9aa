package disasm

import (
	"sync"

	"github.com/probe/probe/internal/dwarf"
)

// callerSaved are the registers that a C function need not preserve.
const callerSaved = 1<<19 - 1 | 1<<LinkRegister

// pages says which registers hold the result of an adrp.
type pages struct {
	held uint32
	from [32]int32 // the index of that adrp
}

// A pageFlow carries pages along the jumps of a function. Go completes an adrp in
// the next instruction, but C compilers hoist it out of loops and share it between
// branches. Code that completes one needs it on every way there, so it is enough
// to know the registers on any one way. A page that is spilled to the stack is lost.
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

// pass reports whether a backward jump told it of code that it had passed.
func (f *pageFlow) pass(insts []Inst, code []byte) (again bool) {
	// Code that no jump leads to is a case of the last jump table, if there was one.
	var now, atSwitch pages
	ended, guessing, switched := false, false, false
	for i := range insts {
		in, w := &insts[i], WordAt(code, i)
		// A jump is believed before the previous instruction, which may be a call
		// that never returns.
		if n := f.arrival[i]; n > 0 {
			now, guessing = f.saved[n-1], false
		} else if ended {
			now, guessing, f.arrival[i] = atSwitch, !switched, orphan
		}
		ended = in.Op == Jump || in.Op == JumpIndirect || in.Op == Ret || in.Op == Trap || in.Op == Data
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
			now.held &^= callerSaved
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

func (p *pages) step(insts []Inst, code []byte, i int, w Word) {
	switch {
	case w.isADRP() && w.Rd() != StackOrZero:
		p.held, p.from[w.Rd()] = p.held|1<<w.Rd(), int32(i)
		return
	case p.held == 0:
		return
	case w.IsMove() && p.held>>w.Rm()&1 == 1 && w.Rd() != StackOrZero:
		p.held, p.from[w.Rd()] = p.held|1<<w.Rd(), p.from[w.Rm()]
		return
	case p.held>>w.Rn()&1 == 1:
		from := int(p.from[w.Rn()])
		page := insts[from].Addr&^0xfff + WordAt(code, from).adrOffset()<<12
		if w&0xffc00000 == 0x91000000 {
			insts[i].Op, insts[i].Ref = Lea, page+dwarf.Addr(w.Bits(10, 12))
		} else if a, ok := w.Access(); ok && a.Index == NoReg {
			insts[i].Ref = page + dwarf.Addr(a.Offset)
		}
	}
	p.held &^= w.Writes()
}
