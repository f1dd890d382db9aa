package disasm

import "github.com/probe/probe/internal/dwarf"

// An Operation is one step of an instruction: it sets Dst from A and B. Most instructions
// are one step. A push, or an arm64 access to a pair of registers, is several.
//
// The verbs cover what moves pointers, lengths and constants about. Everything else is
// Compute, of which only the operands and the sets of registers are known.
type Operation struct {
	Dst, A, B Operand
	// Reads and Writes are the general registers that it may read and change, named or
	// not. They leave out what a call does.
	Reads, Writes RegSet
	Verb          Verb
	// SetsFlags means that it may leave the flags as a Compare of A with B would if it is
	// a Subtract, and as one of its result with zero would otherwise.
	SetsFlags bool
	Addend    Reg // of a MultiplyAdd
}

// A Verb says what an Operation does.
type Verb uint8

// The verbs.
const (
	Compute     Verb = iota // something that is not listed here
	Move                    // Dst = A
	Clear                   // Dst = 0, by an xor with itself
	Address                 // Dst = the address of A, which is not read; also arm64's plain add
	Add                     // Dst = A + B
	Subtract                // Dst = A - B
	Multiply                // Dst = A * B
	MultiplyAdd             // Dst = A * B + Addend
	ShiftLeft               // Dst = A << B
	Insert                  // Dst = A with 16 bits replaced; see Inserted
	Select                  // Dst = B if a condition holds, else A
	Exchange                // Dst and A swap their values
	Compare                 // sets the flags from A and B
	CompareIf               // does so if a condition holds, and else sets them to a constant
	Pop                     // Dst = the word at SP, and SP moves past it
	CopyWords               // copies B words from where A points to where Dst does, and advances both
	FillWords               // stores A in B words from where Dst points, and advances Dst
	GoTo                    // an indirect call or jump, to A
)

// An Operand is a register, a constant or a place in memory.
type Operand struct {
	// Value is a Constant, or the fixed part of an address.
	Value int64
	Kind  Kind
	Size  uint8 // in bytes
	// A Register stands for Reg<<Shift, and Memory is at Value + Reg + Index<<Shift. Either
	// register of an address can be NoReg.
	Reg, Index Reg
	Shift      uint8
	Space      Space // of Memory
}

// Kind says what an Operand is.
type Kind uint8

// The kinds of operand. Arm64's zero register is a Constant when read, and None when written.
const (
	None Kind = iota
	Register
	Vector // a vector or floating-point register
	Constant
	Memory
)

// Space says what an address in an Operand counts from.
type Space uint8

// The spaces.
const (
	Flat        Space = iota // from zero
	Static                   // Value alone is the address, as linked: the code has it relative to the pc
	ThreadLocal              // from the thread pointer
	OtherSpace               // the address is not described
)

// Operations returns the steps of an instruction, of which there is at least one. It
// overwrites buf, which may be nil. code starts with the instruction; if it also holds
// the literal that an arm64 instruction loads, that load is a Move of a Constant.
func (a *Arch) Operations(buf []Operation, in *Inst, code []byte) []Operation {
	ops := append(buf[:0], Operation{})
	if a == ARM64 {
		return arm64Operations(ops, in, code)
	}
	return x86Operations(ops, in, code[:in.Len])
}

// noteRegisters adds the registers that the operands name to Reads and Writes.
func (op *Operation) noteRegisters() {
	op.Reads |= op.A.registers() | op.B.registers()
	if op.Dst.Kind == Register {
		op.Writes |= 1 << op.Dst.Reg
	} else {
		op.Reads |= op.Dst.registers()
	}
}

func (o *Operand) registers() RegSet {
	switch o.Kind {
	case Register:
		return 1 << o.Reg
	case Memory:
		return 1<<o.Reg | 1<<o.Index
	}
	return 0
}

// Accessed returns the memory that the operation reads or writes, or nil.
func (op *Operation) Accessed() *Operand {
	for _, o := range [...]*Operand{&op.Dst, &op.A, &op.B} {
		if o.Kind == Memory && op.Verb != Address {
			return o
		}
	}
	return nil
}

// Inserted returns what an Insert makes of a number.
func (op *Operation) Inserted(old int64) int64 {
	return old&^(0xffff<<op.B.Shift) | op.B.Value<<op.B.Shift
}

// Is reports whether the operand is all or part of a general register.
func (o *Operand) Is(r Reg) bool { return o.Kind == Register && o.Reg == r }

// IsAt reports whether the operand is memory at a fixed offset, its Value, from a register.
func (o *Operand) IsAt(base Reg) bool {
	return o.Kind == Memory && o.Space == Flat && o.Reg == base && o.Index == NoReg
}

// StaticAddress returns the address of an operand in the Static space, and 0 for any other.
func (o *Operand) StaticAddress() dwarf.Addr {
	if o.Space != Static {
		return 0
	}
	return dwarf.Addr(o.Value)
}

// The setters below fill an empty Operand in place, which is much faster than a copy.

func (o *Operand) setRegister(kind Kind, r Reg, size uint8) { o.Kind, o.Reg, o.Size = kind, r, size }

func (o *Operand) setConstant(n int64, size uint8) { o.Kind, o.Value, o.Size = Constant, n, size }

func (o *Operand) setMemory(base Reg, offset int64, size uint8) {
	o.Kind, o.Reg, o.Index, o.Value, o.Size = Memory, base, NoReg, offset, size
}

func (o *Operand) setStatic(addr dwarf.Addr, size uint8) {
	o.setMemory(NoReg, int64(addr), size)
	o.Space = Static
}

// appendAdvance appends the step that adds a constant to a register, and sets no flags.
func appendAdvance(ops []Operation, r Reg, by int64) []Operation {
	whole := Operand{Kind: Register, Reg: r, Size: 8}
	return append(ops, Operation{Verb: Add, Dst: whole, A: whole, B: Operand{Kind: Constant, Value: by, Size: 8}, Reads: 1 << r, Writes: 1 << r})
}
