package disasm

import "github.com/probe/probe/internal/dwarf"

// TrampolineSize is the most code that Trampoline reads.
const TrampolineSize = 3 * wordSize

// Trampoline returns where arm64 code goes if it is a linker's trampoline, which
// stands between a call and a callee that is more than 128 MiB away. Both Go's
// linker and GNU's write adrp, add and br, with the scratch register x16.
func Trampoline(code []byte, at dwarf.Addr) (dwarf.Addr, bool) {
	if len(code) < TrampolineSize {
		return 0, false
	}
	page, add, jump := wordAt(code, 0), wordAt(code, 1), wordAt(code, 2)
	if !page.isADRP() || page.rd() != 16 || add&0xffc003ff != 0x91000210 || jump != 0xd61f0200 {
		return 0, false
	}
	return at&^0xfff + page.adrOffset()<<12 + dwarf.Addr(add.bits(10, 12)), true
}
