package uprobe

import (
	"bytes"
	"slices"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/disasm"
)

// x86 is the machine of amd64 code.
type x86 struct{ c *code }

// registerWords gives the place in struct pt_regs of each register, by its
// hardware number.
var registerWords = [16]uint8{10, 11, 12, 5, 19, 4, 13, 14, 9, 8, 7, 6, 3, 2, 1, 0}

// resultRegisters are the integer registers of Go's ABI, in order, by the
// numbers that the hardware gives them.
var resultRegisters = [...]disasm.Reg{0, 3, 1, 7, 6, 8, 9, 10, 11}

func (x86) goWord(register int) uint8 { return registerWords[resultRegisters[register]] }

func (x86) dwarfWord(register uint8) uint8 {
	if register < 8 {
		register = [...]uint8{0, 2, 1, 3, 6, 7, 5, 4}[register]
	}
	return registerWords[register]
}

func (x86) breakpoint() []byte { return []byte{0xcc} }

func (m x86) detail(i int) (x86asm.Inst, bool) {
	return disasm.Detail(m.c.bytes(i), m.c.insts[i].Addr, m.c.insts[i])
}

func (m x86) isEndbr(i int) bool { return bytes.Equal(m.c.bytes(i), []byte{0xf3, 0x0f, 0x1e, 0xfa}) }

// keepsG is false where the compiler loads R14 again from TLS, as after a call of
// assembly.
func (m x86) keepsG() bool {
	const fsPrefix = 0x64
	code := m.c.bin.Code(m.c.fn)
	return !slices.ContainsFunc(m.c.insts, func(in disasm.Inst) bool { return code[in.Addr-m.c.fn.Entry] == fsPrefix })
}

// isSwitch looks for the prefix notrack, with which the kernel refuses a probe.
func (m x86) isSwitch(i int) bool { return m.c.bytes(i)[0] == 0x3e }

// simulated follows branch_setup_xol_ops and push_setup_xol_ops in
// arch/x86/kernel/uprobes.c.
func (m x86) simulated(i int) bool {
	switch in := m.c.insts[i]; in.Op {
	case disasm.Call, disasm.Jump, disasm.Branch, disasm.Push:
		return true
	case disasm.Nop:
		return in.Len == 1
	}
	return false
}

func (m x86) steppable(i int) bool {
	in := m.c.insts[i]
	if m.isEndbr(i) {
		return true
	}
	if evex := byte(0x62); m.c.bytes(i)[0] == evex {
		return false
	}
	// Since Linux 6.18 a probe on a nop that is meant for tracing becomes a call to
	// a page of the kernel's. That writes below the stack pointer, makes a system
	// call, and cannot be unwound by Go. The nop of two bytes is refused.
	if in.Op == disasm.Nop && in.Len > 1 && (!m.c.native() || in.Len == 2 || in.Len == 5 || in.Len >= 10) {
		return false
	}
	detail, ok := m.detail(i)
	switch detail.Op {
	case x86asm.SYSCALL, x86asm.PUSHF, x86asm.PUSHFQ, x86asm.POPF, x86asm.POPFQ, x86asm.XBEGIN:
		return false // these see or outlast the single step
	}
	// One probe that the kernel refuses fails the whole link.
	return ok && !slices.ContainsFunc(detail.Prefix[:], func(p x86asm.Prefix) bool {
		switch p & 0xff {
		case x86asm.PrefixLOCK, x86asm.PrefixCS, x86asm.PrefixDS, x86asm.PrefixES, x86asm.PrefixSS:
			return true
		case x86asm.PrefixDataSize:
			return transfers(in)
		}
		return p.IsVEX()
	}) && (transfers(in) || !repeats(detail))
}

// repeats reports a rep prefix, which would be stepped once for each repetition.
func repeats(in x86asm.Inst) bool {
	return slices.ContainsFunc(in.Prefix[:], func(p x86asm.Prefix) bool {
		p &^= x86asm.PrefixIgnored | x86asm.PrefixInvalid
		return p == x86asm.PrefixREP || p == x86asm.PrefixREPN
	})
}

func (m x86) blocks(i int) bool {
	detail, ok := m.detail(i)
	return ok && (detail.Op == x86asm.SYSCALL || repeats(detail))
}

