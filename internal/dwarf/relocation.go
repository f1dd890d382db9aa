package dwarf

import (
	"cmp"
	"debug/elf"
	"fmt"
	"iter"
	"slices"
)

const (
	relaSize       = 24
	maxRelocations = 8 << 20
)

// relocation is a pointer that the loader fills in.
type relocation struct{ at, value Addr }

// Pointer returns the pointer stored at a. In a position-independent file, some
// linkers leave a zero there and keep the value in a relocation.
func (b *Binary) Pointer(a Addr) (Addr, bool) {
	word := b.Bytes(a, 8)
	if word == nil {
		return 0, false
	}
	if i, found := b.searchRelocations(a); found {
		return b.relocations[i].value, true
	}
	return Addr(le.Uint64(word)), true
}

// sliceAt follows the header of a Go slice or string at a to its elements. It fails
// if they are more than limit, or are not all in the file.
func (b *Binary) sliceAt(a Addr, elemSize, limit int) (array Addr, data []byte, ok bool) {
	array, _ = b.Pointer(a)
	length, ok := b.Pointer(a + 8)
	if !ok || length > Addr(limit) {
		return 0, nil, false
	}
	data = b.Bytes(array, int(length)*elemSize)
	return array, data, data != nil || length == 0
}

// Pointers yields the address and value of each aligned word of r that is not
// zero, as Pointer would read it. It yields nothing unless r is in the file.
func (b *Binary) Pointers(r Range) iter.Seq2[Addr, Addr] {
	return func(yield func(Addr, Addr) bool) {
		start := r.Start + -r.Start%8
		data := b.Bytes(start, int(r.End-start))
		next, _ := b.searchRelocations(start)
		for i := 0; i+8 <= len(data); i += 8 {
			at, value := start+Addr(i), Addr(le.Uint64(data[i:]))
			for ; next < len(b.relocations) && b.relocations[next].at <= at; next++ {
				if b.relocations[next].at == at {
					value = b.relocations[next].value
				}
			}
			if value != 0 && !yield(at, value) {
				return
			}
		}
	}
}

func (b *Binary) searchRelocations(a Addr) (int, bool) {
	return slices.BinarySearchFunc(b.relocations, a, func(r relocation, a Addr) int { return cmp.Compare(r.at, a) })
}

// readRelocations collects the relative relocations with addends. Those of DT_RELR
// need no reading, since their values are always stored in place.
func (b *Binary) readRelocations() error {
	size := b.elf.dynamicValue(elf.DT_RELASZ)
	table := slice(b.dynamicTable(elf.DT_RELA), 0, size) //nolint:misspell // the ELF name
	if table == nil && size > 0 {
		b.warnf("the relocations are not in the file, so stored pointers may read as zero")
	}
	if n := len(table) / relaSize; n > maxRelocations {
		return fmt.Errorf("%w: %d relocations, and the limit is %d", ErrTooLarge, n, maxRelocations)
	}
	relative := uint32(elf.R_X86_64_RELATIVE)
	if b.Arch == "arm64" {
		relative = uint32(elf.R_AARCH64_RELATIVE)
	}
	b.relocations = make([]relocation, 0, len(table)/relaSize)
	for ; len(table) >= relaSize; table = table[relaSize:] {
		if elf.R_TYPE64(le.Uint64(table[8:])) == relative {
			b.relocations = append(b.relocations, relocation{Addr(le.Uint64(table)), Addr(le.Uint64(table[16:]))})
		}
	}
	slices.SortFunc(b.relocations, func(x, y relocation) int { return cmp.Compare(x.at, y.at) })
	return nil
}
