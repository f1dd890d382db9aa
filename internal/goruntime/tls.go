package goruntime

import (
	"errors"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// gLoad is how the runtime loads g from thread-local storage. It is zero if unknown.
type gLoad struct {
	slot  int64      // the offset from the thread pointer, if that is a constant
	entry dwarf.Addr // or else the word of the global offset table that holds it
	// iscgo is the address of runtime.iscgo on arm64, where g is there only if that is set.
	iscgo dwarf.Addr
}

// gLoader names a function that loads g in that way.
func gLoader(bin *dwarf.Binary) string {
	if bin.Arch == "arm64" {
		return "runtime.load_g"
	}
	return "runtime.morestack"
}

// readGLoad follows a function up to its first load from thread-local storage. The offset
// is in that instruction, or in a register that the ones before it have set.
func readGLoad(body *disasm.Body) gLoad {
	var offsets [32]gLoad // what each register would give as the offset
	var iscgo dwarf.Addr
	threadPointer := disasm.NoReg
	for i := range body.Insts {
		op := &body.Operations(nil, i)[0]
		from, loads := &op.A, op.Verb == disasm.Move && op.A.Kind == disasm.Memory
		var value gLoad
		switch {
		case loads && (from.Space == disasm.ThreadLocal || from.Reg == threadPointer && threadPointer != disasm.NoReg):
			for r := range (op.Reads &^ disasm.SetOf(threadPointer)).All() {
				value = offsets[r]
			}
			return gLoad{value.slot + from.Value, value.entry, iscgo}
		case loads && from.Size == 1:
			iscgo = globalAddress(body, i, from)
		case loads:
			value.entry = globalAddress(body, i, from)
		case op.Verb == disasm.Move && from.Kind == disasm.Constant:
			value.slot = from.Value
		case op.Verb == disasm.Insert && from.Kind == disasm.Register:
			value.slot = op.Inserted(offsets[from.Reg].slot)
		case op.Verb == disasm.Address && from.Space == disasm.ThreadLocal:
			threadPointer = op.Dst.Reg
		}
		for r := range op.Writes.All() {
			offsets[r] = value
		}
	}
	return gLoad{}
}

// findTLS is for an executable, whose linker has fixed the slot. That is below the thread
// pointer on amd64, and above it on arm64.
func (l *Layout) findTLS(bin *dwarf.Binary) error {
	const maxSlot = 1 << 30
	body, err := decode(bin, gLoader(bin))
	if err != nil {
		return err
	}
	load := readGLoad(body)
	plausible := -maxSlot < load.slot && load.slot < 0
	if body.Arch == disasm.ARM64 {
		plausible = 0 < load.slot && load.slot < maxSlot && load.iscgo != 0
	}
	if !plausible {
		return errors.New(gLoader(bin) + " does not load g from a fixed thread-local slot")
	}
	// Package runtime/cgo gives iscgo its value. Without that package, it is in bss.
	if iscgo := bin.Bytes(load.iscgo, 1); body.Arch != disasm.ARM64 || iscgo != nil && iscgo[0] != 0 {
		l.TLS = int32(load.slot)
	}
	return nil
}

// tlsEntry returns the word of a library's global offset table that holds the slot, or 0.
func tlsEntry(bin *dwarf.Binary) dwarf.Addr {
	body, err := decode(bin, gLoader(bin))
	if err != nil {
		return 0
	}
	return readGLoad(body).entry
}
