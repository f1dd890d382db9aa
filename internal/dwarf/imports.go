package dwarf

import (
	"bytes"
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
	var resolvers map[Addr]nativeSymbol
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
					resolvers = b.resolvers()
				}
				name = resolvers[Addr(le.Uint64(table[16:]))].name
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

// resolvers returns the symbol of each IFUNC resolver, by address. A resolver
// chooses an implementation at load time, and has the name of the result: memcpy.
func (b *Binary) resolvers() map[Addr]nativeSymbol {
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
	return best
}

var pltSections = []string{".plt", ".plt.sec", ".plt.got", ".iplt"}

// plt returns the sections that hold stubs.
func (b *Binary) plt() []Range {
	var ranges []Range
	for _, name := range pltSections {
		if s := b.elf.section(name); s != nil {
			if r := (Range{s.addr, s.addr + Addr(len(s.data))}); b.isCode(r) {
				ranges = append(ranges, r)
			}
		}
	}
	return ranges
}

// findStubs reads which slot each stub jumps through. Counting entries would
// not do: their order and size differ by linker and by hardening option.
func (b *Binary) findStubs(imports []Import) {
	decode, step, longest := stubAMD64, Addr(8), Addr(16)
	if b.Arch == "arm64" {
		decode, step, longest = stubARM64, 4, 24
	}
	for _, section := range b.plt() {
		code := b.Bytes(section.Start, int(section.End-section.Start))
		var previous *Range
		for at := Addr(0); at < Addr(len(code)); at += step {
			pc := section.Start + at
			slot, size := decode(code[at:], pc)
			if size == 0 {
				continue
			}
			if previous != nil {
				previous.End = min(previous.End, pc)
			}
			if i, ok := slices.BinarySearchFunc(imports, slot, func(im Import, slot Addr) int { return cmp.Compare(im.Slot, slot) }); ok {
				previous = &imports[i].Stub
				*previous = Range{pc, pc + min(longest, section.End-pc)}
			}
			at += (size - 1) / step * step
		}
	}
}

// stubAMD64 returns the slot of the stub that code starts with, and how many
// bytes told that. The size is 0 if it is no stub.
func stubAMD64(code []byte, pc Addr) (slot, size Addr) {
	rest := bytes.TrimPrefix(code, []byte{0xf3, 0x0f, 0x1e, 0xfa}) // endbr64
	if len(rest) >= 6 && rest[0] == 0x41 && rest[1] == 0xbb {
		rest = rest[6:] // mov $index, %r11d, as mold writes
	}
	rest = bytes.TrimPrefix(rest, []byte{0xf2}) // bnd
	if len(rest) < 6 || rest[0] != 0xff || rest[1] != 0x25 {
		return 0, 0
	}
	size = Addr(len(code) - len(rest) + 6) // up to the end of jmp *slot(%rip)
	return pc + size + Addr(int32(le.Uint32(rest[2:]))), size
}

// stubARM64 is stubAMD64 for `adrp x16, page; ldr x17, [x16, offset]`.
func stubARM64(code []byte, pc Addr) (slot, size Addr) {
	const btiC = 0xd503245f
	if len(code) >= 4 && le.Uint32(code) == btiC {
		code, pc, size = code[4:], pc+4, 4
	}
	if len(code) < 8 {
		return 0, 0
	}
	adrp, ldr := le.Uint32(code), le.Uint32(code[4:])
	if adrp&0x9f00001f != 0x90000010 || ldr&0xffc003ff != 0xf9400211 {
		return 0, 0
	}
	// The signed count of pages has its high 19 bits at bit 5, and its low 2 at bit 29.
	pages := int64(int32(adrp<<8)>>13)<<2 | int64(adrp>>29&3)
	return pc&^0xfff + Addr(pages<<12) + Addr(ldr>>10&0xfff)*8, size + 8
}
