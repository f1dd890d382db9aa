package disasm

import (
	"iter"
	"math/bits"
)

// Reg is a register, numbered as the hardware encodes it.
type Reg uint8

// NoReg stands where an instruction names no register, as in a call through memory.
const NoReg Reg = 0xff

// The general registers of amd64 that have names. The others are 8 to 15.
const (
	rax Reg = iota
	rcx
	rdx
	rbx
	rsp
	rbp
	rsi
	rdi
)

// A RegSet has a bit for each general register.
type RegSet uint32

// SetOf returns the set of some registers. It ignores NoReg.
func SetOf(registers ...Reg) (set RegSet) {
	for _, r := range registers {
		set |= 1 << r
	}
	return set
}

// Has reports whether a register is in the set.
func (s RegSet) Has(r Reg) bool { return s>>r&1 == 1 }

// All yields the registers of the set, lowest first.
func (s RegSet) All() iter.Seq[Reg] {
	return func(yield func(Reg) bool) {
		for s != 0 && yield(Reg(bits.TrailingZeros32(uint32(s)))) {
			s &= s - 1
		}
	}
}

// Arch describes the registers of an architecture, and how Go and C use them.
type Arch struct {
	Registers    int // how many general ones there are, SP included
	SP, FP       Reg
	PushedByCall int64 // in bytes: the return address, unless that goes in a register
	Go           GoABI
	C            CABI
}

// GoABI is Go's register calling convention; see cmd/compile/abi-internal.md.
type GoABI struct {
	Integers []Reg // carry arguments, and again results, in this order
	Floats   int   // how many floating-point registers do
	// FirstStackArgument is where the other arguments start, from the caller's SP.
	FirstStackArgument int64

	Closure    Reg // holds the func value in a call through one
	Scratch    Reg // the assembler's own, for constants that do not fit; or NoReg
	ZeroVector Reg // the vector register that is always zero, or NoReg

	// The write barrier and Duff's devices preserve all registers but these.
	BarrierBuffer Reg
	DuffPointers  RegSet
}

// CABI is the calling convention of C on Linux.
type CABI struct {
	Arguments   []Reg
	CalleeSaved RegSet
}

// The architectures.
var (
	AMD64 = &Arch{
		Registers: 16, SP: rsp, FP: rbp, PushedByCall: 8,
		Go: GoABI{
			Integers: []Reg{rax, rbx, rcx, rdi, rsi, 8, 9, 10, 11}, Floats: 15,
			Closure: rdx, Scratch: NoReg, ZeroVector: 15, BarrierBuffer: 11, DuffPointers: SetOf(rdi, rsi),
		},
		C: CABI{Arguments: []Reg{rdi, rsi, rdx, rcx, 8, 9}, CalleeSaved: SetOf(rbx, rbp, 12, 13, 14, 15)},
	}
	ARM64 = &Arch{
		Registers: 32, SP: stackOrZero, FP: 29,
		Go: GoABI{
			Integers: []Reg{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, Floats: 16, FirstStackArgument: 8,
			Closure: 26, Scratch: 27, ZeroVector: NoReg, BarrierBuffer: 25, DuffPointers: SetOf(20, 21),
		},
		C: CABI{Arguments: []Reg{0, 1, 2, 3, 4, 5, 6, 7}, CalleeSaved: SetOf(19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29)},
	}
)

// ArchOf returns the architecture that dwarf.Binary.Arch names.
func ArchOf(name string) *Arch {
	if name == "arm64" {
		return ARM64
	}
	return AMD64
}

// A Condition is the relation between two compared values on which a branch is taken.
type Condition uint8

// The conditions that have names, numbered as on amd64. Below is for unsigned numbers.
const (
	Below        Condition = 0x2
	Equal        Condition = 0x4
	NotEqual     Condition = 0x5
	BelowOrEqual Condition = 0x6
	Less         Condition = 0xc
	LessOrEqual  Condition = 0xe
)

// Not returns the opposite condition.
func (c Condition) Not() Condition { return c ^ 1 }

// arm64Conditions is in the order eq, ne, hs, lo, mi, pl, vs, vc, hi, ls, ge, lt, gt, le.
var arm64Conditions = [...]Condition{
	Equal, NotEqual, Below.Not(), Below, 8: BelowOrEqual.Not(), BelowOrEqual, Less.Not(), Less, LessOrEqual.Not(), LessOrEqual,
	CondZero: Equal, CondNotZero: NotEqual, CondBitClear: Equal, CondBitSet: NotEqual,
}

// Condition returns that of a Branch. One that has a Reg compares it, or its Bit, with
// zero. Any other depends on the last Operation that set the flags.
func (a *Arch) Condition(branch *Inst) Condition {
	if a == ARM64 {
		return arm64Conditions[branch.Cond]
	}
	return Condition(branch.Cond)
}
