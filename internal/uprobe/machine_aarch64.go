package uprobe

import (
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
)

// arm64 is the machine of arm64 code. A file named after it would be built
// only on such a host.
type arm64 struct{ c *code }

func (arm64) goWord(register int) uint8      { return uint8(register) }
func (arm64) dwarfWord(register uint8) uint8 { return register }
func (arm64) breakpoint() []byte             { return []byte{0xa0, 0x00, 0x20, 0xd4} } // brk #5
func (arm64) keepsG() bool                   { return true }
func (arm64) isSwitch(int) bool              { return false }

// effectOnError has nothing to prove, since a ret is as cheap to probe as a jump.
func (arm64) effectOnError(int, int) fate { return changed }

func (m arm64) word(i int) disasm.Word { return disasm.WordAt(m.c.bytes(i), 0) }

// The groups of encodings, from chapter C4 of Arm's Architecture Reference Manual.
func isControl(w disasm.Word) bool    { return w&0x1c000000 == 0x14000000 }
func isHint(w disasm.Word) bool       { return w&0xfffff01f == 0xd503201f }
func isExclusive(w disasm.Word) bool  { return w&0x3f000000 == 0x08000000 }
func isPCRelative(w disasm.Word) bool { return w&0x1f000000 == 0x10000000 }
func isMemoryCopy(w disasm.Word) bool { return w&0x3b200c00 == 0x19000400 }
func isCalculation(w disasm.Word) bool {
	return w&0x1c000000 == 0x10000000 || w&0x0e000000 == 0x0a000000
}

// simulated follows arm_probe_decode_insn in arch/arm64/kernel/probes.
func (m arm64) simulated(i int) bool { return transfers(m.c.insts[i]) || isPCRelative(m.word(i)) }

func (m arm64) steppable(i int) bool {
	const nop = 0xd503201f
	switch in, w := m.c.insts[i], m.word(i); {
	case m.inExclusiveSequence(i):
		return false
	case in.Op == disasm.Ret, in.Op == disasm.CallIndirect, in.Op == disasm.JumpIndirect:
		return w.Bits(11, 1) == 0 // the kernel does not authenticate pointers
	case in.Op == disasm.Branch && w>>24 == 0x54:
		return w.Bits(4, 1) == 0 // nor does it know bc.cond
	case isControl(w):
		return transfers(in) || w == nop
	case w&0x3b000000 == 0x18000000: // the kernel reads a literal with its own rights
		return false
	default:
		return !isExclusive(w) && !isMemoryCopy(w)
	}
}

// inExclusiveSequence reports whether an instruction lies between an exclusive
// load and its store. A trap there fails the store every time.
func (m arm64) inExclusiveSequence(i int) bool {
	const longest = 32 // for which the architecture promises progress
	for j := range slices.Backward(m.c.insts[max(i-longest, 0):i]) {
		if w := m.word(max(i-longest, 0) + j); isExclusive(w) && w.Bits(23, 1) == 0 {
			return w.Bits(22, 1) == 1
		}
	}
	return false
}

func (m arm64) blocks(i int) bool {
	w := m.word(i)
	return w>>24 == 0xd4 || isMemoryCopy(w) // svc and its kin
}

// plain leaves out what changes the link register, where a probe finds the caller.
func (m arm64) plain(i int) bool {
	w := m.word(i)
	if m.c.insts[i].Op == disasm.Data || w.Writes()>>disasm.LinkRegister&1 == 1 && !isHint(w) {
		return false
	}
	access, ok := w.Access()
	return isHint(w) || isCalculation(w) || ok && access.Base == disasm.StackOrZero && access.Index == disasm.NoReg
}

func (m arm64) movesSP(i int) bool {
	w := m.word(i)
	if access, ok := w.Access(); ok {
		return access.Advance != 0
	}
	// Where such an instruction sets the flags, register 31 is zero and not sp.
	return isCalculation(w) && w.Rd() == disasm.StackOrZero && (w.Bits(29, 1) == 0 || w&0x7f800000 == 0x32000000)
}

func (m arm64) operand(i int) (bpf.TimerOperand, bool) {
	return bpf.TimerOperand{Base: uint8(m.c.insts[i].Reg), Index: noRegister}, true
}
