package goruntime

import "github.com/probe/probe/internal/disasm"

// arm64Set is empty for NoReg, and for the stack pointer or zero.
func arm64Set(r disasm.Reg) registerSet { return 1 << r &^ (1 << disasm.StackOrZero) }

func arm64Stepper(w *flow) func(int, *facts) {
	return func(i int, now *facts) {
		in, word := w.insts[i], disasm.WordAt(w.code, i)
		if a, ok := word.Access(); ok {
			w.arm64Access(i, a, now)
			return
		}
		const keepsTheRest = 0x72800000 // movk, which completes a constant
		to, isItab := arm64Set(word.Rd()), false
		_, isSet := word.Constant()
		switch {
		case isSet, word&0x7f800000 == keepsTheRest:
			isSet = true
		case in.Op == disasm.Lea:
			isSet, isItab = true, isErrorItab(w.bin, in.Ref)
		case word.IsMove():
			isSet, isItab = true, now.itabs&arm64Set(word.Rm()) != 0
			now.unread &^= arm64Set(word.Rm())
		default:
			// Whatever could be an operand is taken for one, which only proves less.
			now.unread &^= to | arm64Set(word.Rn()) | arm64Set(word.Rm()) | arm64Set(disasm.Reg(word.Bits(10, 5)))
		}
		now.overwrite(registerSet(word.Writes()))
		if isSet {
			now.unread |= to
		}
		if isItab {
			now.itabs |= to
		}
	}
}

func (w *flow) arm64Access(i int, a disasm.Access, now *facts) {
	now.unread &^= arm64Set(a.Base) | arm64Set(a.Index)
	onStack := a.Base == disasm.StackOrZero && a.Index == disasm.NoReg && a.Advance == 0
	for n, r := range []disasm.Reg{a.First, a.Second} {
		if r == disasm.NoReg {
			break
		}
		offset, set := a.Offset+int64(n)*a.Size, arm64Set(r)
		if a.Vector {
			set = 0
		}
		if a.Load {
			now.overwrite(set)
			now.unread |= set
			if a.Size == 8 && (onStack && now.slots&w.slot(offset, false) != 0 || n == 0 && w.isErrorVariable(w.arm64Global(i, a))) {
				now.itabs |= set
			}
			continue
		}
		now.unread &^= set
		if onStack {
			now.slots &^= w.slotsIn(offset, a.Size)
			if a.Size == 8 && now.itabs&set != 0 {
				now.slots |= w.slot(offset, true)
			}
		}
	}
	if a.Advance != 0 {
		now.overwrite(arm64Set(a.Base))
	}
}
