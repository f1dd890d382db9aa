package dwarf

import (
	"debug/elf"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/dwarf/cfi"
)

// frameFuncs lists the functions that .eh_frame has and nothing else does. It is
// needed at run time, so stripping leaves it. Symbols without a size get one here.
func (b *Binary) frameFuncs(unsized map[Addr]string) []Func {
	tables := b.loadedFrameTables()
	if tables.EHFrame == nil {
		return nil
	}
	var funcs []Func
	plt := b.plt()
	for _, r := range cfi.New(tables).Ranges() {
		code := Range{Addr(r.Start), Addr(r.End)}
		if b.rawFuncAt(code.Start) != nil || b.layout.Text.Contains(code.Start) || slices.ContainsFunc(plt, func(r Range) bool { return r.Contains(code.Start) }) {
			continue
		}
		if len(funcs) == maxFuncs || b.budget.spend(2*itemSize, true) != nil {
			b.warnf("the call-frame tables are too large, so some functions are missing")
			break
		}
		f := nativeFunc(unsized[code.Start], code)
		if funcs = append(funcs, f); f.Name == "" && b.native.file == "" {
			b.native.file = b.ownName()
		}
	}
	return funcs
}

// ownName returns a name for the file that is the same by whichever link it was
// reached, and for a library also across its minor releases.
func (b *Binary) ownName() string {
	const maxName = 255
	if at := b.elf.dynamicValue(elf.DT_SONAME); at != 0 && b.file != nil {
		if name := cString(b.dynamicTable(elf.DT_STRTAB), uint32(at), maxName); len(name) > 0 {
			return string(name)
		}
	}
	return filepath.Base(b.realPath)
}
