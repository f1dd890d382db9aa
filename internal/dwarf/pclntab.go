package dwarf

import (
	"errors"
	"fmt"
	"strings"
)

// The pclntab is the table from which the Go runtime prints its own stacks: functions,
// lines, inlined calls and frame sizes. Stripping cannot remove it. debug/gosym reads
// the same table, but neither inlined calls nor frame sizes. The header is defined in
// runtime/symtab.go, and a function's record, _func, in runtime/runtime2.go.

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

var errDamagedTable = errors.New("it is damaged")

// funcTable is the pclntab of one program.
type funcTable struct {
	old           bool   // of a release before Go 1.18, whose types are not located
	hasStartLines bool   // since Go 1.20, which records where functions are declared
	warning       string // which part could not be read, if any

	text       Addr
	quantum    Addr // the unit of instruction lengths
	count      int
	mixedNames bool // names lie among other data, as before Go 1.16
	recordSize int
	wrapperID  byte

	// These are copied once, so that each name or path is a substring, which costs no
	// allocation and outlives the file.
	names, files string

	unitFiles []byte // for each compilation unit, offsets into files
	values    []byte // the pc-value tables
	records   []byte // an index of entries and offsets, and then the records
	funcData  []byte // nil if it could not be found
}

// readTable reads a table of Go 1.18 or later from the start of data.
func readTable(data []byte, text Addr) (*funcTable, error) {
	t := &funcTable{text: text, quantum: Addr(data[headerQuantum])}
	switch magic := le.Uint32(data); magic {
	case magicGo118:
		t.recordSize = recordSizeGo118
	case magicGo120:
		t.recordSize, t.hasStartLines = recordSizeGo120, true
	default:
		return nil, fmt.Errorf("its format, %#x, is none of those of Go 1.2 to 1.%d", magic, NewestGo)
	}
	if err := t.splitParts(data, headerParts); err != nil {
		return nil, err
	}
	return t, t.checkRecords()
}

// splitParts cuts data at the five offsets that start at a position in its header.
func (t *funcTable) splitParts(data []byte, position int) error {
	var names, files []byte
	parts := []*[]byte{&names, &t.unitFiles, &files, &t.values, &t.records}
	count := le.Uint64(data[headerFuncCount:])
	for i := len(parts) - 1; i >= 0; i-- {
		start := le.Uint64(data[position+8*i:])
		if start < uint64(position+8*len(parts)) || start > uint64(len(data)) {
			return errDamagedTable
		}
		data, *parts[i] = data[:start], data[start:]
	}
	if count == 0 || count >= uint64(len(t.records)/8) || t.quantum == 0 {
		return errDamagedTable
	}
	if err := checkTableSize(count, len(names)+len(files)); err != nil {
		return err
	}
	t.count, t.names, t.files = int(count), string(names), string(files)
	return nil
}

func checkTableSize(count uint64, nameBytes int) error {
	if count > maxFuncs || nameBytes > maxNameTable {
		return fmt.Errorf("it is too large: %d functions and %d bytes of names, and the limits are %d and %d", count, nameBytes, maxFuncs, maxNameTable)
	}
	return nil
}

func (t *funcTable) name(offset uint32) string { return tableString(t.names, offset, maxNameSize) }

// fileName returns the path that a value of f's pcfile table stands for.
func (t *funcTable) fileName(f *Func, number int32) string {
	word := slice(t.unitFiles, 4*(uint64(t.field(f, recordUnit))+uint64(uint32(number))), 4)
	if word == nil {
		return ""
	}
	return tableString(t.files, le.Uint32(word), maxPathSize)
}

// tableString returns the NUL-terminated string at offset, cut to limit bytes.
func tableString(table string, offset uint32, limit int) string {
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
