package disasm

import "github.com/probe/probe/internal/dwarf"

// A word is the encoding of an arm64 instruction, as chapter C4 of Arm's
// Architecture Reference Manual lays it out. Package arm64asm is too slow for
// passes over whole programs.
type word uint32

// The arm64 registers that have a fixed role.
const (
	LinkRegister Reg = 30
	stackOrZero  Reg = 31 // sp as a base and in an add of an immediate, else zero
)

// bits returns the n bits that start at bit low.
func (w word) bits(low, n int) uint32 { return uint32(w) >> low & (1<<n - 1) }

func (w word) signed(low, n int) int64 { return int64(int32(w) << (32 - low - n) >> (32 - n)) }

func (w word) distance(low, n int) dwarf.Addr { return dwarf.Addr(w.signed(low, n) * wordSize) }

// rd returns the register of the result, or the one that is loaded or stored.
func (w word) rd() Reg { return Reg(w & 31) }

// rn returns the first operand's register, or the base of an address.
func (w word) rn() Reg { return Reg(w.bits(5, 5)) }

// rm returns the second operand's register, or the index of an address.
func (w word) rm() Reg { return Reg(w.bits(16, 5)) }

// ra returns the third operand's register, or the second of a pair.
func (w word) ra() Reg { return Reg(w.bits(10, 5)) }

// These recognise single instructions, and groups of them.
func (w word) isCall() bool                  { return w&0xfc000000 == 0x94000000 } // bl
func (w word) isADRP() bool                  { return w&0x9f000000 == 0x90000000 }
func (w word) isPCRelative() bool            { return w&0x1f000000 == 0x10000000 } // adr and adrp
func (w word) isControl() bool               { return w&0x1c000000 == 0x14000000 } // branches, exceptions and system
func (w word) isLiteralLoad() bool           { return w&0x3b000000 == 0x18000000 }
func (w word) isExclusive() bool             { return w&0x3f000000 == 0x08000000 } // also ordered accesses, and cas
func (w word) isConditionalCompare() bool    { return w&0x1fe00000 == 0x1a400000 }
func (w word) isArithmeticOnRegisters() bool { return w&0x0e000000 == 0x0a000000 }
func (w word) isArithmetic() bool            { return w&0x1c000000 == 0x10000000 || w.isArithmeticOnRegisters() }

func (w word) adrOffset() dwarf.Addr { return dwarf.Addr(w.signed(5, 19)<<2 | int64(w.bits(29, 2))) }

// isMove reports whether the instruction copies all of Rm to Rd.
func (w word) isMove() bool { return w&0xffe0ffe0 == 0xaa0003e0 }

// constant returns the number that a mov of an immediate puts in Rd.
func (w word) constant() (n uint64, ok bool) {
	switch wide := uint64(w.bits(5, 16)) << (16 * w.bits(21, 2)); {
	case w&0x7f800000 == 0x52800000: // movz
		n = wide
	case w&0x7f800000 == 0x12800000: // movn
		n = ^wide
	case w&0x7f8003e0 == 0x320003e0 && w.rd() != stackOrZero: // orr with zero, which Go prefers
		n = w.bitmask()
	default:
		return 0, false
	}
	if w>>31 == 0 {
		n = uint64(uint32(n))
	}
	return n, true
}

// bitmask expands the immediate of a logical instruction: a run of ones, rotated
// within an element, which is repeated.
func (w word) bitmask() uint64 {
	size, ones := uint32(64), w.bits(10, 6)
	if w.bits(22, 1) == 0 {
		for size = 32; size > 2 && ones&size != 0; {
			size /= 2
		}
	}
	run, turn := uint64(1)<<(ones%size+1)-1, w.bits(16, 6)%size
	mask := (run>>turn | run<<(size-turn)) & (1<<size - 1)
	for ; size < 64; size *= 2 {
		mask |= mask << size
	}
	return mask
}

