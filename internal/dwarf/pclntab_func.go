package dwarf

import "strings"

// Byte positions in a function's record. The record is followed by the offsets of
// the function's pcdata tables, and then by those of its funcdata.
const (
	recordName        = 4
	recordArgs        = 8
	recordSP          = 16
	recordFile        = 20
	recordLine        = 24
	recordPCDataCount = 28
	recordUnit        = 32
	recordStartLine   = 36 // since Go 1.20

	recordSizeGo118 = 40
	recordSizeGo120 = 44
)

// A record ends with four single bytes. These count back from its end.
const (
	tailFuncID        = 4
	tailFlags         = 3
	tailFuncDataCount = 1
)

// The bits of abi.FuncFlag.
const (
	flagTopFrame = 1 << iota
	flagSPWrite
	flagAssembly
)

// funcs returns the functions in order of address.
func (t *funcTable) funcs() ([]Func, error) {
	// The spare room saves a copy when the few C functions of a cgo program are added.
	funcs := make([]Func, 0, t.count+t.count/32)
	// Each function has its own name, so only damage makes them sum to more.
	nameBudget := 2 * len(t.names)
	for i := range t.count {
		f := t.funcAt(i)
		f.Name = t.name(t.field(&f, recordName))
		nameBudget -= len(f.Name)
		switch {
		case nameBudget < 0:
			return nil, errDamagedTable
		case t.isGoCode(&f):
			t.trimPadding(&f)
			t.readFlags(&f)
			funcs = append(funcs, f)
		case f.Name == "" || f.Entry == f.End:
		case strings.HasPrefix(f.Name, "go:"), strings.HasPrefix(f.Name, "go."): // the linker's markers
		default: // C code that Go's linker linked itself, which has no tables
			f.Flags, f.record = FuncNative, 0
			funcs = append(funcs, f)
		}
	}
	return funcs, nil
}

// entry returns the address of function i, or for t.count the end of the last.
func (t *funcTable) entry(i int) Addr { return t.text + Addr(le.Uint32(t.records[8*i:])) }

// funcAt returns what the index says of function i. Its End includes padding.
func (t *funcTable) funcAt(i int) Func {
	return Func{Entry: t.entry(i), End: t.entry(i + 1), record: le.Uint32(t.records[8*i+4:])}
}

// checkRecords checks that every record is whole, and finds the ID of wrappers.
// That varies by release, but is the highest in all of them.
func (t *funcTable) checkRecords() error {
	for i := range t.count {
		f := t.funcAt(i)
		record := slice(t.records, uint64(f.record), uint64(t.recordSize))
		if record == nil || f.record == 0 || f.End < f.Entry || t.text+Addr(le.Uint32(record)) != f.Entry {
			return errDamagedTable
		}
		if id := t.tail(&f, tailFuncID); id > t.wrapperID && t.isGoCode(&f) {
			t.wrapperID = id
		}
	}
	return nil
}

// isGoCode reports whether f has a name, code and a table of frame sizes.
func (t *funcTable) isGoCode(f *Func) bool {
	name := int(t.field(f, recordName))
	return name < len(t.names) && t.names[name] != 0 && f.Entry < f.End && t.field(f, recordSP) != 0
}

// trimPadding moves f's End from the next function back to where its tables stop.
func (t *funcTable) trimPadding(f *Func) {
	sp := t.pcTable(f, recordSP)
	for sp.next() {
	}
	if sp.end > f.Entry {
		f.End = sp.end
	}
}

func (t *funcTable) readFlags(f *Func) {
	bits := t.tail(f, tailFlags)
	f.Flags = FuncWrapper.when(t.isWrapper(t.tail(f, tailFuncID))) |
		FuncTopFrame.when(bits&flagTopFrame != 0) |
		FuncSPWrite.when(bits&flagSPWrite != 0) |
		FuncAssembly.when(bits&flagAssembly != 0)
	if t.old {
		t.inferOldFlags(f)
	}
}

func (t *funcTable) isWrapper(id byte) bool { return id != 0 && id == t.wrapperID }

// field returns the word at a position in f's record, or 0 if that is outside
// the table.
func (t *funcTable) field(f *Func, position int) uint32 {
	if word := slice(t.records, uint64(f.record)+uint64(position), 4); word != nil {
		return le.Uint32(word)
	}
	return 0
}

// tail returns one of the bytes that end f's record.
func (t *funcTable) tail(f *Func, back int) byte { return t.records[int(f.record)+t.recordSize-back] }

// noFuncData is the offset of funcdata that a function does not have.
const noFuncData = ^uint32(0)

// funcDataOffset returns where in t.funcData one kind of f's funcdata starts.
func (t *funcTable) funcDataOffset(f *Func, kind int) uint32 {
	if int(t.tail(f, tailFuncDataCount)) <= kind {
		return noFuncData
	}
	return t.field(f, t.recordSize+4*(int(t.field(f, recordPCDataCount))+kind))
}
