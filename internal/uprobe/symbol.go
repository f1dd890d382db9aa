package uprobe

import (
	"bufio"
	"debug/elf"
	"encoding/binary"
	"io"
	"iter"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// isResolver reports whether the symbol at a function is of type STT_GNU_IFUNC.
func isResolver(bin *dwarf.Binary, fn *dwarf.Func) bool {
	for kind := range symbolsAt(bin, fn.Entry) {
		if kind == elf.STT_GNU_IFUNC {
			return true
		}
	}
	return false
}

// isSecondPart reports whether a body is what GCC calls NAME.part.N.
func isSecondPart(bin *dwarf.Binary, fn *dwarf.Func) bool {
	for _, name := range symbolsAt(bin, fn.Entry) {
		if strings.Contains(name, ".part.") {
			return true
		}
	}
	return false
}

// symbolsAt yields the types and the unaltered names of the symbols at an address.
// It holds no table in memory, as debug/elf's Symbols would.
func symbolsAt(bin *dwarf.Binary, addr dwarf.Addr) iter.Seq2[elf.SymType, string] {
	const maxTable, maxName = 256 << 20, 4096
	return func(yield func(elf.SymType, string) bool) {
		f, err := elf.NewFile(bin.File())
		if err != nil {
			return
		}
		for _, kind := range []elf.SectionType{elf.SHT_DYNSYM, elf.SHT_SYMTAB} {
			table := f.SectionByType(kind)
			if table == nil || int(table.Link) >= len(f.Sections) {
				continue
			}
			r := bufio.NewReaderSize(io.NewSectionReader(bin.File(), int64(table.Offset), int64(min(table.FileSize, maxTable))), 64<<10)
			for symbol := make([]byte, elf.Sym64Size); ; {
				if _, err := io.ReadFull(r, symbol); err != nil {
					break
				}
				if binary.LittleEndian.Uint64(symbol[8:]) != uint64(addr) {
					continue
				}
				text := make([]byte, maxName)
				_, _ = bin.File().ReadAt(text, int64(f.Sections[table.Link].Offset)+int64(binary.LittleEndian.Uint32(symbol)))
				if name, _, _ := strings.Cut(string(text), "\x00"); !yield(elf.ST_TYPE(symbol[4]), name) {
					return
				}
			}
		}
	}
}
