package static

import (
	"debug/elf"
	"encoding/binary"
	"io"
	"slices"

	"github.com/probe/probe/internal/dwarf"
)

// segments says which addresses keep their content while the program runs. Native
// code has no table like Go's moduledata to tell that.
type segments struct {
	readOnly  []dwarf.Range
	relocated dwarf.Range // read-only once the loader has filled in its pointers; the GOT is there
	fixed     bool        // the program is not position-independent
}

// maxSegments is how many program headers are looked at.
const maxSegments = 64

// readSegments returns as much as can be read.
func readSegments(bin *dwarf.Binary) (s segments) {
	read := func(offset uint64, into any) bool {
		return binary.Read(io.NewSectionReader(bin.File(), int64(offset), int64(binary.Size(into))), binary.LittleEndian, into) == nil
	}
	var header elf.Header64
	if !read(0, &header) {
		return s
	}
	programs := make([]elf.Prog64, min(header.Phnum, maxSegments))
	if !read(header.Phoff, programs) {
		return s
	}
	s.fixed = elf.Type(header.Type) == elf.ET_EXEC
	for _, p := range programs {
		r := dwarf.Range{Start: dwarf.Addr(p.Vaddr), End: dwarf.Addr(p.Vaddr + p.Filesz)}
		switch kind := elf.ProgType(p.Type); {
		case kind == elf.PT_GNU_RELRO:
			s.relocated = r
		case kind == elf.PT_LOAD && elf.ProgFlag(p.Flags)&elf.PF_W == 0:
			s.readOnly = append(s.readOnly, r)
		}
	}
	return s
}

// rest returns how many read-only bytes there are from a on.
func (s *segments) rest(a dwarf.Addr) dwarf.Addr {
	if i := slices.IndexFunc(s.readOnly, func(r dwarf.Range) bool { return r.Contains(a) }); i >= 0 {
		return s.readOnly[i].End - a
	}
	return 0
}

func (s *segments) isConstant(a dwarf.Addr) bool { return s.relocated.Contains(a) || s.rest(a) > 0 }
