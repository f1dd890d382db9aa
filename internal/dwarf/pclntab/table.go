// Package pclntab reads the table from which the Go runtime prints its own stacks:
// functions, lines, inlined calls and frame sizes. Stripping cannot remove it.
// debug/gosym reads the same table, but neither inlined calls nor frame sizes.
//
// Addresses are those of link time, and no byte is trusted. The header is defined
// in runtime/symtab.go, and a function's record, _func, in runtime/runtime2.go.
package pclntab

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
)

// NewestGo is the latest minor release of Go 1 whose tables are known.
const NewestGo = 27

// The first four bytes of the table, by the release that introduced each format.
const (
	magicGo12  = 0xfffffffb
	magicGo116 = 0xfffffffa
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1 // adds the lines on which functions start
)

// Byte positions in the header.
const (
	headerQuantum   = 6
	headerFuncCount = 8
	headerParts     = 32 // five offsets, of which the first is that of the names
	headerSize      = 72
)

const (
	maxFuncs     = 4 << 20
	maxNameTable = 512 << 20
	maxNameSize  = 1 << 20 // generic instances spell out whole struct types
	maxPathSize  = 4096
)

var (
	le         = binary.LittleEndian
	errDamaged = errors.New("it is damaged")
)

// Table is the function table of one program. It is safe for concurrent use for as
// long as the Image's bytes are valid. The strings that it returns outlive those.
type Table struct {
	// Old is set for a release before Go 1.18, whose types are not located.
	Old bool
	// HasStartLines is set since Go 1.20, which records where functions are declared.
	HasStartLines bool
	// Warning says which part could not be read, if any.
	Warning string

	text       uint64
	quantum    uint64 // the unit of instruction lengths
	count      int
	mixedNames bool // names lie among other data, as before Go 1.16
	recordSize int
	wrapperID  byte

	// These are copied once, so that each name or path is a substring and costs no
	// allocation.
	names, files string

	unitFiles []byte // for each compilation unit, offsets into files
	values    []byte // the pc-value tables
	records   []byte // an index of entries and offsets, and then the records
	funcData  []byte // nil if it could not be found
}

// readTable reads a table of Go 1.18 or later from the start of data.
func readTable(data []byte, text uint64) (*Table, error) {
	t := &Table{text: text, quantum: uint64(data[headerQuantum])}
	switch magic := le.Uint32(data); magic {
	case magicGo118:
		t.recordSize = recordSizeGo118
	case magicGo120:
		t.recordSize, t.HasStartLines = recordSizeGo120, true
	default:
		return nil, fmt.Errorf("its format, %#x, is none of those of Go 1.2 to 1.%d", magic, NewestGo)
	}
	if err := t.splitParts(data, headerParts); err != nil {
		return nil, err
	}
	return t, t.checkRecords()
}

// splitParts cuts data at the five offsets that start at a position in its header.
func (t *Table) splitParts(data []byte, position int) error {
	var names, files []byte
	parts := []*[]byte{&names, &t.unitFiles, &files, &t.values, &t.records}
	count := le.Uint64(data[headerFuncCount:])
	for i := len(parts) - 1; i >= 0; i-- {
		start := le.Uint64(data[position+8*i:])
		if start < uint64(position+8*len(parts)) || start > uint64(len(data)) {
			return errDamaged
		}
		data, *parts[i] = data[:start], data[start:]
	}
	if count == 0 || count >= uint64(len(t.records)/8) || t.quantum == 0 {
		return errDamaged
	}
	if err := checkSize(count, len(names)+len(files)); err != nil {
		return err
	}
	t.count, t.names, t.files = int(count), string(names), string(files)
	return nil
}

func checkSize(count uint64, nameBytes int) error {
	if count > maxFuncs || nameBytes > maxNameTable {
		return fmt.Errorf("it is too large: %d functions and %d bytes of names, and the limits are %d and %d", count, nameBytes, maxFuncs, maxNameTable)
	}
	return nil
}

func (t *Table) name(offset uint32) string { return cString(t.names, offset, maxNameSize) }

// fileName returns the path that a value of f's pcfile table stands for.
func (t *Table) fileName(f *Func, number int32) string {
	word := slice(t.unitFiles, 4*(uint64(t.field(f, recordUnit))+uint64(uint32(number))), 4)
	if word == nil {
		return ""
	}
	return cString(t.files, le.Uint32(word), maxPathSize)
}

// cString returns the NUL-terminated string at offset, cut to limit bytes.
func cString(table string, offset uint32, limit int) string {
	if int(offset) >= len(table) {
		return ""
	}
	table = table[offset:]
	table = table[:min(len(table), limit)]
	if n := strings.IndexByte(table, 0); n >= 0 {
		return table[:n]
	}
	return table
}

// slice returns the n bytes at offset, or nil unless data has them all.
func slice(data []byte, offset, n uint64) []byte {
	if size := uint64(len(data)); offset > size || n > size-offset {
		return nil
	}
	return data[offset : offset+n]
}
