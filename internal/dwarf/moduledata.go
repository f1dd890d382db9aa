package dwarf

import (
	"debug/elf"
	"errors"
	"slices"
)

// Layout is where a Go program keeps its code and data. A range that could not
// be confirmed is zero, as all are for other programs.
type Layout struct {
	Text, Types, NoPtrData, Data, BSS, NoPtrBSS Range
}

// Layout returns the ranges that the runtime's moduledata records.
func (b *Binary) Layout() Layout { return b.layout }

// Positions, in words, of the fields of moduledata (runtime/symtab.go) that have
// not moved since Go 1.16. Each range is a start followed by an end.
const (
	modFuncNames = 1
	modMinPC     = 20
	modText      = 22
	modNoPtrData = 24
	modData      = 26
	modBSS       = 28
	modNoPtrBSS  = 30
	modWords     = 48 // no field that is read lies past this
)

// moduleTails lists where the later fields have been. The file's own content
// chooses among them, as its version string may be missing.
var moduleTails = []struct {
	types, etypes, gofunc int
	startLines            bool // as the pclntab of those releases has
}{
	{35, 36, 38, false}, // Go 1.18
	{37, 38, 40, true},  // Go 1.20 added the coverage counters
	{37, 39, 43, true},  // Go 1.27 added the extents of descriptors and itabs
}

var errNoModule = errors.New("it was not found")

// readGo sets Go if this is a Go program, and returns its functions.
func (b *Binary) readGo() ([]Func, error) {
	module, found := b.findModule()
	if !found && b.elf.note("Go", goBuildIDNote) == nil && b.elf.section(".gopclntab") == nil && b.elf.section(".go.buildinfo") == nil {
		return nil, nil
	}
	b.Go = b.readBuildInfo()
	if !found {
		return nil, errNoModule
	}
	var words [modWords]Addr
	for i := range words {
		words[i], _ = b.Pointer(module + Addr(8*i))
	}
	// findModule saw either the stored words or the relocations, and they can differ.
	start := b.Bytes(words[0], 4)
	if start == nil {
		return nil, errNoModule
	}
	header, magic := words[0], le.Uint32(start)
	size := words[1] // if it is a slice
	if magic == magicGo12 {
		copy(words[oldModShift:], words[:])
	}
	span := func(i int) Range { return Range{words[i], words[i+1]} }

	// The table's header had the start of text too, until Go 1.26. The start of
	// the .text section is no substitute: an external linker puts C code first.
	var table *pclntab
	var funcs []Func
	var err error
	if magic == magicGo12 || magic == magicGo116 {
		table, funcs, err = b.readOldPclntab(header, size, words[modText])
	} else if table, err = newPclntab(b.bytesFrom(header), words[modText]); err == nil {
		funcs, err = table.funcs()
	}
	if err != nil {
		return nil, err
	}
	code := Range{table.entry(0), table.entry(table.count)}
	if code.Start != words[modMinPC] || code.End > words[modText+1] || !b.isCode(code) {
		return nil, errors.New("it disagrees with the runtime's module data on where the code is")
	}
	b.pclntab, b.Go.HasPclntab = table, true
	b.layout = Layout{Text: span(modText), NoPtrData: span(modNoPtrData), Data: span(modData), BSS: span(modBSS), NoPtrBSS: span(modNoPtrBSS)}
	if table.old {
		return funcs, nil // its type descriptors have other forms too
	}
	for _, tail := range moduleTails {
		types := Range{words[tail.types], words[tail.etypes]}
		// Unoptimised code has few inline trees by which to tell the layouts apart.
		if tail.startLines == table.hasStartLines && b.holds(types) && table.adoptFuncData(b.bytesFrom(words[tail.gofunc]), funcs) {
			b.layout.Types = types
			return funcs, nil
		}
	}
	b.warnf("the runtime's module data has an unknown layout, so inlined calls and types are missing; a newer probe may read them")
	return funcs, nil
}

// holds reports whether r has content, all of it in the file.
func (b *Binary) holds(r Range) bool {
	return r.Start < r.End && uint64(r.End-r.Start) <= uint64(len(b.bytesFrom(r.Start)))
}

func (b *Binary) isCode(r Range) bool {
	return b.holds(r) && b.segmentAt(r.Start).flags&elf.PF_X != 0
}

// findModule finds runtime.firstmoduledata, without sections or symbols, by its
// first two words: pointers to the pclntab's header and to the names just after
// it. A Go program embedded in this one as data does not match, because its
// pointers lead elsewhere.
func (b *Binary) findModule() (Addr, bool) {
	const maxHeaderSize = 256
	headerAt := func(a Addr) []byte {
		if h := b.Bytes(a, pclntabHeaderSize); h != nil && h[4] == 0 && h[5] == 0 && h[7] == 8 {
			return h
		}
		return nil
	}
	matches := func(header, names Addr) bool {
		if names-header-(pclntabHeaderSize-8) > maxHeaderSize {
			return false
		}
		h, position := headerAt(header), headerFuncNames
		if h != nil && le.Uint32(h) == magicGo116 {
			position = oldHeaderFuncNames
		}
		return h != nil && Addr(le.Uint64(h[position:])) == names-header
	}
	// Before Go 1.16 it starts with slices, of the table and of the index in it.
	matchesOld := func(header, index Addr) bool {
		return index-header == oldHeaderSize && headerAt(header) != nil && le.Uint32(headerAt(header)) == magicGo12
	}
	for i := len(b.relocations) - 1; i > 0; i-- {
		first, second := b.relocations[i-1], b.relocations[i]
		if second.at == first.at+8*modFuncNames && matches(first.value, second.value) ||
			second.at == first.at+8*oldModIndex && matchesOld(first.value, second.value) {
			return first.at, true
		}
	}
	for _, s := range slices.Backward(b.elf.segments) {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		for i := int(-s.addr % 8); i+32 <= len(s.data); i += 8 {
			word := func(n int) Addr { return Addr(le.Uint64(s.data[i+8*n:])) }
			if matches(word(0), word(modFuncNames)) || matchesOld(word(0), word(oldModIndex)) {
				return s.addr + Addr(i), true
			}
		}
	}
	return 0, false
}
