package dwarf

import (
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
