package uprobe

import (
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
)

// This file says what the kernel's uprobes can do with each instruction.

// breakpoint is what a probe puts at the start of an instruction.
func (c *code) breakpoint() []byte {
	if c.arch == disasm.ARM64 {
		return []byte{0xa0, 0x00, 0x20, 0xd4} // brk #5
	}
	return []byte{0xcc} // int3
}

// savedWord returns the index of a register among the words of struct pt_regs.
func (c *code) savedWord(r disasm.Reg) uint8 {
	if c.arch == disasm.ARM64 || r == disasm.NoReg { // which is noRegister
		return uint8(r)
	}
	return [16]uint8{10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0}[r]
}

// goWord is savedWord for the n'th integer register of Go's ABI.
func (c *code) goWord(n int) uint8 { return c.savedWord(c.arch.Go.Integers[n]) }

// dwarfWord is savedWord for a register as DWARF numbers it.
func (c *code) dwarfWord(number uint8) uint8 {
	if c.arch == disasm.AMD64 && number < 8 {
		number = [8]uint8{0, 2, 1, 3, 6, 7, 5, 4}[number]
	}
	return c.savedWord(disasm.Reg(number))
}

// has reports whether an instruction has any of some traits.
func (c *code) has(i int, some disasm.Traits) bool {
	traits, ok := c.traits[i]
	if !ok {
		traits = c.arch.Traits(&c.insts[i], c.bytes(i))
		c.traits[i] = traits
	}
	return traits&some != 0
}

func (c *code) operations(i int) []disasm.Operation {
	return c.arch.Operations(nil, &c.insts[i], c.bytes(i))
}

// kernelEmulates reports whether the kernel would carry out a probed instruction itself. Any
// other takes a second trap to single-step, and costs about four times as much.
//
// It follows branch_setup_xol_ops and push_setup_xol_ops in arch/x86/kernel/uprobes.c, and
// arm_probe_decode_insn in arch/arm64/kernel/probes.
func (c *code) kernelEmulates(i int) bool {
	in := &c.insts[i]
	if c.arch == disasm.ARM64 {
		return in.Transfers() || c.has(i, disasm.PCRelative)
	}
	return in.Op == disasm.Call || in.Op == disasm.Jump || in.Op == disasm.Branch || in.Op == disasm.Push || in.Op == disasm.Nop && in.Len == 1
}

// unsteppable are the traits that rule out a probe:
//
//   - The kernel may refuse the first three, and one refusal fails the whole link.
//   - System calls and system instructions see the single step, or outlast it.
//   - A repeated instruction would be stepped once for each repetition.
//   - The kernel would read a literal with its own rights.
const unsteppable = disasm.Unfamiliar | disasm.OddPrefix | disasm.Atomic |
	disasm.SystemCall | disasm.System | disasm.Repeated | disasm.LiteralLoad

// steppable reports whether every kernel can safely probe an instruction.
func (c *code) steppable(i int) bool {
	if c.arch == disasm.ARM64 {
		return !c.has(i, unsteppable) && !c.inExclusiveSequence(i)
	}
	// Since Linux 6.18 a probe on a nop that is meant for tracing becomes a call to
	// a page of the kernel's. That writes below the stack pointer, makes a system
	// call, and cannot be unwound by Go. The nop of two bytes is refused.
	in := &c.insts[i]
	riskyNop := in.Op == disasm.Nop && in.Len > 1 && (!c.native() || in.Len == 2 || in.Len == 5 || in.Len >= 10)
	return !riskyNop && !c.has(i, unsteppable)
}

// inExclusiveSequence reports whether an instruction lies between an exclusive
// load and its store. A trap there fails the store every time.
func (c *code) inExclusiveSequence(i int) bool {
	const longest = 32 // for which the architecture promises progress
	for before := i - 1; before >= max(i-longest, 0); before-- {
		if c.has(before, disasm.ExclusiveLoad|disasm.ExclusiveStore) {
			return c.has(before, disasm.ExclusiveLoad)
		}
	}
	return false
}

// blocks reports whether an instruction that does not jump can take long.
func (c *code) blocks(i int) bool { return c.has(i, disasm.SystemCall|disasm.Repeated) }

// trivial reports whether an instruction is quick, goes on to the next, and cannot panic.
// A probe may be moved across such instructions.
func (c *code) trivial(i int) bool {
	return c.has(i, disasm.Simple) && !slices.ContainsFunc(c.operations(i), func(op disasm.Operation) bool {
		// Memory other than the frame and globals may be behind a nil pointer. On arm64,
		// even a global is reached through a register.
		memory := op.Accessed()
		mayFault := memory != nil && !memory.IsAt(c.arch.SP) && (memory.Space != disasm.Static || c.arch == disasm.ARM64)
		// The link register is where a probe finds the caller.
		return mayFault || op.Writes.Has(disasm.LinkRegister)
	})
}

// movesSP reports whether an instruction changes the stack pointer.
func (c *code) movesSP(i int) bool {
	return slices.ContainsFunc(c.operations(i), func(op disasm.Operation) bool { return op.Writes.Has(c.arch.SP) })
}

// effectOnError says what a trivial instruction does to an error whose first word is in the
// n'th integer register of Go's ABI.
func (c *code) effectOnError(i, n int) errorEffect {
	typeWord, dataWord := c.arch.Go.Integers[n], c.arch.Go.Integers[n+1]
	effect := unchanged
	for _, op := range c.operations(i) {
		zeroes := op.Verb == disasm.Clear || op.Verb == disasm.Move && op.A.Kind == disasm.Constant && op.A.Value == 0
		switch {
		case op.Writes == 0:
		case op.Dst.Kind != disasm.Register || op.Dst.Size < 4:
			return changed // it writes part of a register, or one that it does not name: too rare to look into
		case op.Dst.Is(typeWord) && zeroes:
			effect = madeNil
		case op.Writes.Has(typeWord):
			return changed
		case op.Writes.Has(dataWord):
			effect = dataChanged
		}
	}
	return effect
}

// operand says where an indirect call or jump goes, unless that is relative to the pc.
func (c *code) operand(i int) (bpf.TimerOperand, bool) {
	switch to := c.operations(i)[0].A; {
	case to.Kind == disasm.Register:
		return bpf.TimerOperand{Base: c.savedWord(to.Reg), Index: noRegister}, true
	case to.Kind == disasm.Memory && to.Space == disasm.Flat:
		return bpf.TimerOperand{Offset: uint64(to.Value), Base: c.savedWord(to.Reg), Index: c.savedWord(to.Index), Scale: 1 << to.Shift, Stored: 1}, true
	}
	return bpf.TimerOperand{}, false
}

// findKeepsG reports whether Go's register for the g holds it throughout. It does not
// where the compiler loads it again from thread-local storage, as after a call of assembly.
func (c *code) findKeepsG() bool {
	var ops []disasm.Operation
	for i := range c.insts {
		ops = c.arch.Operations(ops, &c.insts[i], c.bytes(i))
		if memory := ops[0].Accessed(); memory != nil && memory.Space == disasm.ThreadLocal {
			return false
		}
	}
	return true
}
