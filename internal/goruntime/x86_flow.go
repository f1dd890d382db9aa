package goruntime

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// registerSet has a bit for each general register: first those that carry
// results, in the order in which they do.
type registerSet uint32

func (a abi) allResults() registerSet { return 1<<a.integers - 1 }

// registerOrder gives the bit of each register, by its number in the hardware.
var registerOrder = [16]uint8{0, 2, 9, 1, 10, 11, 4, 3, 5, 6, 7, 8, 12, 13, 14, 15}

// registerOf returns the general register that an operand is all or part of.
func registerOf(operand x86asm.Arg) registerSet {
	switch r, _ := operand.(x86asm.Reg); {
	case r >= x86asm.AL && r <= x86asm.BL:
		return 1 << registerOrder[r-x86asm.AL]
	case r >= x86asm.AH && r <= x86asm.R15B:
		return 1 << registerOrder[r-x86asm.AH]
	case r >= x86asm.AX && r <= x86asm.R15:
		return 1 << registerOrder[(r-x86asm.AX)%16]
	}
	return 0
}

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
	bin     *dwarf.Binary
	callee  func(*dwarf.Func) returns
	details []x86asm.Inst // Op is 0 where x86asm does not know the instruction
	slots   []int64       // offsets from the stack pointer, at most 64
}

// flowToReturns returns the union of the facts at f's rets. It reports false if
// it cannot follow f to any.
func (s *Signatures) flowToReturns(f *dwarf.Func, callee func(*dwarf.Func) returns) (facts, bool) {
	w := flow{body: body{code: s.bin.Code(f), entry: f.Entry}, abi: s.abi, bin: s.bin, callee: callee}
	var err error
	if w.insts, err = disasm.Decode(nil, w.code, w.entry); err != nil || len(w.insts) == 0 {
		return facts{}, false
	}
	w.details = make([]x86asm.Inst, len(w.insts))
	for i, in := range w.insts {
		w.details[i] = w.detail(in)
	}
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
		case disasm.Trap, disasm.JumpIndirect:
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
			w.step(in, &w.details[i], &now)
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
		name, _ := strings.CutPrefix(f.Name, "runtime.")
		switch {
		case name == "gopanic" || name == "block" || strings.HasPrefix(name, "panic") || strings.HasPrefix(name, "goPanic") || strings.HasPrefix(name, "morestack"):
			return false
		case strings.HasPrefix(name, "gcWriteBarrier"):
			// These have a convention of their own, which keeps the other registers.
			now.overwrite(registerOf(x86asm.R11))
			return true
		case strings.HasPrefix(name, "duff"):
			now.overwrite(registerOf(x86asm.RDI) | registerOf(x86asm.RSI))
			return true
		case f.Entry == in.Target:
			r = w.callee(f)
		}
	}
	results := w.allResults() & (1<<r.atMost - 1)
	now.empty, now.itabs = w.allResults()&^results, r.itabs&results
	return true
}

// step applies an instruction that does not transfer control.
func (w *flow) step(in disasm.Inst, d *x86asm.Inst, now *facts) {
	to, from := registerOf(d.Args[0]), registerOf(d.Args[1])
	for _, operand := range d.Args {
		now.unread &^= registerOf(operand)
		if mem, ok := operand.(x86asm.Mem); ok {
			now.unread &^= registerOf(mem.Base) | registerOf(mem.Index)
		}
	}
	isItab := false
	switch d.Op {
	case x86asm.CMP, x86asm.TEST, x86asm.BT, x86asm.PUSH, x86asm.UCOMISD, x86asm.UCOMISS:
		return
	case x86asm.LEA:
		isItab = isErrorItab(w.bin, in.Ref)
	case x86asm.MOV:
		isItab = d.DataSize == 64 && (now.itabs&from != 0 || now.slots&w.slot(d.Args[1], false) != 0 || w.isErrorVariable(in.Ref) && to != 0)
	case x86asm.XCHG:
		now.overwrite(from)
	case 0, x86asm.MUL, x86asm.DIV, x86asm.IDIV, x86asm.CMPXCHG, x86asm.XADD,
		x86asm.MOVSB, x86asm.MOVSQ, x86asm.STOSB, x86asm.STOSQ:
		// These write to registers other than their first operand.
		now.overwrite(^registerSet(0))
	case x86asm.IMUL:
		if d.Args[1] == nil {
			now.overwrite(registerOf(x86asm.RAX) | registerOf(x86asm.RDX))
		}
	case x86asm.CWD, x86asm.CDQ, x86asm.CQO:
		now.overwrite(registerOf(x86asm.RAX) | registerOf(x86asm.RDX))
	}
	now.overwrite(to)
	if d.Op == x86asm.MOV || d.Op == x86asm.LEA || d.Op == x86asm.XOR && to == from {
		now.unread |= to
	}
	if offset, ok := stackOffset(d.Args[0]); ok {
		for i, slot := range w.slots {
			if slot+8 > offset && slot < offset+int64(d.MemBytes) {
				now.slots &^= 1 << i
			}
		}
	}
	if isItab {
		now.itabs |= to
		now.slots |= w.slot(d.Args[0], true)
	}
}

// isErrorVariable reports whether the linker put an error at a.
func (w *flow) isErrorVariable(a dwarf.Addr) bool {
	if !w.bin.Layout().Data.Contains(a) {
		return false
	}
	itab, _ := w.bin.Pointer(a)
	return isErrorItab(w.bin, itab)
}

// slot returns the bit of the stack slot that an operand names, or 0.
func (w *flow) slot(operand x86asm.Arg, add bool) uint64 {
	offset, ok := stackOffset(operand)
	if !ok {
		return 0
	}
	if i := slices.Index(w.slots, offset); i >= 0 {
		return 1 << i
	}
	if !add || len(w.slots) == 64 {
		return 0
	}
	w.slots = append(w.slots, offset)
	return 1 << (len(w.slots) - 1)
}

// stackOffset identifies a slot of the frame, as Go moves the stack pointer only
// in the prologue and the epilogue.
func stackOffset(operand x86asm.Arg) (int64, bool) {
	mem, ok := operand.(x86asm.Mem)
	return mem.Disp, ok && mem.Base == x86asm.RSP && mem.Index == 0
}
