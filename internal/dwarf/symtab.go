package dwarf

import (
	"bytes"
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
	local bool
	names []byte // the string table
	name  uint32
}

// symbols yields those of the file, and then those of its debug file.
func (b *Binary) symbols() iter.Seq[symbol] {
	return func(yield func(symbol) bool) {
		_ = b.elf.symbols(elf.SHT_SYMTAB, yield) && b.elf.symbols(elf.SHT_DYNSYM, yield) &&
			b.debug.symtab != nil && b.debug.symtab.symbols(elf.SHT_SYMTAB, yield)
	}
}

func (e *elfFile) symbols(kind elf.SectionType, yield func(symbol) bool) bool {
	i := slices.IndexFunc(e.sections, func(s section) bool { return s.kind == kind })
	if i < 0 || int(e.sections[i].link) >= len(e.sections) {
		return true
	}
	names := e.sections[e.sections[i].link].data
	for d := e.sections[i].data; len(d) >= elf.Sym64Size; d = d[elf.Sym64Size:] {
		if elf.SectionIndex(le.Uint16(d[6:])) == elf.SHN_UNDEF {
			continue
		}
		start, size := Addr(le.Uint64(d[8:])), Addr(le.Uint64(d[16:]))
		if !yield(symbol{Range{start, start + size}, elf.ST_TYPE(d[4]), elf.ST_BIND(d[4]) == elf.STB_LOCAL, names, le.Uint32(d)}) {
			return false
		}
	}
	return true
}

// IsResolver reports whether the file's own symbols give a function the type STT_GNU_IFUNC.
func (b *Binary) IsResolver(f *Func) bool {
	isOther := func(s symbol) bool { return s.kind != elf.STT_GNU_IFUNC || s.Start != f.Entry }
	return !b.elf.symbols(elf.SHT_DYNSYM, isOther) || !b.elf.symbols(elf.SHT_SYMTAB, isOther)
}

func (b *Binary) hasSymtab() bool { return b.elf.section(".symtab") != nil || b.debug.symtab != nil }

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

// nativeSymbol is one of the names that a function can have.
type nativeSymbol struct {
	Range
	name  string
	local bool
}

func newNativeSymbol(s symbol, name []byte) nativeSymbol {
	name, _, _ = bytes.Cut(name, []byte("@")) // .symtab spells out versions: memcpy@@GLIBC_2.14
	return nativeSymbol{s.Range, string(name), s.local}
}

// compareByPublicName puts first the name that people know: malloc before __libc_malloc.
func compareByPublicName(x, y nativeSymbol) int {
	if x.local != y.local {
		if x.local {
			return 1
		}
		return -1
	}
	underscores := func(name string) int { return len(name) - len(strings.TrimLeft(name, "_")) }
	return cmp.Or(cmp.Compare(underscores(x.name), underscores(y.name)), cmp.Compare(len(x.name), len(y.name)), strings.Compare(x.name, y.name))
}

// symbolFuncs lists the functions in the symbol tables that the pclntab does not
// cover, by address and then with the most public name first. Those without a
// size are returned apart, since their end would be a guess.
func (b *Binary) symbolFuncs() (funcs []Func, unsized map[Addr]string) {
	var goText Range
	if b.Go != nil && b.pclntab == nil {
		goText.Start, _ = b.Symbol("runtime.text")
		goText.End, _ = b.Symbol("runtime.etext")
	}
	var symbols []nativeSymbol
	// Symbols can share the bytes of their names, which copying would multiply.
	nameBudget := min(maxNameTable, 2*(len(b.data)+b.debug.symtabSize))
	for s := range b.symbols() {
		if s.kind != elf.STT_FUNC || s.End < s.Start || b.layout.Text.Contains(s.Start) {
			continue
		}
		name := cString(s.names, s.name, maxNameSize)
		if name == nil {
			nameBudget -= min(len(s.names), maxNameSize) // what the search for its end cost
		}
		// The factor of two is for its demangled name.
		nameBudget -= len(name)
		if nameBudget < 0 || len(symbols) == maxFuncs || b.budget.spendOnNames(2*(itemSize+len(name))) != nil {
			b.warnf("the symbol table is damaged or too large, so some functions are missing")
			break
		}
		if goText.Contains(s.Start) {
			symbols = append(symbols, nativeSymbol{s.Range, string(name), false})
		} else if native := newNativeSymbol(s, name); native.name != "" {
			symbols = append(symbols, native)
		}
	}
	slices.SortFunc(symbols, func(x, y nativeSymbol) int {
		if x.Start != y.Start {
			return cmp.Compare(x.Start, y.Start)
		}
		return compareByPublicName(x, y)
	})
	funcs, unsized = make([]Func, 0, len(symbols)), map[Addr]string{}
	for _, s := range symbols {
		switch {
		case s.End == s.Start:
			unsized[s.Start] = cmp.Or(unsized[s.Start], s.name)
		case !goText.Contains(s.Start):
			funcs = append(funcs, nativeFunc(s.name, s.Range))
		default:
			isAssembly := strings.HasSuffix(s.name, ".abi0") // or a wrapper with its calling convention
			funcs = append(funcs, Func{Name: s.name, Entry: s.Start, End: s.End, Flags: FuncAssembly.when(isAssembly)})
		}
	}
	return funcs, unsized
}

// VariableNames returns the names that the symbol table gives to variables of a
// size, by address. It is empty for a stripped file.
func (b *Binary) VariableNames(size uint64, wanted func(Addr) bool) map[Addr]string {
	names := map[Addr]string{}
	for s := range b.symbols() {
		if s.kind == elf.STT_OBJECT && uint64(s.End-s.Start) == size && wanted(s.Start) {
			names[s.Start] = string(cString(s.names, s.name, maxPathSize))
		}
	}
	return names
}
