package dwarf

import (
	"slices"
	"strings"
)

// Before Go 1.18 a function's record had addresses where it now has offsets, and
// before Go 1.16 the table had no parts. The pc-value tables and the inline nodes
// are as in Go 1.18, so only the records are rewritten, into that release's form.

const (
	magicGo12  = 0xfffffffb // Go 1.2 to 1.15
	magicGo116 = 0xfffffffa

	oldHeaderFuncNames = 24 // since Go 1.16
	oldHeaderSize      = 16 // until then; the index follows
	// Until Go 1.16, moduledata began with three slices and not a pointer and six.
	oldModShift = 10
	oldModIndex = 3
)

// HasOldPclntab reports whether the function table is of a release before Go 1.18.
// Of such a program, only the functions, lines and frame sizes are read.
func (b *Binary) HasOldPclntab() bool { return b.pclntab != nil && b.pclntab.old }

// oldTable is a table whose records have yet to be rewritten.
type oldTable struct {
	pclntab
	binary         *Binary
	index, base    Addr // of the pairs of entry and offset, and what the offsets are from
	hasUnits       bool
	inlineTreeSlot int
}

// readOldPclntab reads the table of size bytes at header, and lists its functions.
func (b *Binary) readOldPclntab(header, size, text Addr) (*pclntab, []Func, error) {
	old := oldTable{pclntab: pclntab{text: text, recordSize: 40, old: true}, binary: b}
	if err := old.split(header, size); err != nil {
		return nil, nil, err
	}
	t, funcs, err := old.rewrite(true)
	if err == nil && !t.adoptFuncData(t.funcData, funcs) {
		b.warnf("its inlined calls are in the form of Go 1.12 or older, so their code counts as the caller's; rebuild it with Go 1.18 or later")
		t, funcs, err = old.rewrite(false)
	}
	for i := range funcs {
		if f := &funcs[i]; f.record != 0 {
			f.Flags |= t.oldFlags(f)
		}
	}
	return t, funcs, err
}

func (t *oldTable) split(header, size Addr) error {
	data := t.binary.bytesFrom(header)
	if len(data) < pclntabHeaderSize {
		return errDamagedPclntab
	}
	count := le.Uint64(data[headerFuncCount:])
	if t.quantum = Addr(data[headerQuantum]); t.quantum == 0 || count == 0 || count >= uint64(len(data)/16) {
		return errDamagedPclntab
	}
	if t.hasUnits = le.Uint32(data) == magicGo116; t.hasUnits {
		parts, err := splitPclntab(data, oldHeaderFuncNames)
		if err != nil {
			return err
		}
		if err := checkTableSize(count, len(parts[0])+len(parts[2])); err != nil {
			return err
		}
		t.names, t.unitFiles, t.files, t.values = string(parts[0]), parts[1], string(parts[2]), parts[3]
		t.index = header + Addr(len(data)-len(parts[4]))
		t.count, t.base, t.inlineTreeSlot = int(count), t.index, funcdataInlineTree
		return nil
	}
	// The index ends with the last function's end, and the offset of the files.
	data = slice(data, 0, uint64(size))
	files := slice(data, oldHeaderSize+16*count+8, 4)
	if files == nil || uint64(le.Uint32(files)) > uint64(len(data)) {
		return errDamagedPclntab
	}
	if err := checkTableSize(count, len(data)); err != nil {
		return err
	}
	t.names = string(data)
	t.unitFiles, t.files, t.values, t.mixedNames = data[le.Uint32(files):], t.names, data, true
	t.count, t.index, t.base, t.inlineTreeSlot = int(count), header+oldHeaderSize, header, funcdataInlineTree+1
	return nil
}

// rewrite returns the table with records of Go 1.18.
func (t *oldTable) rewrite(withInlines bool) (*pclntab, []Func, error) {
	const none = ^uint32(0)
	b, table := t.binary, t.pclntab
	size := 40 // of an old record, whose fields are each 4 bytes further in
	if t.hasUnits {
		size = 44
	}
	var trees *segment
	records := make([]byte, 8*(t.count+1))
	for i := 0; ; i++ {
		entry, ok := b.Pointer(t.index + Addr(16*i))
		if !ok || entry-t.text >= Addr(none) {
			return nil, nil, errDamagedPclntab
		}
		if le.PutUint32(records[8*i:], uint32(entry-t.text)); i == t.count {
			break
		}
		offset, _ := b.Pointer(t.index + Addr(16*i+8))
		at := t.base + offset
		old := b.Bytes(at, size)
		if own, _ := b.Pointer(at); old == nil || own != entry {
			return nil, nil, errDamagedPclntab
		}
		le.PutUint32(records[8*i+4:], uint32(len(records)))
		var record [40 + 4*(pcdataInlineIndex+1) + 4*(funcdataInlineTree+1)]byte
		le.PutUint32(record[:], uint32(entry-t.text))
		copy(record[recordName:], old[8:size-4])
		// Until Go 1.12 the last four bytes were one small number, and not an ID,
		// flags and a count.
		pcdata, funcdata := Addr(le.Uint32(record[recordPCDataCount:])), int(old[size-1])
		if withInlines {
			copy(record[36:], old[size-4:size-2])
		}
		le.PutUint32(record[recordPCDataCount:], 0)
		if withInlines && pcdata > pcdataInlineIndex && funcdata > t.inlineTreeSlot {
			at += Addr(size)
			pointers := (at + 4*pcdata + 7) &^ 7
			tree, _ := b.Pointer(pointers + Addr(8*t.inlineTreeSlot))
			if trees == nil && tree != 0 {
				trees = b.segmentAt(tree)
			}
			if trees != nil && tree-trees.addr < Addr(min(len(trees.data), 1<<31)) {
				le.PutUint32(record[recordPCDataCount:], pcdataInlineIndex+1)
				copy(record[40+4*pcdataInlineIndex:], b.Bytes(at+4*pcdataInlineIndex, 4))
				le.PutUint32(record[len(record)-4:], uint32(tree-trees.addr))
				record[39], table.funcData = funcdataInlineTree+1, trees.data
			}
		}
		records = append(records, record[:]...)
	}
	table.records = records
	funcs, err := table.funcs()
	return &table, funcs, err
}

// oldSwitches are the assembly functions that leave the stack they were called on.
// The table has marked them only since Go 1.17.
var oldSwitches = []string{
	"gogo", "mcall", "systemstack", "morestack", "jmpdefer", "clone", "sigfwd",
	"asmcgocall", "cgocallback", "cgocallback_gofunc", "callCgoMmap", "callCgoMunmap", "callCgoSigaction",
	"nanotime", "nanotime1", "walltime", "walltime1",
}

func (t *pclntab) oldFlags(f *Func) (flags FuncFlags) {
	if file, _ := t.position(f); strings.HasSuffix(file, ".s") {
		flags = FuncAssembly
	}
	switch name, ok := strings.CutPrefix(f.Name, "runtime."); {
	case !ok:
	case name == "goexit", name == "mstart", name == "rt0_go":
		flags |= FuncTopFrame
	case flags == FuncAssembly && slices.Contains(oldSwitches, name):
		flags |= FuncSPWrite
	}
	return flags
}
