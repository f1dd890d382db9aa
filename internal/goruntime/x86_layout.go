package goruntime

import (
	"errors"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

func (b body) x86Detail(in disasm.Inst) x86asm.Inst {
	detail, _ := disasm.Detail(b.code, b.entry, in)
	return detail
}

func x86Stores(b body) (words []dwarf.Addr) {
	for _, in := range b.insts {
		detail := b.x86Detail(in)
		if _, toMemory := detail.Args[0].(x86asm.Mem); in.Ref != 0 && detail.Op == x86asm.MOV && toMemory {
			words = append(words, in.Ref)
		}
	}
	return words
}

// x86TLS reads how runtime.morestack loads g: from %fs:offset, or, in
// position-independent code, from %fs:(reg) just after reg is set to a constant.
func x86TLS(bin *dwarf.Binary) (slot int32, err error) {
	morestack, err := decode(bin, "runtime.morestack")
	if err != nil {
		return 0, err
	}
	var previous x86asm.Inst
	for _, in := range morestack.insts {
		detail := morestack.x86Detail(in)
		if mem, ok := detail.Args[1].(x86asm.Mem); ok && mem.Segment == x86asm.FS {
			constant, isConstant := previous.Args[1].(x86asm.Imm)
			switch {
			case mem.Base == 0:
				slot = int32(mem.Disp)
			case previous.Op == x86asm.MOV && previous.Args[0] == mem.Base && isConstant:
				slot = int32(mem.Disp + int64(constant))
			}
			break
		}
		previous = detail
	}
	if slot >= 0 {
		return 0, errors.New("runtime.morestack does not load g from a fixed thread-local slot")
	}
	return slot, nil
}
