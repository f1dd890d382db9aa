package uprobe

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"io"

	"github.com/probe/probe/internal/dwarf"
)

// isResolver reports whether a symbol at a function is of type STT_GNU_IFUNC. It
// holds no table in memory, as debug/elf's Symbols would.
func isResolver(bin *dwarf.Binary, fn *dwarf.Func) bool {
	const maxTable = 256 << 20
	f, err := elf.NewFile(bin.File())
	if err != nil {
		return false
	}
	symbol := make([]byte, elf.Sym64Size)
	for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
		table := f.SectionByType(kind)
		if table == nil {
			continue
		}
		r := bufio.NewReaderSize(io.NewSectionReader(bin.File(), int64(table.Offset), int64(min(table.FileSize, maxTable))), 64<<10)
		for _, err := io.ReadFull(r, symbol); err == nil; _, err = io.ReadFull(r, symbol) {
			if elf.ST_TYPE(symbol[4]) == elf.STT_GNU_IFUNC && binary.LittleEndian.Uint64(symbol[8:]) == uint64(fn.Entry) {
				return true
			}
		}
	}
	return false
}