func (m x86) plain(i int) bool {
	if op := m.c.insts[i].Op; op == disasm.Nop || op == disasm.Lea || m.isEndbr(i) {
		return true
	}
	detail, ok := m.detail(i)
	return ok && plainOps[detail.Op] && !slices.ContainsFunc(detail.Args[:], func(arg x86asm.Arg) bool {
		mem, isMem := arg.(x86asm.Mem)
		return isMem && (mem.Base != x86asm.RSP && mem.Base != x86asm.RIP || mem.Index != 0)
	})
}

func (m x86) movesSP(i int) bool {
	in, _ := m.detail(i)
	return in.Op == x86asm.POP || in.Op == x86asm.LEAVE || in.Args[0] == x86asm.RSP
}

func (m x86) operand(i int) (bpf.TimerOperand, bool) {
	in := m.c.insts[i]
	o := bpf.TimerOperand{Base: noRegister, Index: noRegister}
	if in.Reg != disasm.NoReg {
		o.Base = registerWords[in.Reg]
		return o, true
	}
	detail, _ := m.detail(i)
	mem, ok := detail.Args[0].(x86asm.Mem)
	if !ok || mem.Segment != 0 || in.Ref != 0 {
		return o, false
	}
	o.Offset, o.Scale, o.Stored = uint64(int32(mem.Disp)), mem.Scale, 1
	for word, register := range map[*uint8]x86asm.Reg{&o.Base: mem.Base, &o.Index: mem.Index} {
		if x86asm.RAX <= register && register <= x86asm.R15 {
			*word = registerWords[register-x86asm.RAX]
		} else if register != 0 {
			return o, false
		}
	}
	return o, true
}

// plainOps cannot trap, and write no general register but their first operand
// and sp. (IMUL with one operand does, and is told apart where that matters.)
var plainOps = func() map[x86asm.Op]bool {
	ops := map[x86asm.Op]bool{}
	for _, op := range []x86asm.Op{
		x86asm.MOV, x86asm.MOVZX, x86asm.MOVSX, x86asm.MOVSXD, x86asm.MOVUPS, x86asm.MOVSD_XMM, x86asm.MOVSS, x86asm.MOVQ,
		x86asm.ADD, x86asm.SUB, x86asm.INC, x86asm.DEC, x86asm.NEG, x86asm.IMUL, x86asm.CMP, x86asm.TEST,
		x86asm.AND, x86asm.OR, x86asm.XOR, x86asm.NOT, x86asm.XORPS, x86asm.SHL, x86asm.SHR, x86asm.SAR, x86asm.ROL,
		x86asm.SETE, x86asm.SETNE, x86asm.SETL, x86asm.SETLE, x86asm.SETG, x86asm.SETGE, x86asm.SETA, x86asm.SETAE, x86asm.SETB, x86asm.SETBE,
		x86asm.CMOVE, x86asm.CMOVNE, x86asm.CMOVL, x86asm.CMOVLE, x86asm.CMOVG, x86asm.CMOVGE, x86asm.CMOVA, x86asm.CMOVAE, x86asm.CMOVB, x86asm.CMOVBE,
		x86asm.POP, x86asm.LEAVE,
	} {
		ops[op] = true
	}
	return ops
}()

func (m x86) effectOnError(i, register int) fate {
	if transfers(m.c.insts[i]) || m.c.insts[i].Op == disasm.Nop {
		return unchanged
	}
	in, ok := m.detail(i)
	if !ok || in.Op == x86asm.IMUL && in.Args[1] == nil {
		return changed
	}
	to, isRegister := in.Args[0].(x86asm.Reg)
	if !isRegister || in.Op == x86asm.CMP || in.Op == x86asm.TEST || to > x86asm.R15 {
		return unchanged
	}
	if to < x86asm.EAX {
		return changed // part of some register: too rare here to tell which
	}
	zeroes := in.Op == x86asm.XOR && in.Args[1] == to || in.Op == x86asm.MOV && in.Args[1] == x86asm.Imm(0)
	switch number := disasm.Reg(to-x86asm.EAX) % 16; {
	case number == resultRegisters[register] && zeroes:
		return madeNil
	case number == resultRegisters[register]:
		return changed
	case number == resultRegisters[register+1]:
		return dataChanged
	}
	return unchanged
}
