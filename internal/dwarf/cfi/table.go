// Package cfi reads call-frame information: the tables in .eh_frame and
// .debug_frame that say, for each instruction, where the caller's registers
// are. It covers amd64 and arm64, and trusts no byte.
// docs/internals/dwarf.md measures it against Delve's reader.
//
// Addresses are those of link time. The formats are in section 6.4 of DWARF 5
// and in the Linux Standard Base's chapter "Exception Frames".
package cfi

import (
	"cmp"
	"slices"
	"sort"
	"sync"
)

// maxIndexed bounds the index of a section to 32 MiB.
const maxIndexed = 1 << 21

// Sections are the tables of one file. Any of them may be missing.
type Sections struct {
	Arch string // "amd64" or "arm64"
	// EHFrame may run on past its terminator, as it does when only the program
	// headers tell where it is.
	EHFrame, EHFrameHdr, DebugFrame []byte
	EHFrameAddr, EHFrameHdrAddr     uint64
}

// Range is the addresses from Start up to, and not including, End.
type Range struct{ Start, End uint64 }

// Contains reports whether pc is in the range.
func (r Range) Contains(pc uint64) bool { return r.Start <= pc && pc < r.End }

// Table finds rules by address. It is safe for concurrent use, for as long as
// the bytes of its sections are valid.
type Table struct {
	arch        *Arch
	searchTable searchTable
	eh, debug   *section
}

// New reads no more than the first bytes of .eh_frame_hdr. A section that has no
// such index is scanned when it is first needed.
func New(s Sections) *Table {
	return &Table{
		arch:        ArchOf(s.Arch),
		searchTable: readSearchTable(s.EHFrameHdr, s.EHFrameHdrAddr),
		eh:          newSection(s.EHFrame, s.EHFrameAddr, true),
		debug:       newSection(s.DebugFrame, 0, false),
	}
}

// At returns the rule that holds before the instruction at pc runs. For a frame
// that has made a call, pass an address inside the call instruction.
func (t *Table) At(pc uint64) (Rule, bool) {
	d, ok := t.find(pc)
	if !ok || t.arch == nil {
		return Rule{}, false
	}
	return d.ruleAt(t.arch, pc)
}

// Ranges returns the code that has rules, in order of address. Each range is a
// function, a part of one that the compiler moved away, or a table of stubs.
func (t *Table) Ranges() []Range {
	var ranges []Range
	for _, s := range []*section{t.eh, t.debug} {
		s.scan(func(r Range, _ int) { ranges = append(ranges, r) })
	}
	slices.SortStableFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	kept := ranges[:0]
	for _, r := range ranges {
		if len(kept) == 0 || kept[len(kept)-1].End <= r.Start {
			kept = append(kept, r)
		}
	}
	return kept
}

func (t *Table) find(pc uint64) (fde, bool) {
	if t.searchTable.count > 0 {
		if d, ok := t.eh.fde(t.searchTable.search(pc) - t.eh.addr); ok && d.Contains(pc) {
			return d, true
		}
	} else if d, ok := t.eh.search(pc); ok {
		return d, true
	}
	return t.debug.search(pc)
}

// section is .eh_frame or .debug_frame.
type section struct {
	data  []byte
	addr  uint64
	isEH  bool
	index func() []indexEntry
}

type indexEntry struct {
	start  uint64
	offset int
}

func newSection(data []byte, addr uint64, isEH bool) *section {
	s := &section{data: data, addr: addr, isEH: isEH}
	s.index = sync.OnceValue(func() (index []indexEntry) {
		s.scan(func(r Range, offset int) { index = append(index, indexEntry{r.Start, offset}) })
		slices.SortFunc(index, func(a, b indexEntry) int { return cmp.Compare(a.start, b.start) })
		return index
	})
	return s
}

// scan visits the FDEs that decode, up to the first bad length.
func (s *section) scan(visit func(code Range, offset int)) {
	for offset, n := 0, 0; n < maxIndexed; {
		e, ok := s.entry(uint64(offset))
		if !ok {
			return
		}
		// A linker leaves the FDE of a discarded function at address 0.
		if d, ok := s.fde(uint64(offset)); ok && d.Start != 0 && d.Start < d.End {
			visit(d.Range, offset)
			n++
		}
		offset = len(e.body.Data)
	}
}

func (s *section) search(pc uint64) (fde, bool) {
	index := s.index()
	if i := sort.Search(len(index), func(i int) bool { return index[i].start > pc }); i > 0 {
		if d, ok := s.fde(uint64(index[i-1].offset)); ok && d.Contains(pc) {
			return d, true
		}
	}
	return fde{}, false
}

// searchTable is .eh_frame_hdr: the address of .eh_frame, and pairs of a function's
// start and the address of its FDE, sorted by the first.
type searchTable struct {
	frames   uint64
	pairs    reader
	encoding byte
	width    int // of half a pair
	count    int // 0 if the pairs cannot be searched
}

// EHFrameAddr returns where .eh_frame is according to .eh_frame_hdr, which the
// program header PT_GNU_EH_FRAME finds in a file without section headers.
func EHFrameAddr(hdr []byte, hdrAddr uint64) (uint64, bool) {
	h := readSearchTable(hdr, hdrAddr)
	return h.frames, h.frames != 0
}

func readSearchTable(data []byte, addr uint64) searchTable {
	r := newReader(data, addr)
	version, framesEncoding, countEncoding, pairEncoding := r.Byte(), r.Byte(), r.Byte(), r.Byte()
	h := searchTable{frames: r.pointer(framesEncoding), encoding: pairEncoding, width: widthOf(pairEncoding)}
	if r.Failed || version != 1 {
		return searchTable{}
	}
	count := r.pointer(countEncoding)
	if !r.Failed && h.width > 0 && count <= uint64(r.Left()/(2*h.width)) {
		h.pairs, h.count = r, int(count)
	}
	return h
}

// search returns the address of the only FDE that can hold pc.
func (h *searchTable) search(pc uint64) uint64 {
	after := sort.Search(h.count, func(i int) bool { return h.word(2*i) > pc })
	return h.word(2*max(after-1, 0) + 1)
}

func (h *searchTable) word(i int) uint64 {
	r := h.pairs
	r.Pos += i * h.width
	return r.pointer(h.encoding)
}
