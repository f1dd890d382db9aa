package goruntime

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// registerSet has a bit for each general register: first those that carry
// results, in the order in which they do.
type registerSet uint32

func (a abi) allResults() registerSet { return 1<<a.integers - 1 }

// facts is what holds at an instruction on at least one path to it.
type facts struct {
	reached bool
	empty   registerSet // neither a parameter, nor a callee's result, nor written since
	unread  registerSet // set since the last branch, and not used
	itabs   registerSet // the first word of an error
	slots   uint64      // the stack slots that are the first word of an error, by flow.slots
}

func (a facts) union(b facts) facts {
	return facts{a.reached || b.reached, a.empty | b.empty, a.unread | b.unread, a.itabs | b.itabs, a.slots | b.slots}
}

func (a *facts) overwrite(r registerSet) {
	a.empty, a.unread, a.itabs = a.empty&^r, a.unread&^r, a.itabs&^r
}

// flow follows facts through the code of one function.
type flow struct {
	body
	abi
	bin    *dwarf.Binary
	callee func(*dwarf.Func) returns
	slots  []int64 // offsets from the stack pointer, at most 64
}

// flowToReturns returns the union of the facts at f's rets. It reports false if
// it cannot follow f to any.
func (s *Signatures) flowToReturns(f *dwarf.Func, callee func(*dwarf.Func) returns) (facts, bool) {
	code, err := decodeFunc(s.bin, f)
	if err != nil || len(code.insts) == 0 {
		return facts{}, false
	}
	w := flow{body: code, abi: s.abi, bin: s.bin, callee: callee}
	step := s.stepper(&w)
	before := make([]facts, len(w.insts))
	var pending []int
	reach := func(i int, with facts) {
		if i < len(before) && before[i].union(with) != before[i] {
			before[i] = before[i].union(with)
			pending = append(pending, i)
		}
	}
	reach(0, facts{reached: true, empty: s.allResults() &^ (1<<s.parameterRegisters(f) - 1)})
	// The cases of a jump table, and the code that runs after a recovered panic,
	// have no visible way in. Nothing is assumed of them.
	for i, in := range w.insts {
		if in.Op == disasm.Jump || in.Op == disasm.JumpIndirect || in.Op == disasm.Ret {
			reach(i+1, facts{reached: true})
		}
	}
	var atReturns facts
	for len(pending) > 0 {
		i := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		in, now := w.insts[i], before[i]
		switch in.Op {
		case disasm.Ret:
			atReturns = atReturns.union(now)
		case disasm.Trap, disasm.JumpIndirect, disasm.Data:
		case disasm.Jump, disasm.Branch:
			if in.Op == disasm.Branch {
				now.unread = 0
				reach(i+1, now)
			}
			target, inside := slices.BinarySearchFunc(w.insts, in.Target, func(in disasm.Inst, a dwarf.Addr) int { return cmp.Compare(in.Addr, a) })
			if inside {
				reach(target, now)
			}
		case disasm.Call, disasm.CallIndirect:
			if w.call(in, &now) {
				reach(i+1, now)
			}
		case disasm.Nop:
			reach(i+1, now)
		default:
			step(i, &now)
			reach(i+1, now)
		}
	}
	return atReturns, atReturns.reached
}

// call applies a call, and reports whether the next instruction follows it.
func (w *flow) call(in disasm.Inst, now *facts) bool {
	now.unread = 0
	r := unknownReturns
	if f := w.bin.FuncAt(in.Target); in.Op == disasm.Call && f != nil {
		name, inRuntime := strings.CutPrefix(f.Name, "runtime.")
		if !inRuntime {
			name = "" // an import path can begin as the names below do
		}
		switch {
		case name == "gopanic" || name == "block" || strings.HasPrefix(name, "panic") || strings.HasPrefix(name, "goPanic") || strings.HasPrefix(name, "morestack"):
			return false
		case strings.HasPrefix(name, "gcWriteBarrier"):
			// These have a convention of their own, which keeps the other registers.
			now.overwrite(w.barrierWrites)
			return true
		case strings.HasPrefix(name, "duff"):
			now.overwrite(w.duffWrites)
			return true
		case f.Entry == in.Target:
			r = w.callee(f)
		}
	}
	results := w.allResults() & (1<<r.atMost - 1)
	now.empty, now.itabs = w.allResults()&^results, r.itabs&results
	return true
}

// isErrorVariable reports whether the linker put an error at a.
func (w *flow) isErrorVariable(a dwarf.Addr) bool {
	if !w.bin.Layout().Data.Contains(a) {
		return false
	}
	itab, _ := w.bin.Pointer(a)
	return isErrorItab(w.bin, itab)
}

// slot returns the bit of the word at an offset from the stack pointer, or 0. That
// identifies it, as Go moves the pointer only in the prologue and the epilogue.
func (w *flow) slot(offset int64, add bool) uint64 {
	if i := slices.Index(w.slots, offset); i >= 0 {
		return 1 << i
	}
	if !add || len(w.slots) == 64 {
		return 0
	}
	w.slots = append(w.slots, offset)
	return 1 << (len(w.slots) - 1)
}

// slotsIn returns the bits of the slots that a store overlaps.
func (w *flow) slotsIn(offset, size int64) (set uint64) {
	for i, slot := range w.slots {
		if slot+8 > offset && slot < offset+size {
			set |= 1 << i
		}
	}
	return set
}
