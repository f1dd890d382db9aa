package static

import (
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// appendOpenCodedDefers appends the defer statements that do not call the
// runtime. Such a function keeps a byte on its stack with one bit for each. It
// clears that byte on entry, and a statement ends by storing it with its bit set;
// see openDeferRecord in cmd/compile/internal/ssagen.
func (s *scanner) appendOpenCodedDefers(statements []statement) []statement {
	for i, in := range s.code.Insts {
		if in.Op != disasm.Other || in.Ref != 0 {
			continue
		}
		slot, zero, ok := s.byteStoreToStack(i)
		switch found := s.deferBits >= 0; {
		case ok && !found && zero:
			s.deferBits = slot
		case ok && found && slot == s.deferBits && !zero:
			// The byte is also stored before each deferred call is made. That store
			// is not mistaken for a statement later, because the call is on its line.
			statements = append(statements, statement{in.Addr, Defer})
		}
	}
	return statements
}

// runsOpenCodedDefer reports whether the indirect call at pc runs a deferred
// function, which it does just after the store that clears its bit.
func (s *scanner) runsOpenCodedDefer(pc dwarf.Addr, line int) bool {
	const maxBetween = 4
	call, _ := s.code.Index(pc)
	for i := call - 1; i >= max(0, call-1-maxBetween); i-- {
		in := s.code.Insts[i]
		if slot, _, ok := s.byteStoreToStack(i); ok && slot == s.deferBits {
			// The store that sets the bit is on the line of the statement.
			_, storeLine := s.locator.At(in.Addr)
			return storeLine == line
		} else if in.Op != disasm.Other && in.Op != disasm.Lea && in.Op != disasm.Nop {
			break
		}
	}
	return false
}

// byteStoreToStack reports whether the i'th instruction stores one byte in the frame, at
// which offset, and whether that byte is the constant zero.
func (s *scanner) byteStoreToStack(i int) (slot int32, zero, ok bool) {
	op := s.operation(i)
	if op.Verb != disasm.Move || op.Dst.Size != 1 || !op.Dst.IsAt(op.Dst.Reg) {
		return 0, false, false
	}
	base, offset, sp := op.Dst.Reg, op.Dst.Value, s.code.Arch.SP
	zero = op.A.Kind == disasm.Constant && op.A.Value == 0
	if base != sp && base == s.code.Arch.Go.Scratch && i > 0 {
		// On arm64, the assembler reaches past 4 KiB by an add just before.
		if add := s.operation(i - 1); add.Verb == disasm.Address && add.Dst.Is(base) && add.A.IsAt(sp) {
			base, offset = sp, offset+add.A.Value
		}
	}
	return int32(offset), zero, base == sp
}
