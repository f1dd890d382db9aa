package unwind

import (
	"bytes"
	"encoding/binary"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
)

// endsInCall says whether code can end in a direct call, and how far from its end
// that call's target is. It also says whether code can end in an indirect call. On
// amd64 both may hold, since instructions cannot be decoded backwards.
func endsInCall(arch *cfi.Arch, code [8]byte) (distance int64, direct, indirect bool) {
	last := binary.LittleEndian.Uint32(code[4:])
	if arch == cfi.ARM64 {
		const bl, blr = 0x94000000, 0xd63f0000 // the mask admits blraa and its kin
		return int64(int32(last<<6)>>4) - 4, last&0xfc000000 == bl, last&0xfefff000 == blr
	}
	for length := 2; length < len(code); length++ {
		call := code[len(code)-length:]
		indirect = indirect || call[0] == 0xff && call[1]>>3&7 == 2 && 1+operandLength(call[1:]) == length
	}
	return int64(int32(last)), code[3] == 0xe8, indirect
}

// operandLength returns the size of an amd64 ModRM byte and what belongs to it.
func operandLength(operand []byte) int {
	mode, base, length := operand[0]>>6, operand[0]&7, 1
	if mode != 3 && base == 4 { // a SIB byte follows
		length++
		if len(operand) > 1 {
			base = operand[1] & 7
		}
	}
	switch {
	case mode == 1:
		return length + 1
	case mode == 2, mode == 0 && base == 5:
		return length + 4
	}
	return length
}

// inStub reports whether pc is in code that only jumps through the GOT.
func (u *Unwinder) inStub(m module, pc dwarf.Addr) bool {
	var code [16]byte
	if u.arch == cfi.AMD64 {
		const endbr64, bnd, jump = "\xf3\x0f\x1e\xfa", "\xf2", "\xff\x25"
		m.read(code[:8], pc)
		rest := bytes.TrimPrefix(bytes.TrimPrefix(code[:], []byte(endbr64)), []byte(bnd))
		return bytes.HasPrefix(rest, []byte(jump))
	}
	// A stub is adrp x16; ldr x17, [x16, #n]; add x16, x16, #n; br x17. The PLT's
	// header has the same after it has pushed x16 and x30.
	const adrp, branch, push = 0x90000010, 0xd61f0220, 0xa9bf7bf0
	for start := pc - 12; start != pc+4; start += 4 {
		m.read(code[:], start)
		if binary.LittleEndian.Uint32(code[:])&0x9f00001f == adrp && binary.LittleEndian.Uint32(code[12:]) == branch {
			m.read(code[:4], start-4)
			return binary.LittleEndian.Uint32(code[:]) != push
		}
	}
	return false
}

func (u *Unwinder) atReturn(m module, pc dwarf.Addr) bool {
	const retAMD64, retARM64 = 0xc3, 0xd65f03c0
	var code [4]byte
	m.read(code[:], pc)
	if u.arch == cfi.ARM64 {
		return binary.LittleEndian.Uint32(code[:]) == retARM64
	}
	return code[0] == retAMD64
}
