// Package disasm decodes amd64 and arm64 code, on any host. No other package needs to
// know how an instruction is encoded, or which registers a calling convention uses.
//
// It has three levels of detail, each slower than the one before. An Inst has an
// instruction's length and its effect on control flow. An Operation says what it reads
// and writes, in the same terms on both architectures. Its Traits say what makes it
// unusual, for those who would put a probe on it.
package disasm

import (
	"errors"
	"fmt"

	"github.com/probe/probe/internal/dwarf"
)

// ErrUndecodable reports bytes that are not an instruction that Decode knows.
var ErrUndecodable = errors.New("undecodable instruction")

// DecodeFor is Decode for code of the architecture "amd64" or "arm64". On arm64,
// code should be a whole function, since only the instructions that use a
// literal pool or an adrp tell what it is.
func DecodeFor(arch string, dst []Inst, code []byte, at dwarf.Addr) ([]Inst, error) {
	switch arch {
	case "amd64":
		return Decode(dst, code, at)
	case "arm64":
		return decodeARM64(dst, code, at)
	}
	return dst, fmt.Errorf("%w: the code is for %q, and only amd64 and arm64 are read", ErrUndecodable, arch)
}

// Inst is one machine instruction.
type Inst struct {
	Addr dwarf.Addr
	// Target is where a Call, Jump or Branch goes. The few instructions that
	// may jump on something other than the flags (loop, jrcxz, xbegin) have a
	// Target too, but are Other.
	Target dwarf.Addr
	// Ref is the memory operand if it is relative to the pc, else 0. On arm64 an
	// adrp has none: the add, load or store that completes the address has it.
	Ref dwarf.Addr
	Len uint8
	Op  Op
	// Cond is the condition of a Branch: the low four bits of a jcc opcode or of
	// a b.cond, or one of the Cond constants.
	Cond uint8
	// Reg is that of a CallIndirect, JumpIndirect or Push, and on arm64 also of a
	// Ret and of a Branch that tests one. Otherwise it is NoReg.
	Reg Reg
	Bit uint8 // of Reg; see the Cond constants
}

// The conditions of the arm64 branches that test a register and not the flags.
const (
	CondZero     = 16 + iota // cbz: bits 0 to Bit are all clear
	CondNotZero              // cbnz
	CondBitClear             // tbz: Bit is clear
	CondBitSet               // tbnz
)

// End returns the address of the next instruction.
func (in *Inst) End() dwarf.Addr { return in.Addr + dwarf.Addr(in.Len) }

// Calls reports whether the instruction is a call of either kind.
func (in *Inst) Calls() bool { return in.Op == Call || in.Op == CallIndirect }

// Jumps reports whether the instruction may jump to a fixed address.
func (in *Inst) Jumps() bool { return in.Target != 0 && in.Op != Call }

// Transfers reports whether anything but the following instruction can run next.
func (in *Inst) Transfers() bool {
	return in.Target != 0 || in.Op == CallIndirect || in.Op == JumpIndirect || in.Op == Ret || in.Op == Trap
}

// Leaves reports whether the instruction always jumps or returns.
func (in *Inst) Leaves() bool { return in.Op == Jump || in.Op == JumpIndirect || in.Op == Ret }

// Stops reports whether control never passes from here to the following instruction.
func (in *Inst) Stops() bool { return in.Leaves() || in.Op == Trap || in.Op == Data }

// TestsBit reports whether a Branch depends on the one Bit of its Reg.
func (in *Inst) TestsBit() bool { return in.Cond == CondBitClear || in.Cond == CondBitSet }

// Op is the class of an instruction.
type Op uint8

// The classes of instruction.
const (
	Other Op = iota
	Call
	CallIndirect
	Jump
	JumpIndirect
	Branch // a jump that depends on the flags, or on arm64 on a register
	Ret
	Push // of a whole general register; amd64 only
	Nop  // on arm64, bti too
	Lea  // on arm64, adr and the add that completes an adrp
	Trap // int3, int, ud2 and hlt; brk, hlt and udf
	Data // a word of an arm64 literal pool, which a probe would corrupt
)

var opNames = [...]string{"other", "call", "indirect call", "jump", "indirect jump", "branch", "ret", "push", "nop", "lea", "trap", "data"}

// String names the class for a message.
func (op Op) String() string { return opNames[op] }
