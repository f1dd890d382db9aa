package dwarf

import "debug/elf"

// Addr is a virtual address as the linker laid it out. A position-independent
// executable runs at other addresses, which have the type process.Addr.
type Addr uint64

// Offset is a position in the file, which is how uprobes name an instruction.
type Offset uint64

// Range is the addresses from Start up to, and not including, End.
type Range struct{ Start, End Addr }

// Contains reports whether a is in the range.
func (r Range) Contains(a Addr) bool { return r.Start <= a && a < r.End }

// Offset returns where in the file the byte at a is stored. Addresses that are
// unmapped or zero-filled at startup have no such place.
func (b *Binary) Offset(a Addr) (Offset, bool) {
	if s := b.segmentAt(a); s != nil {
		return s.offset + Offset(a-s.addr), true
	}
	return 0, false
}

// Addr returns the address at which the byte at o is loaded.
func (b *Binary) Addr(o Offset) (Addr, bool) {
	for i := range b.elf.segments {
		if s := &b.elf.segments[i]; o >= s.offset && o-s.offset < Offset(len(s.data)) {
			return s.addr + Addr(o-s.offset), true
		}
	}
	return 0, false
}

// MappedAt returns the link-time address at which an executable mapping of the file
// starts. Addr would not do: a mapping starts on a page boundary, which can lie
// before its own segment and inside another.
func (b *Binary) MappedAt(o Offset, size uint64) (Addr, bool) {
	for _, s := range b.elf.segments {
		if s.flags&elf.PF_X != 0 && o < s.offset+Offset(len(s.data)) && s.offset < o+Offset(size) {
			return s.addr + Addr(o-s.offset), true
		}
	}
	return 0, false
}

// CodePages returns the pages from the first executable segment to the last, and
// where in the file they start.
func (b *Binary) CodePages(pageSize uint64) (pages Range, start Offset) {
	mask := Addr(pageSize - 1)
	for _, s := range b.elf.segments {
		if s.flags&elf.PF_X == 0 {
			continue
		}
		if pages.End == 0 {
			pages.Start, start = s.addr&^mask, s.offset&^Offset(mask)
		}
		pages.End = (s.addr + Addr(len(s.data)) + mask) &^ mask
	}
	return pages, start
}

// Bytes returns the n bytes at a, or nil unless all of them are in the file.
// They are read-only, and valid until Close.
func (b *Binary) Bytes(a Addr, n int) []byte {
	return slice(b.bytesFrom(a), 0, uint64(n))
}

// bytesFrom returns the bytes from a to the end of its segment.
func (b *Binary) bytesFrom(a Addr) []byte {
	if s := b.segmentAt(a); s != nil {
		return s.data[a-s.addr:]
	}
	return nil
}

// isCode reports whether r has content, all of it in one executable segment.
func (b *Binary) isCode(r Range) bool {
	s := b.segmentAt(r.Start)
	return s != nil && s.flags&elf.PF_X != 0 && r.Start < r.End && r.End-s.addr <= Addr(len(s.data))
}

func (b *Binary) segmentAt(a Addr) *segment {
	for i := range b.elf.segments {
		if s := &b.elf.segments[i]; a >= s.addr && a-s.addr < Addr(len(s.data)) {
			return s
		}
	}
	return nil
}

// slice returns the n bytes at offset, or nil unless data has them all.
func slice(data []byte, offset, n uint64) []byte {
	if size := uint64(len(data)); offset > size || n > size-offset {
		return nil
	}
	return data[offset : offset+n : offset+n]
}
