package dwarf

import (
	"cmp"
	"debug/elf"
	"slices"
)

const maxImports = 1 << 18

// Import is a function that is called through a pointer which the loader fills
// in. A library calls its own exported functions that way too.
type Import struct {
	Name string // as Func.Name would have it
	Stub Range  // its code in the PLT; empty if callers read Slot themselves
	Slot Addr   // in the GOT
}

// Imports returns the imported functions in order of Slot. The slice is shared,
// and must not be changed.
func (b *Binary) Imports() []Import { return b.imports() }

// dynamicValue returns the value of a tag in the dynamic segment, or 0.
func (e *elfFile) dynamicValue(tag elf.DynTag) uint64 {
	for d := e.dynamic; len(d) >= 16 && elf.DynTag(le.Uint64(d)) != elf.DT_NULL; d = d[16:] {
		if elf.DynTag(le.Uint64(d)) == tag {
			return le.Uint64(d[8:])
		}
	}
	return 0
}

// dynamicTable returns the bytes from where a tag points to the end of that segment.
func (b *Binary) dynamicTable(tag elf.DynTag) []byte {
	if at := b.elf.dynamicValue(tag); at != 0 {
		return b.bytesFrom(Addr(at))
	}
	return nil
}

func (b *Binary) readImports() []Import {
	jumpSlot, globalData, indirect := uint32(elf.R_X86_64_JMP_SLOT), uint32(elf.R_X86_64_GLOB_DAT), uint32(elf.R_X86_64_IRELATIVE)
	if b.Arch == "arm64" {
		jumpSlot, globalData, indirect = uint32(elf.R_AARCH64_JUMP_SLOT), uint32(elf.R_AARCH64_GLOB_DAT), uint32(elf.R_AARCH64_IRELATIVE)
	}
	tables := [][]byte{
		slice(b.dynamicTable(elf.DT_JMPREL), 0, b.elf.dynamicValue(elf.DT_PLTRELSZ)),
		slice(b.dynamicTable(elf.DT_RELA), 0, b.elf.dynamicValue(elf.DT_RELASZ)), //nolint:misspell // the ELF name
	}
	if s := b.elf.section(".rela.plt"); s != nil && tables[0] == nil { //nolint:misspell // the ELF name
		tables[0] = s.data // a static program applies these itself
	}
	symbols, names := b.dynamicTable(elf.DT_SYMTAB), b.dynamicTable(elf.DT_STRTAB)
	var resolvers map[Addr]string
	var imports []Import
	nameBudget := 2 * len(b.data) // many relocations can name one symbol
	for _, table := range tables {
		for ; len(table) >= relaSize && len(imports) < maxImports && nameBudget > 0; table = table[relaSize:] {
			var name string
			switch info := le.Uint64(table[8:]); elf.R_TYPE64(info) {
			case jumpSlot, globalData:
				s := slice(symbols, uint64(elf.R_SYM64(info))*elf.Sym64Size, elf.Sym64Size)
				if s == nil || !slices.Contains([]elf.SymType{elf.STT_FUNC, elf.STT_GNU_IFUNC, elf.STT_NOTYPE}, elf.ST_TYPE(s[4])) {
					continue
				}
				name = string(cString(names, le.Uint32(s), maxMangledSize))
				if name == "" {
					nameBudget -= min(len(names), maxMangledSize) // what the search for its end cost
				}
			case indirect:
				if resolvers == nil {
					resolvers = b.resolverNames()
				}
				name = resolvers[Addr(le.Uint64(table[16:]))]
			}
			nameBudget -= len(name)
			if name != "" {
				imports = append(imports, Import{Name: NativeName(name), Slot: Addr(le.Uint64(table))})
			}
		}
	}
	slices.SortFunc(imports, func(x, y Import) int { return cmp.Compare(x.Slot, y.Slot) })
	imports = slices.CompactFunc(imports, func(x, y Import) bool { return x.Slot == y.Slot })
	b.findStubs(imports)
	return imports
}

// resolverNames returns the name of each IFUNC resolver, by address. A resolver
// chooses an implementation at load time, and has the name of the result: memcpy.
func (b *Binary) resolverNames() map[Addr]string {
	const maxResolvers, maxName = 1 << 14, 256
	best := map[Addr]nativeSymbol{}
	for s := range b.symbols() {
		if s.kind != elf.STT_GNU_IFUNC || len(best) == maxResolvers {
			continue
		}
		candidate := newNativeSymbol(s, cString(s.names, s.name, maxName))
		if other, ok := best[s.Start]; candidate.name != "" && (!ok || compareByPublicName(candidate, other) < 0) {
			best[s.Start] = candidate
		}
	}
	names := make(map[Addr]string, len(best))
	for at, s := range best {
		names[at] = s.name
	}
	return names
}
