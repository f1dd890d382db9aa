package dwarf

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// SPDelta returns how far below its value at f's entry the stack pointer is just
// before the instruction at pc runs. Only the pclntab has this.
func (b *Binary) SPDelta(f *Func, pc Addr) (int, bool) {
	if f.record == 0 {
		return 0, false
	}
	table := b.pclntab.pcTable(f, recordSP)
	delta := table.at(pc)
	return int(max(delta, 0)), delta >= 0
}

// pcTable is a cursor in a table that gives a value to each instruction of one
// function. The table is a list of varint pairs: a zigzag change of the value,
// which starts at -1, and the length of code for which it then holds.
type pcTable struct {
	data    []byte
	code    Range
	quantum Addr

	read       int
	start, end Addr // of the current run
	value      int32
}

// pcTable opens the table whose offset is at a position in f's record.
func (t *funcTable) pcTable(f *Func, position int) pcTable {
	c := pcTable{code: Range{f.Entry, f.End}, quantum: t.quantum}
	if offset := t.field(f, position); offset != 0 && int(offset) < len(t.values) {
		c.data = t.values[offset:]
	}
	c.rewind()
	return c
}

func (c *pcTable) rewind() {
	c.read, c.start, c.end, c.value = 0, c.code.Start, c.code.Start, -1
}

// next moves to the next run, which is a stretch of code with one value. No run is
// empty, so the function's size bounds the work.
func (c *pcTable) next() bool {
	if c.end >= c.code.End {
		return false
	}
	// Nearly every pair is two bytes.
	if pair := c.data[c.read:]; len(pair) >= 2 && pair[0]-1 < 0x7f && pair[1]-1 < 0x7f {
		c.read += 2
		c.start, c.end = c.end, min(c.end+Addr(pair[1])*c.quantum, c.code.End)
		c.value += int32(pair[0]>>1) ^ -int32(pair[0]&1)
		return true
	}
	change, n := binary.Varint(c.data[c.read:])
	if n <= 0 || change == 0 && c.read > 0 {
		return false
	}
	length, m := binary.Uvarint(c.data[c.read+n:])
	if m <= 0 || length == 0 || length > 1<<32 {
		return false
	}
	c.read += n + m
	c.start, c.end = c.end, c.end+min(Addr(length)*c.quantum, c.code.End-c.end)
	c.value += int32(change)
	return true
}

// at returns the value at pc, or -1 if there is none. It reads on from the
// current run unless pc is before that.
func (c *pcTable) at(pc Addr) int32 {
	if pc < c.code.Start || pc >= c.code.End {
		return -1
	}
	if pc < c.start {
		c.rewind()
	}
	for pc >= c.end {
		if !c.next() {
			return -1
		}
	}
	return c.value
}

// pcRuns is a table decoded for random access.
type pcRuns []pcRun

type pcRun struct {
	end   Addr
	value int32
}

// maxRuns bounds a decoded table to 16 MiB.
const maxRuns = 1 << 20

// appendRuns decodes the table, and appends it to runs.
func (c pcTable) appendRuns(runs pcRuns) pcRuns {
	for len(runs) < maxRuns && c.next() {
		runs = append(runs, pcRun{c.end, c.value})
	}
	return runs
}

// at returns the value at pc, or -1 past the last run.
func (r pcRuns) at(pc Addr) int32 {
	i, _ := slices.BinarySearchFunc(r, pc+1, func(run pcRun, end Addr) int { return cmp.Compare(run.end, end) })
	if i == len(r) {
		return -1
	}
	return r[i].value
}
