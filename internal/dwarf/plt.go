package dwarf

import (
	"bytes"
	"cmp"
	"slices"
)

var pltSections = []string{".plt", ".plt.sec", ".plt.got", ".iplt"}

// plt returns the sections that hold stubs.
func (b *Binary) plt() []Range {
	var ranges []Range
	for _, name := range pltSections {
		if s := b.elf.section(name); s != nil {
			if r := (Range{s.addr, s.addr + Addr(len(s.data))}); b.isCode(r) {
				ranges = append(ranges, r)
			}
		}
	}
	return ranges
}

// findStubs reads which slot each stub jumps through. Counting entries would
// not do: their order and size differ by linker and by hardening option.
func (b *Binary) findStubs(imports []Import) {
	decode, step, longest := stubAMD64, Addr(8), Addr(16)
	if b.Arch == "arm64" {
		decode, step, longest = stubARM64, 4, 24
	}
	for _, section := range b.plt() {
		code := b.Bytes(section.Start, int(section.End-section.Start))
		var previous *Range
		for at := Addr(0); at < Addr(len(code)); at += step {
			pc := section.Start + at
			slot, size := decode(code[at:], pc)
			if size == 0 {
				continue
			}
			if previous != nil {
				previous.End = min(previous.End, pc)
			}
			if i, ok := slices.BinarySearchFunc(imports, slot, func(im Import, slot Addr) int { return cmp.Compare(im.Slot, slot) }); ok {
				previous = &imports[i].Stub
				*previous = Range{pc, pc + min(longest, section.End-pc)}
			}
			at += (size - 1) / step * step
		}
	}
}

// stubAMD64 returns the slot of the stub that code starts with, and how many
// bytes told that. The size is 0 if it is no stub.
func stubAMD64(code []byte, pc Addr) (slot, size Addr) {
	rest := bytes.TrimPrefix(code, []byte{0xf3, 0x0f, 0x1e, 0xfa}) // endbr64
	if len(rest) >= 6 && rest[0] == 0x41 && rest[1] == 0xbb {
		rest = rest[6:] // mov $index, %r11d, as mold writes
	}
	rest = bytes.TrimPrefix(rest, []byte{0xf2}) // bnd
	if len(rest) < 6 || rest[0] != 0xff || rest[1] != 0x25 {
		return 0, 0
	}
	size = Addr(len(code) - len(rest) + 6) // up to the end of jmp *slot(%rip)
	return pc + size + Addr(int32(le.Uint32(rest[2:]))), size
}

// stubARM64 is stubAMD64 for `adrp x16, page; ldr x17, [x16, offset]`.
func stubARM64(code []byte, pc Addr) (slot, size Addr) {
	const btiC = 0xd503245f
	if len(code) >= 4 && le.Uint32(code) == btiC {
		code, pc, size = code[4:], pc+4, 4
	}
	if len(code) < 8 {
		return 0, 0
	}
	adrp, ldr := le.Uint32(code), le.Uint32(code[4:])
	if adrp&0x9f00001f != 0x90000010 || ldr&0xffc003ff != 0xf9400211 {
		return 0, 0
	}
	// The signed count of pages has its high 19 bits at bit 5, and its low 2 at bit 29.
	pages := int64(int32(adrp<<8)>>13)<<2 | int64(adrp>>29&3)
	return pc&^0xfff + Addr(pages<<12) + Addr(ldr>>10&0xfff)*8, size + 8
}
