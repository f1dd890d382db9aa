package static

import (
	"encoding/binary"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// A move is what a native instruction does with addresses. At most one of address,
// slot and from is set.
type move struct {
	address dwarf.Addr // it takes this address,
	slot    dwarf.Addr // or loads the word at this one,
	from    disasm.Reg // or copies this register,
	to      uint32     // into the registers of this set
}

// A convention is how C passes arguments on an architecture.
type convention struct {
	arguments   []disasm.Reg
	calleeSaved uint32
}

var conventions = map[string]convention{
	"amd64": {[]disasm.Reg{7, 6, 2, 1, 8, 9}, 1<<3 | 1<<5 | 0xf<<12},
	"arm64": {[]disasm.Reg{0, 1, 2, 3, 4, 5}, 0x7ff << 19},
}

// moveOf reads an instruction of the current body that does not jump.
func (s *scanner) moveOf(in *disasm.Inst) move {
	code := s.code[in.Addr-s.start:][:in.Len]
	if s.bin.Arch == "arm64" {
		return moveARM64(in, disasm.WordAt(code, 0))
	}
	m := moveAMD64(in, code)
	if in.Ref == 0 && !s.native.segments.fixed {
		m.address = 0
	}
	return m
}

func moveARM64(in *disasm.Inst, w disasm.Word) move {
	m := move{from: disasm.NoReg, to: w.Writes()}
	switch {
	case in.Op == disasm.Lea:
		m.address = in.Ref
	case w.IsMove():
		m.from = w.Rm()
	case w&0xffc00000 == 0xf9400000: // ldr
		m.slot = in.Ref
	}
	return m
}

// moveAMD64 knows only the forms of mov, lea and xor: a register that is about to
// hold a function is not set in another way. It takes any constant for an address.
func moveAMD64(in *disasm.Inst, code []byte) move {
	m, rex := move{from: disasm.NoReg}, byte(0)
	if code[0]&0xf0 == 0x40 {
		rex, code = code[0], code[1:]
	}
	if len(code) < 2 {
		return m
	}
	reg, rm, isRegister := code[1]>>3&7|rex&4<<1, code[1]&7|rex&1<<3, code[1] >= 0xc0
	switch opcode := code[0]; {
	case opcode == 0x8d:
		m.to, m.address = 1<<reg, in.Ref
	case opcode == 0x8b && isRegister:
		m.to, m.from = 1<<reg, disasm.Reg(rm)
	case opcode == 0x8b:
		m.to, m.slot = 1<<reg, in.Ref
	case opcode == 0x89 && isRegister:
		m.to, m.from = 1<<rm, disasm.Reg(reg)
	case opcode == 0x31 && isRegister:
		m.to = 1 << rm
	case opcode&^7 == 0xb8 && len(code) >= 5:
		m.to, m.address = 1<<(opcode&7|rex&1<<3), dwarf.Addr(binary.LittleEndian.Uint32(code[1:]))
	case opcode == 0xc7 && in.Ref == 0 && len(code) >= 6, opcode == 0x68 && len(code) == 5: // or push
		if m.address = dwarf.Addr(binary.LittleEndian.Uint32(code[len(code)-4:])); opcode == 0xc7 && isRegister {
			m.to = 1 << rm
		}
	}
	return m
}
