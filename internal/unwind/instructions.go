package unwind

import (
	"bytes"
	"encoding/binary"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
)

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
