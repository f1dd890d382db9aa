// Package disasm finds the boundaries of instructions, and says which of them
// call, jump and return. It reads amd64 code, on any host.
package disasm

import (
	"errors"

	"github.com/probe/probe/internal/dwarf"
)

// ErrUndecodable reports bytes that are not an instruction that Decode knows.
var ErrUndecodable = errors.New("undecodable instruction")

// Inst is one machine instruction.
type Inst struct {
	Addr dwarf.Addr
	// Target is where a Call, Jump or Branch goes. The few instructions that
	// may jump on something other than the flags (loop, jrcxz, xbegin) have a
	// Target too, but are Other.
	Target dwarf.Addr
	Ref    dwarf.Addr // the memory operand if it is relative to the pc, else 0
	Len    uint8
	Op     Op
	Cond   uint8 // the condition of a Branch: the low four bits of a jcc opcode
	Reg    Reg   // of a CallIndirect, JumpIndirect or Push; otherwise NoReg
}

// End returns the address of the next instruction.
func (in Inst) End() dwarf.Addr { return in.Addr + dwarf.Addr(in.Len) }

// Reg is a general register, numbered as the hardware encodes it.
type Reg uint8

// NoReg is the Reg of an instruction that names none, such as a call through memory.
const NoReg Reg = 0xff

// Op is the class of an instruction.
type Op uint8

// The classes of instruction.
const (
	Other Op = iota
	Call
	CallIndirect
	Jump
	JumpIndirect
	Branch // a jump that depends on the flags
	Ret
	Push // of a whole general register
	Nop
	Lea
	Trap // int3, int, ud2 and hlt
)

var opNames = [...]string{"other", "call", "indirect call", "jump", "indirect jump", "branch", "ret", "push", "nop", "lea", "trap"}

// String names the class for a message.
func (op Op) String() string { return opNames[op] }
