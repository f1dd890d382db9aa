package static

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// appendOpenCodedDefers appends the defer statements that do not call the
// runtime. Such a function keeps a byte on its stack with one bit for each. It
// clears that byte on entry, and a statement ends by storing it with its bit set;
// see openDeferRecord in cmd/compile/internal/ssagen.
func (s *scanner) appendOpenCodedDefers(statements []statement) []statement {
	for i, in := range s.insts {
		if in.Op != disasm.Other {
			continue
		}
		slot, zero, ok := s.byteStoreToStack(i)
		switch found := s.deferBits >= 0; {
		case ok && !found && zero:
			s.deferBits = slot
		case ok && found && slot == s.deferBits && !zero:
			// The byte is also stored before each deferred call is made. That call is
			// on the same line, which keeps the line from passing for a statement.
			statements = append(statements, statement{in.Addr, Defer})
		}
	}
	return statements
}

// runsOpenCodedDefer reports whether the indirect call at pc runs a deferred
// function, which it does just after the store that clears its bit.
func (s *scanner) runsOpenCodedDefer(pc dwarf.Addr, line int) bool {
	const maxBetween = 4
	call, _ := slices.BinarySearchFunc(s.insts, pc, func(in disasm.Inst, a dwarf.Addr) int { return cmp.Compare(in.Addr, a) })
	for i := call - 1; i >= max(0, call-1-maxBetween); i-- {
		in := s.insts[i]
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

// byteStoreToStack reports whether the i'th instruction is a MOVB from a constant or
// a register to slot(SP). It reads the bytes itself because disasm.Detail is too slow
// for whole programs.
func (s *scanner) byteStoreToStack(i int) (slot int32, zero, ok bool) {
	if s.bin.Arch == "arm64" {
		return byteStoreARM64(s.code, i)
	}
	return byteStoreAMD64(s.code[s.insts[i].Addr-s.start:][:s.insts[i].Len])
}

func byteStoreARM64(code []byte, i int) (slot int32, zero, ok bool) {
	a, ok := disasm.WordAt(code, i).Access()
	if !ok || a.Load || a.Vector || a.Size != 1 || a.Index != disasm.NoReg {
		return 0, false, false
	}
	// The assembler reaches past 4 KiB by an add just before.
	if before := disasm.WordAt(code, max(i-1, 0)); a.Base != disasm.StackOrZero && before.Rd() == a.Base {
		if n, ok := before.Sum(); ok {
			a.Base, a.Offset = before.Rn(), a.Offset+n
		}
	}
	return int32(a.Offset), a.First == disasm.StackOrZero, a.Base == disasm.StackOrZero
}

func byteStoreAMD64(inst []byte) (slot int32, zero, ok bool) {
	const (
		fromRegister = 0x88
		fromConstant = 0xc6
		baseIsSP     = 0x24 // as a SIB byte
	)
	if inst[0]&0xfb == 0x40 { // a REX prefix that extends only the source
		inst = inst[1:]
	}
	if len(inst) < 4 || inst[0] != fromRegister && inst[0] != fromConstant || inst[2] != baseIsSP {
		return 0, false, false
	}
	switch inst[1] & 0xc7 {
	case 0x44:
		slot = int32(int8(inst[3]))
	case 0x84:
		slot = int32(binary.LittleEndian.Uint32(inst[3:]))
	default:
		return 0, false, false
	}
	return slot, inst[0] == fromConstant && inst[len(inst)-1] == 0, true
}
