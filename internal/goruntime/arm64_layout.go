package goruntime

import (
	"errors"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// arm64Global returns the global address that a, the access of instruction i, is
// to, or 0. A pair, and before Go 1.20 any access, takes it whole from the
// instruction before.
func (b body) arm64Global(i int, a disasm.Access) dwarf.Addr {
	if ref := b.insts[i].Ref; ref != 0 || i == 0 {
		return ref
	}
	if before := b.insts[i-1]; before.Op == disasm.Lea && disasm.WordAt(b.code, i-1).Rd() == a.Base && a.Index == disasm.NoReg {
		return before.Ref + dwarf.Addr(a.Offset)
	}
	return 0
}

func arm64Stores(b body) (words []dwarf.Addr) {
	for i, in := range b.insts {
		a, ok := disasm.WordAt(b.code, i).Access()
		if !ok || in.Op == disasm.Data || a.Load || a.Size != 8 {
			continue
		}
		if at := b.arm64Global(i, a); at != 0 && a.Second != disasm.NoReg {
			words = append(words, at, at+8)
		} else if at != 0 {
			words = append(words, at)
		}
	}
	return words
}

// arm64TLS reads runtime.load_g, which returns at once unless runtime.iscgo is
// set. Otherwise it loads g from the thread pointer plus a constant, which the
// linker builds in one or two moves.
func arm64TLS(bin *dwarf.Binary) (int32, error) {
	const (
		gRegister         = 28
		readThreadPointer = 0xd53bd040 // mrs x0, tpidr_el0
		moveKeeping       = 0xf2800000 // movk, to the low 16 bits
		maxSlot           = 1 << 30
	)
	loadG, err := decode(bin, "runtime.load_g")
	if err != nil {
		return 0, err
	}
	var iscgo dwarf.Addr
	constants, threadPointer := map[disasm.Reg]uint64{}, disasm.NoReg
	for i := range loadG.insts {
		w := disasm.WordAt(loadG.code, i)
		a, isAccess := w.Access()
		n, isConstant := w.Constant()
		high, known := constants[w.Rd()]
		slot := constants[a.Index]
		delete(constants, w.Rd())
		switch {
		case isConstant:
			constants[w.Rd()] = n
		case w&0xffe00000 == moveKeeping && known:
			constants[w.Rd()] = high&^0xffff | uint64(w.Bits(5, 16))
		case w&^31 == readThreadPointer:
			threadPointer = w.Rd()
		case isAccess && a.Load && a.Size == 1:
			iscgo = loadG.arm64Global(i, a)
		case isAccess && a.Load && a.First == gRegister && a.Base == threadPointer && iscgo != 0 && slot > 0 && slot < maxSlot:
			// Package runtime/cgo gives the variable its value, and without that it is in bss.
			if value := bin.Bytes(iscgo, 1); value == nil || value[0] == 0 {
				return 0, nil
			}
			return int32(slot), nil
		}
	}
	return 0, errors.New("runtime.load_g does not load g from a fixed thread-local slot")
}
