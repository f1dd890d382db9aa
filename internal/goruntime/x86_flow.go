package goruntime

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
)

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

func x86Stepper(w *flow) func(int, *facts) {
	details := make([]x86asm.Inst, len(w.insts))
	for i, in := range w.insts {
		// x86asm is slow, and the flow needs no operands of the other classes.
		if in.Op == disasm.Other || in.Op == disasm.Lea || in.Op == disasm.Push {
			details[i] = w.x86Detail(in)
		}
	}
	return func(i int, now *facts) { w.x86Step(w.insts[i], &details[i], now) }
}

// x86Step takes a d whose Op is 0 where x86asm does not know the instruction.
func (w *flow) x86Step(in disasm.Inst, d *x86asm.Inst, now *facts) {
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
		isItab = d.DataSize == 64 && (now.itabs&from != 0 || now.slots&w.x86Slot(d.Args[1], false) != 0 || w.isErrorVariable(in.Ref) && to != 0)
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
		now.slots &^= w.slotsIn(offset, int64(d.MemBytes))
	}
	if isItab {
		now.itabs |= to
		now.slots |= w.x86Slot(d.Args[0], true)
	}
}

// x86Slot returns the bit of the stack slot that an operand names, or 0.
func (w *flow) x86Slot(operand x86asm.Arg, add bool) uint64 {
	if offset, ok := stackOffset(operand); ok {
		return w.slot(offset, add)
	}
	return 0
}

func stackOffset(operand x86asm.Arg) (int64, bool) {
	mem, ok := operand.(x86asm.Mem)
	return mem.Disp, ok && mem.Base == x86asm.RSP && mem.Index == 0
}
