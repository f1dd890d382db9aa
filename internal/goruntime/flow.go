package goruntime

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// facts is what is true of the registers and the frame on at least one path to an instruction.
type facts struct {
	reached bool
	empty   disasm.RegSet // neither a parameter, nor a callee's result, nor written since
	unread  disasm.RegSet // set since the last branch, and not used
	itabs   disasm.RegSet // the first word of an error
	slots   uint64        // the stack slots that are the first word of an error, by flow.slots
}

func (a facts) union(b facts) facts {
	return facts{a.reached || b.reached, a.empty | b.empty, a.unread | b.unread, a.itabs | b.itabs, a.slots | b.slots}
}

func (a *facts) overwrite(r disasm.RegSet) {
	a.empty, a.unread, a.itabs = a.empty&^r, a.unread&^r, a.itabs&^r
}

// flow follows facts through the code of one function.
type flow struct {
	abi
	body       *disasm.Body
	operations []disasm.Operation // kept to be reused
	bin        *dwarf.Binary
	callee     func(*dwarf.Func) resultFacts
	slots      []int64 // offsets from the stack pointer, at most 64
}

// flowToReturns returns the union of the facts at f's rets. It reports false if
// it cannot follow f to any.
func (s *Signatures) flowToReturns(f *dwarf.Func, callee func(*dwarf.Func) resultFacts) (facts, bool) {
	body, err := disasm.Read(s.bin, f)
	if err != nil || len(body.Insts) == 0 {
		return facts{}, false
	}
	w := flow{abi: s.abi, body: body, bin: s.bin, callee: callee}
	var blocks disasm.Blocks
	blocks.Split(body)
	before := make([]facts, len(blocks.All))
	var pending []int
	reach := func(block int, with facts) {
		if block != disasm.NoBlock && block < len(before) && before[block].union(with) != before[block] {
			before[block] = before[block].union(with)
			pending = append(pending, block)
		}
	}
	reach(0, facts{reached: true, empty: s.first(anyNumber) &^ s.first(s.parameterRegisters(f))})
	// The cases of a jump table, and the code that runs after a recovered panic,
	// have no visible way in. Nothing is assumed of them.
	for i, b := range blocks.All {
		if body.Insts[b.End-1].Leaves() {
			reach(i+1, facts{reached: true})
		}
	}
	var atReturns facts
	for len(pending) > 0 {
		i := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		b, now := blocks.All[i], before[i]
		if !w.run(b, &now) {
			continue
		}
		if last := &body.Insts[b.End-1]; last.Op == disasm.Ret {
			atReturns = atReturns.union(now)
		} else if !last.Stops() {
			reach(i+1, now)
		}
		reach(b.Target, now)
	}
	return atReturns, atReturns.reached
}

// run applies a block, and reports whether it comes to its end.
func (w *flow) run(b disasm.Block, now *facts) bool {
	for i := b.Start; i < b.End; i++ {
		switch in := &w.body.Insts[i]; {
		case in.Op == disasm.Branch:
			now.unread = 0
		case !in.Calls():
			w.operations = w.body.Operations(w.operations, i)
			for j := range w.operations {
				w.apply(i, &w.operations[j], now)
			}
		case !w.call(in, now):
			return false
		}
	}
	return true
}

// apply applies one step of the i'th instruction.
func (w *flow) apply(i int, op *disasm.Operation, now *facts) {
	isItab, sp := false, w.body.Arch.SP
	switch from := &op.A; {
	case op.Verb == disasm.Address:
		isItab = isErrorItab(w.bin, from.StaticAddress())
	case op.Verb != disasm.Move || from.Size != 8:
	case from.Kind == disasm.Register:
		isItab = now.itabs.Has(from.Reg)
	case from.IsAt(sp):
		isItab = now.slots&w.slot(from.Value, false) != 0
	default:
		isItab = w.isErrorVariable(globalAddress(w.body, i, from))
	}
	now.unread &^= op.Reads
	now.overwrite(op.Writes)
	if op.Verb == disasm.Move || op.Verb == disasm.Address || op.Verb == disasm.Clear || op.Verb == disasm.Insert {
		now.unread |= op.Writes
	}
	if isItab {
		now.itabs |= op.Writes
	}
	if op.Dst.IsAt(sp) {
		now.slots &^= w.slotsIn(op.Dst.Value, int64(op.Dst.Size))
		if isItab {
			now.slots |= w.slot(op.Dst.Value, true)
		}
	}
}

// call applies a call, and reports whether the next instruction follows it.
func (w *flow) call(in *disasm.Inst, now *facts) bool {
	now.unread = 0
	r := unknownResults
	if f := w.bin.FuncAt(in.Target); in.Op == disasm.Call && f != nil {
		name, inRuntime := strings.CutPrefix(f.Name, "runtime.")
		if !inRuntime {
			name = "" // or a package such as panics would match below
		}
		switch {
		case name == "gopanic" || name == "block" || strings.HasPrefix(name, "panic") || strings.HasPrefix(name, "goPanic") || strings.HasPrefix(name, "morestack"):
			return false
		case strings.HasPrefix(name, "gcWriteBarrier"):
			// These have a convention of their own, which keeps the other registers.
			now.overwrite(disasm.SetOf(w.BarrierBuffer))
			return true
		case strings.HasPrefix(name, "duff"):
			now.overwrite(w.DuffPointers)
			return true
		case f.Entry == in.Target:
			r = w.callee(f)
		}
	}
	results := w.first(r.atMost)
	now.empty, now.itabs = w.first(anyNumber)&^results, r.itabs&results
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

// slot returns the bit of the word at an offset from the stack pointer, or 0. The offset
// identifies the word, since Go moves that pointer only in the prologue and the epilogue.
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
