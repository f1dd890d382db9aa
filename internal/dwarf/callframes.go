package dwarf

import (
	"debug/elf"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/dwarf/cfi"
)

// FrameTables returns the call-frame information, which is valid until Close.
func (b *Binary) FrameTables() cfi.Sections {
	tables := b.loadedFrameTables()
	tables.DebugFrame = b.debugFrame()
	return tables
}

// loadedFrameTables returns the tables that the program itself has at run time.
func (b *Binary) loadedFrameTables() cfi.Sections {
	header := b.elf.frameHeader
	tables := cfi.Sections{Arch: b.Arch, EHFrameHdr: header.data, EHFrameHdrAddr: uint64(header.addr)}
	if s := b.elf.section(".eh_frame"); s != nil {
		tables.EHFrame, tables.EHFrameAddr = s.data, uint64(s.addr)
	} else if start, ok := cfi.EHFrameAddr(header.data, uint64(header.addr)); ok {
		tables.EHFrame, tables.EHFrameAddr = b.bytesFrom(Addr(start)), start
	}
	return tables
}

func (b *Binary) readDebugFrame() (data []byte) {
	// Go's linker writes one for its own code, which the pclntab describes already.
	s := b.debugSection("frame")
	if s == nil || b.pclntab != nil {
		return nil
	}
	data, err := s.decompress(b.budget)
	if err != nil {
		b.warnf("cannot read %s (%v), so some stacks may be cut", s.name, err)
		return nil
	}
	return data
}

// frameFuncs lists the functions that only .eh_frame knows of. That section is
// needed at run time, so stripping leaves it. It also gives an end to the symbols
// that have no size.
func (b *Binary) frameFuncs(unsized map[Addr]string) []Func {
	tables := b.loadedFrameTables()
	if tables.EHFrame == nil {
		return nil
	}
	var funcs []Func
	plt := b.plt()
	for _, r := range cfi.New(tables).Ranges() {
		code := Range{Addr(r.Start), Addr(r.End)}
		if b.findFunc(code.Start) != nil || b.layout.Text.Contains(code.Start) || slices.ContainsFunc(plt, func(r Range) bool { return r.Contains(code.Start) }) {
			continue
		}
		if len(funcs) == maxFuncs || b.budget.spendOnNames(2*itemSize) != nil {
			b.warnf("the call-frame tables are too large, so some functions are missing")
			break
		}
		f := nativeFunc(unsized[code.Start], code)
		funcs = append(funcs, f)
		if f.Name == "" && b.native.file == "" {
			b.native.file = b.stableName()
		}
	}
	return funcs
}

// stableName returns a name for the file that is the same by whichever link it was
// reached, and for a library also across its minor releases.
func (b *Binary) stableName() string {
	const maxName = 255
	if at := b.elf.dynamicValue(elf.DT_SONAME); at != 0 && b.file != nil {
		if name := cString(b.dynamicTable(elf.DT_STRTAB), uint32(at), maxName); len(name) > 0 {
			return string(name)
		}
	}
	return filepath.Base(b.realPath)
}
