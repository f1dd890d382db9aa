package dwarf

import (
	"errors"
	"fmt"
	"strings"
)

// The pclntab is the table from which the Go runtime prints its own stacks, so
// stripping cannot remove it. runtime/symtab.go defines its header, and
// runtime/runtime2.go the record of each function, _func. debug/gosym reads
// neither inlined calls nor frame sizes from it.

const (
	magicGo118 = 0xfffffff0
	magicGo120 = 0xfffffff1 // adds the lines on which functions start

	// Byte positions in the header.
	headerQuantum     = 6
	headerFuncCount   = 8
	headerFuncNames   = 32 // the first of five offsets to the table's parts
	pclntabHeaderSize = 72

	maxFuncs     = 4 << 20
	maxNameTable = 512 << 20
	maxNameSize  = 1 << 20 // generic instances spell out whole struct types
	maxPathSize  = 4096
)

// Byte positions in a function's record. It ends with four single bytes, and is
// followed by the offsets of its pcdata tables and then of its funcdata.
const (
	recordName        = 4
	recordSP          = 16
	recordFile        = 20
	recordLine        = 24
	recordPCDataCount = 28
	recordUnit        = 32
	recordStartLine   = 36 // since Go 1.20
)

// The bits of abi.FuncFlag.
const (
	runtimeTopFrame = 1 << iota
	runtimeSPWrite
	runtimeAssembly
)

type pclntab struct {
	text          Addr
	quantum       Addr // the unit of instruction lengths
	count         int
	hasStartLines bool
	old           bool // it was rewritten from the form of a release before Go 1.18
	mixedNames    bool // names lie among other data, as before Go 1.16
	recordSize    int
	wrapperID     byte

	// Copies, of which names and paths are substrings, so that those cost no
	// allocation and outlive the mapping.
	names, files string

	unitFiles []byte // for each compilation unit, offsets into files
	values    []byte // the pc-value tables
	records   []byte // an index of entries and offsets, and then the records
	funcData  []byte // nil if it could not be found
}

var errDamagedPclntab = errors.New("it is damaged")

// newPclntab reads the header at the start of data.
func newPclntab(data []byte, text Addr) (*pclntab, error) {
	if len(data) < pclntabHeaderSize {
		return nil, errDamagedPclntab
	}
	t := &pclntab{text: text, quantum: Addr(data[headerQuantum])}
	switch magic := le.Uint32(data); magic {
	case magicGo118:
		t.recordSize = 40
	case magicGo120:
		t.recordSize, t.hasStartLines = 44, true
	default:
		return nil, fmt.Errorf("its format, %#x, is none of those of Go 1.2 to 1.%d", magic, NewestGo)
	}
	parts, err := splitPclntab(data, headerFuncNames)
	if err != nil {
		return nil, err
	}
	t.unitFiles, t.values, t.records = parts[1], parts[3], parts[4]
	count := le.Uint64(data[headerFuncCount:])
	if count == 0 || count >= uint64(len(t.records)/8) || t.quantum == 0 {
		return nil, errDamagedPclntab
	}
	if err := checkTableSize(count, len(parts[0])+len(parts[2])); err != nil {
		return nil, err
	}
	t.count, t.names, t.files = int(count), string(parts[0]), string(parts[2])
	return t, nil
}

// splitPclntab cuts data at the five offsets that start at a position in its header.
func splitPclntab(data []byte, position int) (parts [5][]byte, err error) {
	for i := len(parts) - 1; i >= 0; i-- {
		start := le.Uint64(data[position+8*i:])
		if start < uint64(position+8*len(parts)) || start > uint64(len(data)) {
			return parts, errDamagedPclntab
		}
		data, parts[i] = data[:start], data[start:]
	}
	return parts, nil
}

func checkTableSize(count uint64, nameBytes int) error {
	if count > maxFuncs || nameBytes > maxNameTable {
		return fmt.Errorf("it is %w: %d functions and %d bytes of names, and the limits are %d and %d", ErrTooLarge, count, nameBytes, maxFuncs, maxNameTable)
	}
	return nil
}

