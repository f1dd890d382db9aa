package pclntab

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

// Func is a function in the table. Table's methods need only its Entry, End and
// Record, and take no function whose Record is 0.
type Func struct {
	Name       string
	Entry, End uint64 // End is just past the last instruction, before any padding
	// Record locates its tables. It is 0 for C code that Go's linker linked
	// itself, which has none.
	Record uint32

	Wrapper  bool // the runtime leaves it out of tracebacks
	Assembly bool
	TopFrame bool // a stack ends here
	SPWrite  bool // it changes the stack pointer in ways that SPDelta does not describe
}

// Len returns an upper bound on the number of functions.
func (t *Table) Len() int { return t.count }

// EachFunc visits the functions in order of address. After an error, the table is
// damaged and what was visited must be discarded.
func (t *Table) EachFunc(visit func(Func)) error {
	// Each function has its own name, so only damage makes them sum to more.
	nameBudget := 2 * len(t.names)
	for i := range t.count {
		f := t.funcAt(i)
		f.Name = t.name(le.Uint32(t.records[int(f.Record)+recordName:]))
		nameBudget -= len(f.Name)
		switch {
		case nameBudget < 0:
			return errDamaged
		case t.isGoCode(&f):
			t.trimPadding(&f)
			t.readFlags(&f)
			visit(f)
		case f.Name == "" || f.Entry == f.End:
		case strings.HasPrefix(f.Name, "go:"), strings.HasPrefix(f.Name, "go."): // the linker's markers
		default:
			f.Record = 0
			visit(f)
		}
	}
	return nil
}

// entry returns the address of function i, or for t.count the end of the last.
func (t *Table) entry(i int) uint64 { return t.text + uint64(le.Uint32(t.records[8*i:])) }

// funcAt returns what the index says of function i. Its End includes padding.
func (t *Table) funcAt(i int) Func {
	return Func{Entry: t.entry(i), End: t.entry(i + 1), Record: le.Uint32(t.records[8*i+4:])}
}

// checkRecords checks that every record is whole, and finds the ID of wrappers.
// That varies by release, but is the highest in all of them.
func (t *Table) checkRecords() error {
	for i := range t.count {
		f := t.funcAt(i)
		record := slice(t.records, uint64(f.Record), uint64(t.recordSize))
		if record == nil || f.Record == 0 || f.End < f.Entry || t.text+uint64(le.Uint32(record)) != f.Entry {
			return errDamaged
		}
		if id := t.tail(&f, tailFuncID); id > t.wrapperID && t.isGoCode(&f) {
			t.wrapperID = id
		}
	}
	return nil
}

// isGoCode reports whether f has a name, code and a table of frame sizes.
func (t *Table) isGoCode(f *Func) bool {
	name := int(t.field(f, recordName))
	return name < len(t.names) && t.names[name] != 0 && f.Entry < f.End && t.field(f, recordSP) != 0
}

// trimPadding moves f's End from the next function back to where its tables stop.
func (t *Table) trimPadding(f *Func) {
	sp := t.pcTable(f, recordSP)
	for sp.next() {
	}
	if sp.end > f.Entry {
		f.End = sp.end
	}
}

func (t *Table) readFlags(f *Func) {
	bits := t.tail(f, tailFlags)
	f.Wrapper = t.isWrapper(t.tail(f, tailFuncID))
	f.TopFrame, f.SPWrite, f.Assembly = bits&flagTopFrame != 0, bits&flagSPWrite != 0, bits&flagAssembly != 0
	if t.Old {
		t.inferOldFlags(f)
	}
}

func (t *Table) isWrapper(id byte) bool { return id != 0 && id == t.wrapperID }

// field returns the word at a position in f's record, or 0 if that is outside
// the table.
func (t *Table) field(f *Func, position int) uint32 {
	if word := slice(t.records, uint64(f.Record)+uint64(position), 4); word != nil {
		return le.Uint32(word)
	}
	return 0
}

// tail returns one of the bytes that end f's record.
func (t *Table) tail(f *Func, back int) byte { return t.records[int(f.Record)+t.recordSize-back] }

// noFuncData is the offset of funcdata that a function does not have.
const noFuncData = ^uint32(0)

// funcDataOffset returns where in t.funcData one kind of f's funcdata starts.
func (t *Table) funcDataOffset(f *Func, kind int) uint32 {
	if int(t.tail(f, tailFuncDataCount)) <= kind {
		return noFuncData
	}
	return t.field(f, t.recordSize+4*(int(t.field(f, recordPCDataCount))+kind))
}
