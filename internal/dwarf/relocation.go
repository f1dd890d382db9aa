package dwarf

import (
	"cmp"
	"debug/elf"
	"fmt"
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
	i, found := slices.BinarySearchFunc(b.relocations, a, func(r relocation, a Addr) int { return cmp.Compare(r.at, a) })
	if found {
		return b.relocations[i].value, true
	}
	return Addr(le.Uint64(word)), true
}

// readRelocations collects the relative relocations with addends. Those of DT_RELR
// need no reading, since their values are always stored in place.
func (b *Binary) readRelocations() error {
	var start, size uint64
	for d := b.elf.dynamic; len(d) >= 16 && elf.DynTag(le.Uint64(d)) != elf.DT_NULL; d = d[16:] {
		switch elf.DynTag(le.Uint64(d)) {
		case elf.DT_RELA: //nolint:misspell // the ELF name
			start = le.Uint64(d[8:])
		case elf.DT_RELASZ:
			size = le.Uint64(d[8:])
		}
	}
	table := slice(b.bytesFrom(Addr(start)), 0, size)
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
