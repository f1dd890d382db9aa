package disasm

import (
	"encoding/binary"
	"fmt"

	"github.com/probe/probe/internal/dwarf"
)

// wordSize is the length of every arm64 instruction.
const wordSize = 4

// decodeARM64 gives one Inst for each word. Boundaries cannot be mistaken here,
// so a word that it does not know is Other.
func decodeARM64(dst []Inst, code []byte, at dwarf.Addr) ([]Inst, error) {
	if at%wordSize != 0 {
		return dst, fmt.Errorf("%w at %#x: arm64 code starts at a multiple of 4", ErrUndecodable, uint64(at))
	}
	first := len(dst)
	dst = append(dst, make([]Inst, len(code)/wordSize)...)
	insts, paged := dst[first:], false
	for i := range insts {
		in, w := &insts[i], wordAt(code, i)
		if in.Op == Data {
			continue
		}
		in.Addr, in.Len, in.Reg = at+dwarf.Addr(i*wordSize), wordSize, NoReg
		switch {
		case w.isControl():
			w.classifyControl(in)
		case w&0x9f000000 == 0x10000000: // adr
			in.Op, in.Ref = Lea, in.Addr+w.adrOffset()
		case w.isADRP():
			paged = true
		case w.isLiteralLoad():
			in.Ref = in.Addr + w.distance(5, 19)
			markPool(insts, at, in.Ref, w.literalSize())
		case w>>16 == 0:
			in.Op = Trap
		case w>>24 == 0, w>>24 == 0xff:
			// No instruction starts with these bytes. They are frame offsets, which older
			// Go assemblers leave in the literal pool even when nothing loads them.
			in.Op = Data
		}
	}
	if paged {
		completePages(insts, code)
	}
	if rest := code[len(insts)*wordSize:]; len(rest) > 0 {
		return dst, fmt.Errorf("%w at %#x: % x", ErrUndecodable, uint64(at)+uint64(len(insts)*wordSize), rest)
	}
	return dst, nil
}

// markPool makes Data of the words among insts that a literal load reads. Go's
// assembler puts them inside the function, after a jump or at its end.
func markPool(insts []Inst, at, literal dwarf.Addr, size int) {
	for n := 0; n < size; n += wordSize {
		addr := literal + dwarf.Addr(n)
		if i := uint64(addr-at) / wordSize; i < uint64(len(insts)) {
			insts[i] = Inst{Addr: addr, Len: wordSize, Op: Data, Reg: NoReg}
		}
	}
}

// literalSize returns how many bytes a literal load reads: none for a prefetch.
func (w word) literalSize() int {
	return [2][4]int{{4, 8, 4, 0}, {4, 8, 16, 0}}[w.bits(26, 1)][w>>30]
}

// classifyControl reads the group of branches, exceptions and system instructions.
func (w word) classifyControl(in *Inst) {
	switch {
	case w&0xfc000000 == 0x14000000:
		in.Op, in.Target = Jump, in.Addr+w.distance(0, 26)
	case w.isCall():
		in.Op, in.Target = Call, in.Addr+w.distance(0, 26)
	case w&0xff00000e == 0x5400000e: // b.al and b.nv both mean always
		in.Op, in.Target = Jump, in.Addr+w.distance(5, 19)
	case w&0xff000000 == 0x54000000:
		in.Op, in.Target, in.Cond = Branch, in.Addr+w.distance(5, 19), uint8(w&15)
	case w&0x7e000000 == 0x34000000:
		in.Op, in.Target, in.Cond = Branch, in.Addr+w.distance(5, 19), CondZero+uint8(w.bits(24, 1))
		in.Reg, in.Bit = w.rd(), uint8(w>>31<<5|31)
	case w&0x7e000000 == 0x36000000:
		in.Op, in.Target, in.Cond = Branch, in.Addr+w.distance(5, 14), CondBitClear+uint8(w.bits(24, 1))
		in.Reg, in.Bit = w.rd(), uint8(w>>31<<5)|uint8(w.bits(19, 5))
	case w&0xfffffc1f == 0xd61f0000, w&0xfffff81f == 0xd61f081f, w&0xfffff800 == 0xd71f0800: // br, braaz, braa
		in.Op, in.Reg = JumpIndirect, w.rn()
	case w&0xfffffc1f == 0xd63f0000, w&0xfffff81f == 0xd63f081f, w&0xfffff800 == 0xd73f0800: // blr, blraaz, blraa
		in.Op, in.Reg = CallIndirect, w.rn()
	case w&0xfffffc1f == 0xd65f0000:
		in.Op, in.Reg = Ret, w.rn()
	case w&0xfffffbff == 0xd65f0bff: // retaa, retab
		in.Op, in.Reg = Ret, LinkRegister
	case w == 0xd503201f, w&0xffffff3f == 0xd503241f: // nop, bti
		in.Op = Nop
	case w&0xffe0001f == 0xd4200000, w&0xffe0001f == 0xd4400000: // brk, hlt
		in.Op = Trap
	}
}

// wordAt returns the instruction of arm64 code that has index i.
func wordAt(code []byte, i int) word { return word(binary.LittleEndian.Uint32(code[i*wordSize:])) }
