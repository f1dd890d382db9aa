package dwarf

import (
	"cmp"
	"debug/elf"
	"iter"
	"slices"
	"strings"
)

// symbol is a defined entry of .symtab or .dynsym.
type symbol struct {
	Range
	kind  elf.SymType
	names []byte // the string table
	name  uint32
}

func (b *Binary) symbols() iter.Seq[symbol] {
	return func(yield func(symbol) bool) {
		sections := b.elf.sections
		for _, kind := range []elf.SectionType{elf.SHT_SYMTAB, elf.SHT_DYNSYM} {
			i := slices.IndexFunc(sections, func(s section) bool { return s.kind == kind })
			if i < 0 || int(sections[i].link) >= len(sections) {
				continue
			}
			names := sections[sections[i].link].data
			for d := sections[i].data; len(d) >= elf.Sym64Size; d = d[elf.Sym64Size:] {
				if elf.SectionIndex(le.Uint16(d[6:])) == elf.SHN_UNDEF {
					continue
				}
				start, size := Addr(le.Uint64(d[8:])), Addr(le.Uint64(d[16:]))
				if !yield(symbol{Range{start, start + size}, elf.ST_TYPE(d[4]), names, le.Uint32(d)}) {
					return
				}
			}
		}
	}
}

// Symbol returns the address of a function or variable in the symbol table,
// which it scans. A stripped file has only those that it exports.
func (b *Binary) Symbol(name string) (Addr, bool) {
	for s := range b.symbols() {
		if s.kind == elf.STT_TLS || s.kind == elf.STT_FILE {
			continue // their values are not addresses
		}
		if text := cString(s.names, s.name, len(name)); len(text) > 0 && string(text) == name {
			return s.Start, true
		}
	}
	return 0, false
}

// symbolFuncs lists the functions in the symbol tables that the pclntab does not
// cover, the most readable names first.
func (b *Binary) symbolFuncs() []Func {
	var goText Range
	if b.Go != nil && b.pclntab == nil {
		goText.Start, _ = b.Symbol("runtime.text")
		goText.End, _ = b.Symbol("runtime.etext")
	}
	var funcs []Func
	// Symbols can share the bytes of their names, which copying would multiply.
	nameBudget := min(maxNameTable, 2*len(b.data))
	for s := range b.symbols() {
		// A symbol without a size is left out, since its end would be a guess.
		if s.kind != elf.STT_FUNC || s.End <= s.Start || b.layout.Text.Contains(s.Start) {
			continue
		}
		name := cString(s.names, s.name, maxNameSize)
		if name == nil {
			nameBudget -= min(len(s.names), maxNameSize)
		}
		if nameBudget -= len(name); nameBudget < 0 || len(funcs) == maxFuncs {
			b.warnf("the symbol table is damaged or too large, so some functions are missing")
			break
		}
		f := Func{Name: string(name), Entry: s.Start, End: s.End, Flags: FuncNative}
		if goText.Contains(s.Start) {
			f.Flags = 0
			if strings.HasSuffix(f.Name, ".abi0") {
				f.Flags = FuncAssembly // or a wrapper for assembly to call, with the same registers
			}
		}
		funcs = append(funcs, f)
	}
	// Of __libc_malloc and malloc, people know the second.
	underscores := func(f Func) int { return len(f.Name) - len(strings.TrimLeft(f.Name, "_")) }
	slices.SortStableFunc(funcs, func(x, y Func) int {
		return cmp.Or(cmp.Compare(underscores(x), underscores(y)), cmp.Compare(len(x.Name), len(y.Name)))
	})
	return funcs
}