// An access is a plain load or store of one register or of two.
type access struct {
	Offset  int64 // from Base
	Advance int64 // what is added to Base afterwards
	Size    int64 // of each register's part, in bytes
	Base    Reg
	Index   Reg // also added to Base, perhaps scaled; or NoReg
	First   Reg
	Second  Reg // NoReg unless it is a pair
	Load    bool
	Vector  bool // First and Second are not general registers
}

// access reads a load or store that has a base register, and is neither exclusive
// nor an atomic update.
func (w word) access() (access, bool) {
	a := access{Base: w.rn(), Index: NoReg, First: w.rd(), Second: NoReg, Load: w.bits(22, 1) == 1, Vector: w.bits(26, 1) == 1}
	var indexing uint32 // 1 moves the base after the access, and 3 before
	switch w & 0x3a000000 {
	case 0x28000000:
		a.Size = 4 << (w >> 31)
		if a.Vector {
			a.Size = 4 << (w >> 30)
		}
		a.Second, a.Offset, indexing = w.ra(), w.signed(15, 7)*a.Size, w.bits(23, 2)
	case 0x38000000:
		a.Size = 1 << (w >> 30)
		switch {
		case w.bits(23, 1) == 0:
		case a.Vector:
			a.Size = 16
		case a.Size == 8: // a prefetch
			return a, false
		default: // a load that extends the sign
			a.Load = true
		}
		switch {
		case w.bits(24, 1) == 1:
			a.Offset = int64(w.bits(10, 12)) * a.Size
		case w.bits(21, 1) == 0:
			a.Offset, indexing = w.signed(12, 9), w.bits(10, 2)
		case w.bits(10, 2) == 2:
			a.Index = w.rm()
		default:
			return a, false
		}
	default: // only ldar and stlr
		a.Size = 1 << (w >> 30)
		return a, w&0x3fbffc00 == 0x089ffc00
	}
	switch indexing {
	case 1:
		a.Offset, a.Advance = 0, a.Offset
	case 3:
		a.Advance = a.Offset
	}
	return a, true
}

// writes returns the set of the registers x0 to x30 that the instruction may
// change, with a bit for each. It leaves out what a callee changes, and the
// counts that SVE instructions produce.
func (w word) writes() RegSet {
	var set RegSet
	switch {
	case w.isConditionalCompare(): // it has flags in the place of Rd
	case w.isArithmetic(),
		w&0xfff00000 == 0xd5300000,                         // mrs
		w&0xbfe0ec00 == 0x0e002c00,                         // umov, smov
		w&0x5f20fc00 == 0x1e200000 && w.bits(17, 2)&1 == 0, // fcvtzs and its like
		w&0x5f27fc00 == 0x1e260000,                         // fmov to a general register
		w&0x5f3e0000 == 0x1e180000:                         // fcvtzs to fixed point
		set = 1 << w.rd()
	case w.isCall(), w&0xfeff0000 == 0xd63f0000:
		set = 1 << LinkRegister
	case w&0xffe0001f == 0xd4000001: // svc
		set = 1
	case w&0x0a000000 == 0x08000000:
		set = w.memoryWrites()
	}
	return set &^ (1 << stackOrZero)
}

func (w word) memoryWrites() (set RegSet) {
	if a, ok := w.access(); ok {
		if a.Load && !a.Vector {
			set = 1<<a.First | 1<<a.Second
		}
		if a.Advance != 0 {
			set |= 1 << a.Base
		}
		return set
	}
	switch {
	case w&0xbe800000 == 0x0c800000: // ld1 and its like, moving the base
		return 1 << w.rn()
	case w.bits(26, 1) == 1:
		return 0
	case w.isExclusive():
		set = 1 << w.rm()
		if w.bits(22, 1) == 1 {
			set |= 1<<w.rd() | 1<<w.ra()
		}
		return set
	}
	return 1 << w.rd()
}
