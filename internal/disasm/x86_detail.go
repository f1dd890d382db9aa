package disasm

import (
	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/dwarf"
)

// Detail returns the operands of one instruction of code, which starts at the
// address at. It reports false if x86asm does not know the instruction, or
// disagrees on its length. It is far slower than Decode; see BenchmarkDecode.
func Detail(code []byte, at dwarf.Addr, in Inst) (x86asm.Inst, bool) {
	start := uint64(in.Addr - at)
	if start >= uint64(len(code)) || uint64(in.Len) > uint64(len(code))-start {
		return x86asm.Inst{}, false
	}
	// x86asm may read past an instruction that it misunderstands.
	var padded window
	copy(padded[:], code[start:][:in.Len])
	full, err := x86asm.Decode(padded[:], 64)
	if err != nil || full.Op == 0 || full.Len != int(in.Len) {
		return x86asm.Inst{}, false
	}
	return full, true
}
