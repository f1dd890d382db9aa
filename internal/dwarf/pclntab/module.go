package pclntab

import "errors"

// Image reads a program's file by address.
type Image interface {
	// SegmentAt returns the loaded segment that holds addr, or an empty one.
	SegmentAt(addr uint64) Segment
	// Pointer returns the pointer stored at addr, with any relocation applied.
	Pointer(addr uint64) (uint64, bool)
}

// Segment is the part of a loaded segment that the file holds.
type Segment struct {
	Start      uint64
	Data       []byte
	Executable bool
}

// bytesFrom returns the bytes from addr to the end of its segment.
func bytesFrom(image Image, addr uint64) []byte {
	if s := image.SegmentAt(addr); s.Data != nil {
		return s.Data[addr-s.Start:]
	}
	return nil
}

// Range is the addresses from Start up to, and not including, End.
type Range struct{ Start, End uint64 }

// isIn reports whether r has content, all of it in the file.
func (r Range) isIn(image Image) bool {
	return r.Start < r.End && r.End-r.Start <= uint64(len(bytesFrom(image, r.Start)))
}

// Layout is where a program keeps its code and data. Types is zero if it could
// not be confirmed.
type Layout struct {
	Text, Types, NoPtrData, Data, BSS, NoPtrBSS Range
}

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

// ErrNotFound means that the module data does not lead to a table.
var ErrNotFound = errors.New("it was not found")

// FindModule returns where in data runtime.firstmoduledata starts, or -1. It needs
// neither sections nor symbols: the first word points to the table's header, and
// one of the next three to what follows the header. A Go program embedded as data
// in this one does not match, because its pointers lead elsewhere.
func FindModule(image Image, data []byte) int {
	const shortestHeader, longestGap = headerSize - 8, 256
	for at := 0; len(data) >= ModulePrefixSize; at, data = at+8, data[8:] {
		header := le.Uint64(data)
		toNames, toIndex := le.Uint64(data[8*modFuncNames:])-header, le.Uint64(data[8*oldModIndex:])-header
		namesFollow := toNames-shortestHeader <= longestGap
		if !namesFollow && toIndex != oldHeaderSize {
			continue
		}
		// After the magic number come two zeros, the quantum and the size of a pointer.
		h := bytesFrom(image, header)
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

// ModulePrefixSize is how many bytes of the module data FindModule needs to see.
const ModulePrefixSize = 32

// Read reads the module data at an address, and the table that it points to.
func Read(image Image, module uint64) (*Table, Layout, error) {
	var words [modWords]uint64
	for i := range words {
		words[i], _ = image.Pointer(module + uint64(8*i))
	}
	// FindModule saw either the stored words or the relocations, and they can differ.
	t, err := readAnyTable(image, &words)
	if err != nil {
		return nil, Layout{}, err
	}
	code := Range{t.entry(0), t.entry(t.count)}
	if code.Start != words[modMinPC] || code.End > words[modText+1] || !code.isIn(image) || !image.SegmentAt(code.Start).Executable {
		return nil, Layout{}, errors.New("it disagrees with the runtime's module data on where the code is")
	}
	span := func(i int) Range { return Range{words[i], words[i+1]} }
	layout := Layout{Text: span(modText), NoPtrData: span(modNoPtrData), Data: span(modData), BSS: span(modBSS), NoPtrBSS: span(modNoPtrBSS)}
	if t.Old {
		return t, layout, nil // its type descriptors have other forms too
	}
	for _, at := range laterFields {
		types := Range{words[at.types], words[at.etypes]}
		// Unoptimised code has few inline trees by which to tell the layouts apart.
		if at.startLines == t.HasStartLines && types.isIn(image) && t.tryFuncData(bytesFrom(image, words[at.gofunc])) {
			layout.Types = types
			return t, layout, nil
		}
	}
	t.Warning = "the runtime's module data has an unknown layout, so inlined calls and types are missing; a newer probe may read them"
	return t, layout, nil
}

// readAnyTable reads the table in whichever format it has. It moves the words of
// the oldest module data to the positions that they have had since Go 1.16.
//
// The start of text comes from the module data, because the header lost it in Go
// 1.26. The .text section is no substitute: an external linker puts C code first.
func readAnyTable(image Image, words *[modWords]uint64) (*Table, error) {
	header := words[0]
	data := bytesFrom(image, header)
	if len(data) < 4 {
		return nil, ErrNotFound
	} else if len(data) < headerSize {
		return nil, errDamaged
	}
	switch le.Uint32(data) {
	case magicGo12:
		size := words[1] // the length of the slice that holds the table
		copy(words[oldModShift:], words[:])
		return readGo12Table(image, header, slice(data, 0, size), words[modText])
	case magicGo116:
		return readGo116Table(image, header, data, words[modText])
	}
	return readTable(data, words[modText])
}
