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

// HasOldPclntab reports whether the function table is of a release before Go 1.18.
// Of such a program, only the functions, lines and frame sizes are read.
func (b *Binary) HasOldPclntab() bool { return b.pclntab != nil && b.pclntab.old }

// DictionaryFollowsReceiver reports whether a method of a generic type takes its
// dictionary second, as since Go 1.20, and not first.
func (b *Binary) DictionaryFollowsReceiver() bool { return b.pclntab != nil && b.pclntab.hasStartLines }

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

// laterFields lists the positions that the remaining fields have had. Each is tried
// against the file's content, since its version string may be missing.
var laterFields = []struct {
	types, etypes, gofunc int
	startLines            bool // as the table of those releases has
}{
	{35, 36, 38, false}, // Go 1.18
	{37, 38, 40, true},  // Go 1.20 added the coverage counters
	{37, 39, 43, true},  // Go 1.27 added the extents of descriptors and itabs
}

var errNoTable = errors.New("it was not found")

// readGo sets b.Go if this is a Go program, and returns its functions.
func (b *Binary) readGo() ([]Func, error) {
	module, found := b.findModule()
	if !found && b.elf.note("Go", goBuildIDNote) == nil && b.elf.section(".gopclntab") == nil && b.elf.section(".go.buildinfo") == nil {
		return nil, nil
	}
	b.Go = b.readBuildInfo()
	if !found {
		return nil, errNoTable
	}
	table, layout, err := b.readModule(module)
	if err != nil {
		return nil, err
	}
	funcs, err := table.funcs()
	if err != nil {
		return nil, err
	}
	if table.warning != "" {
		b.warnf("%s", table.warning)
	}
	b.pclntab, b.layout, b.Go.HasPclntab = table, layout, true
	return funcs, nil
}

// modulePrefixSize is how many bytes of the module data moduleIndex needs to see.
const modulePrefixSize = 32

// findModule looks for the runtime's moduledata among the relocations, and then
// in the writable data.
func (b *Binary) findModule() (Addr, bool) {
	for i := len(b.relocations) - 1; i > 0; i-- {
		first, second := b.relocations[i-1], b.relocations[i]
		var relocated [modulePrefixSize]byte
		if gap := second.at - first.at; gap > 0 && gap%8 == 0 && gap < modulePrefixSize {
			le.PutUint64(relocated[:], uint64(first.value))
			le.PutUint64(relocated[gap:], uint64(second.value))
			if b.moduleIndex(relocated[:]) == 0 {
				return first.at, true
			}
		}
	}
	for _, s := range slices.Backward(b.elf.segments) {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		padding := min(int(-s.addr%8), len(s.data))
		if i := b.moduleIndex(s.data[padding:]); i >= 0 {
			return s.addr + Addr(padding+i), true
		}
	}
	return 0, false
}

// moduleIndex returns where in data runtime.firstmoduledata starts, or -1. It needs
// neither sections nor symbols: the first word points to the table's header, and
// one of the next three to what follows the header. A Go program embedded as data
// in this one does not match, because its pointers lead elsewhere.
func (b *Binary) moduleIndex(data []byte) int {
	const shortestHeader, longestGap = headerSize - 8, 256
	for at := 0; len(data) >= modulePrefixSize; at, data = at+8, data[8:] {
		header := le.Uint64(data)
		toNames, toIndex := le.Uint64(data[8*modFuncNames:])-header, le.Uint64(data[8*oldModIndex:])-header
		namesFollow := toNames-shortestHeader <= longestGap
		if !namesFollow && toIndex != oldHeaderSize {
			continue
		}
		// After the magic number come two zeros, the quantum and the size of a pointer.
		h := b.bytesFrom(Addr(header))
		if len(h) < headerSize || h[4] != 0 || h[5] != 0 || h[7] != 8 {
			continue
		}
		magic, parts := le.Uint32(h), headerParts
		if magic == magicGo116 {
			parts = oldHeaderParts
		}
		if namesFollow && le.Uint64(h[parts:]) == toNames || magic == magicGo12 && toIndex == oldHeaderSize {
			return at
		}
	}
	return -1
}

// readModule reads the module data at an address, and the table that it points to.
func (b *Binary) readModule(module Addr) (*funcTable, Layout, error) {
	var words [modWords]Addr
	for i := range words {
		words[i], _ = b.Pointer(module + Addr(8*i))
	}
	// moduleIndex saw either the stored words or the relocations, and they can differ.
	t, err := b.readAnyTable(&words)
	if err != nil {
		return nil, Layout{}, err
	}
	code := Range{t.entry(0), t.entry(t.count)}
	if code.Start != words[modMinPC] || code.End > words[modText+1] || !b.isCode(code) {
		return nil, Layout{}, errors.New("it disagrees with the runtime's module data on where the code is")
	}
	span := func(i int) Range { return Range{words[i], words[i+1]} }
	layout := Layout{Text: span(modText), NoPtrData: span(modNoPtrData), Data: span(modData), BSS: span(modBSS), NoPtrBSS: span(modNoPtrBSS)}
	if t.old {
		return t, layout, nil // its type descriptors have other forms too
	}
	for _, at := range laterFields {
		types := Range{words[at.types], words[at.etypes]}
		inFile := types.Start < types.End && b.Bytes(types.Start, int(types.End-types.Start)) != nil
		// Unoptimised code has few inline trees by which to tell the layouts apart.
		if at.startLines == t.hasStartLines && inFile && t.tryFuncData(b.bytesFrom(words[at.gofunc])) {
			layout.Types = types
			return t, layout, nil
		}
	}
	t.warning = "the runtime's module data has an unknown layout, so inlined calls and types are missing; a newer probe may read them"
	return t, layout, nil
}

// readAnyTable reads the table in whichever format it has. It moves the words of
// the oldest module data to the positions that they have had since Go 1.16.
//
// The start of text comes from the module data, because the header lost it in Go
// 1.26. The .text section is no substitute: an external linker puts C code first.
func (b *Binary) readAnyTable(words *[modWords]Addr) (*funcTable, error) {
	header := words[0]
	data := b.bytesFrom(header)
	if len(data) < 4 {
		return nil, errNoTable
	} else if len(data) < headerSize {
		return nil, errDamagedTable
	}
	switch le.Uint32(data) {
	case magicGo12:
		size := uint64(words[1]) // the length of the slice that holds the table
		copy(words[oldModShift:], words[:])
		return b.readGo12Table(header, slice(data, 0, size), words[modText])
	case magicGo116:
		return b.readGo116Table(header, data, words[modText])
	}
	return readTable(data, words[modText])
}