// entry returns the address of function i, or for t.count the end of the last.
func (t *pclntab) entry(i int) Addr { return t.text + Addr(le.Uint32(t.records[8*i:])) }

// funcs lists the functions, and checks that their records are whole.
func (t *pclntab) funcs() ([]Func, error) {
	funcs := make([]Func, 0, t.count)
	// Each function has its own name, so only damage makes them sum to more.
	nameBudget := 2 * len(t.names)
	for i := range t.count {
		f := Func{Entry: t.entry(i), End: t.entry(i + 1), record: le.Uint32(t.records[8*i+4:])}
		record := slice(t.records, uint64(f.record), uint64(t.recordSize))
		if record == nil || f.record == 0 || f.End < f.Entry || t.text+Addr(le.Uint32(record)) != f.Entry {
			return nil, errDamagedPclntab
		}
		f.Name = t.name(le.Uint32(record[recordName:]))
		if nameBudget -= len(f.Name); nameBudget < 0 {
			return nil, errDamagedPclntab
		}
		if f.Name == "" || f.Entry == f.End {
			continue
		}
		if le.Uint32(record[recordSP:]) == 0 {
			// Either a marker of the linker's, or C code that it linked itself.
			if !strings.HasPrefix(f.Name, "go:") && !strings.HasPrefix(f.Name, "go.") {
				f.Flags, f.record = FuncNative, 0
				funcs = append(funcs, f)
			}
			continue
		}
		// The index runs to the next function, but the tables stop at the padding.
		sp := t.table(&f, recordSP)
		for sp.next() {
		}
		if sp.end > f.Entry {
			f.End = sp.end
		}
		// The wrapper's ID varies by release, but is the last in all of them.
		t.wrapperID = max(t.wrapperID, t.funcID(&f))
		funcs = append(funcs, f)
	}
	for i := range funcs {
		if f := &funcs[i]; f.record != 0 {
			f.Flags = t.flags(f)
		}
	}
	return funcs, nil
}

func (t *pclntab) flags(f *Func) FuncFlags {
	var flags FuncFlags
	if t.isWrapper(t.funcID(f)) {
		flags |= FuncWrapper
	}
	bits := t.records[int(f.record)+t.recordSize-3]
	if bits&runtimeTopFrame != 0 {
		flags |= FuncTopFrame
	}
	if bits&runtimeSPWrite != 0 {
		flags |= FuncSPWrite
	}
	if bits&runtimeAssembly != 0 {
		flags |= FuncAssembly
	}
	return flags
}

func (t *pclntab) isWrapper(id byte) bool { return id != 0 && id == t.wrapperID }

func (t *pclntab) funcID(f *Func) byte { return t.records[int(f.record)+t.recordSize-4] }

// field returns the word at a position in f's record, or 0 if that is outside
// the table.
func (t *pclntab) field(f *Func, position int) uint32 {
	if word := slice(t.records, uint64(f.record)+uint64(position), 4); word != nil {
		return le.Uint32(word)
	}
	return 0
}

func (t *pclntab) name(offset uint32) string { return terminated(t.names, offset, maxNameSize) }

// fileName returns the path that a value of f's pcfile table stands for.
func (t *pclntab) fileName(f *Func, number int32) string {
	word := slice(t.unitFiles, 4*(uint64(t.field(f, recordUnit))+uint64(uint32(number))), 4)
	if word == nil {
		return ""
	}
	return terminated(t.files, le.Uint32(word), maxPathSize)
}

// terminated returns the NUL-terminated string at offset, cut to limit bytes.
func terminated(table string, offset uint32, limit int) string {
	if int(offset) >= len(table) {
		return ""
	}
	table = table[offset:]
	text, _, _ := strings.Cut(table[:min(len(table), limit)], "\x00")
	return text
}
