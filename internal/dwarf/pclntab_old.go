package dwarf

import (
	"slices"
	"strings"
)

// Before Go 1.18 a function's record had addresses where later ones have offsets,
// and before Go 1.16 the table had no parts. The pc-value tables and inline nodes
// are as in Go 1.18, so only the records are rewritten, into that release's form.

const (
	oldHeaderParts = 24 // in Go 1.16 and 1.17
	oldHeaderSize  = 16 // before those; the index follows

	// Before Go 1.16, moduledata began with three slices and not a pointer and six.
	oldModShift = 10
	oldModIndex = 3 // the word that points to the index
)

// oldTable is a table whose records have yet to be rewritten.
type oldTable struct {
	funcTable
	binary         *Binary
	index, base    Addr // of the pairs of entry and offset, and what the offsets are from
	oldRecordSize  uint64
	inlineTreeSlot int // among a function's funcdata
}

func (b *Binary) readGo116Table(header Addr, data []byte, text Addr) (*funcTable, error) {
	t := oldTable{funcTable: funcTable{text: text, quantum: Addr(data[headerQuantum])}, binary: b, oldRecordSize: 44, inlineTreeSlot: funcdataInlineTree}
	if err := t.splitParts(data, oldHeaderParts); err != nil {
		return nil, err
	}
	t.index = header + Addr(len(data)-len(t.records))
	t.base = t.index
	return t.convert()
}

func (b *Binary) readGo12Table(header Addr, data []byte, text Addr) (*funcTable, error) {
	if len(data) < oldHeaderSize {
		return nil, errDamagedTable
	}
	count, quantum := le.Uint64(data[headerFuncCount:]), Addr(data[headerQuantum])
	// The index ends with the last function's end, and the offset of the files.
	files := slice(data, oldHeaderSize+16*count+8, 4)
	if quantum == 0 || count == 0 || count >= uint64(len(data)/16) || files == nil || int(le.Uint32(files)) > len(data) {
		return nil, errDamagedTable
	}
	if err := checkTableSize(count, len(data)); err != nil {
		return nil, err
	}
	t := oldTable{binary: b, index: header + oldHeaderSize, base: header, oldRecordSize: 40, inlineTreeSlot: funcdataInlineTree + 1}
	t.funcTable = funcTable{text: text, quantum: quantum, count: int(count), names: string(data), mixedNames: true}
	t.unitFiles, t.files, t.values = data[le.Uint32(files):], t.names, data
	return t.convert()
}

// convert returns the table with its inlined calls, if those decode.
func (t *oldTable) convert() (*funcTable, error) {
	t.old, t.recordSize = true, recordSizeGo118
	table, err := t.rewrite(true)
	if err == nil && !table.tryFuncData(table.funcData) {
		t.warning = "its inlined calls are in the form of Go 1.12 or older, so their code counts as the caller's; rebuild it with Go 1.18 or later"
		return t.rewrite(false)
	}
	return table, err
}

// rewrite returns the table with records of Go 1.18.
func (t *oldTable) rewrite(withInlines bool) (*funcTable, error) {
	table, size := t.funcTable, t.oldRecordSize
	var trees *segment // the one that holds the inline trees
	records := make([]byte, 8*(t.count+1))
	for i := 0; ; i++ {
		entry, ok := t.binary.Pointer(t.index + Addr(16*i))
		if !ok || entry-t.text >= 1<<32-1 {
			return nil, errDamagedTable
		}
		le.PutUint32(records[8*i:], uint32(entry-t.text))
		if i == t.count {
			break
		}
		offset, _ := t.binary.Pointer(t.index + Addr(16*i+8))
		at := t.base + offset
		old := t.binary.bytesFrom(at)
		if own, _ := t.binary.Pointer(at); uint64(len(old)) < size || own != entry {
			return nil, errDamagedTable
		}
		le.PutUint32(records[8*i+4:], uint32(len(records)))

		// The entry shrinks from eight bytes to four, and the other fields follow it.
		var record [recordSizeGo118 + 4*(pcdataInlineIndex+1) + 4*(funcdataInlineTree+1)]byte
		le.PutUint32(record[:], uint32(entry-t.text))
		copy(record[recordName:], old[8:size-tailFuncID])
		pcdata, funcdata := uint64(le.Uint32(record[recordPCDataCount:])), int(old[size-tailFuncDataCount])
		le.PutUint32(record[recordPCDataCount:], 0)
		// Until Go 1.12 the last four bytes were one small number, and not an ID,
		// flags and a count.
		if withInlines {
			copy(record[recordSizeGo118-tailFuncID:], old[size-tailFuncID:][:2])
		}
		if withInlines && pcdata > pcdataInlineIndex && funcdata > t.inlineTreeSlot {
			pointers := (at + Addr(size+4*pcdata) + 7) &^ 7
			tree, _ := t.binary.Pointer(pointers + Addr(8*t.inlineTreeSlot))
			if trees == nil && tree != 0 {
				trees = t.binary.segmentAt(tree)
			}
			if trees != nil && tree-trees.addr < Addr(min(len(trees.data), 1<<31)) {
				le.PutUint32(record[recordPCDataCount:], pcdataInlineIndex+1)
				copy(record[recordSizeGo118+4*pcdataInlineIndex:], slice(old, size+4*pcdataInlineIndex, 4))
				le.PutUint32(record[len(record)-4:], uint32(tree-trees.addr))
				record[recordSizeGo118-tailFuncDataCount], table.funcData = funcdataInlineTree+1, trees.data
			}
		}
		records = append(records, record[:]...)
	}
	table.records = records
	return &table, table.checkRecords()
}

// stackSwitchers are the runtime's assembly functions that leave the stack they
// were called on. The table has marked them only since Go 1.17.
var stackSwitchers = []string{
	"gogo", "mcall", "systemstack", "morestack", "jmpdefer", "clone", "sigfwd",
	"asmcgocall", "cgocallback", "cgocallback_gofunc", "callCgoMmap", "callCgoMunmap", "callCgoSigaction",
	"nanotime", "nanotime1", "walltime", "walltime1",
}

// inferOldFlags adds the flags that old records lack, by f's name and file.
func (t *funcTable) inferOldFlags(f *Func) {
	file, _ := t.position(f)
	isAssembly := strings.HasSuffix(file, ".s")
	f.Flags |= FuncAssembly.when(isAssembly)
	switch name, ok := strings.CutPrefix(f.Name, "runtime."); {
	case !ok:
	case name == "goexit", name == "mstart", name == "rt0_go":
		f.Flags |= FuncTopFrame
	case isAssembly && slices.Contains(stackSwitchers, name):
		f.Flags |= FuncSPWrite
	}
}
