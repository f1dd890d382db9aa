package uprobe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// code is one function's instructions and the jumps between them. Instructions
// are named by their index.
type code struct {
	bin   *dwarf.Binary
	fn    *dwarf.Func
	bytes []byte
	insts []disasm.Inst

	target   []int  // of each jump and branch
	jumpedTo []bool // by anything but the retry after stack growth
	// hasTable means that a jump goes through a table, so that any instruction
	// may be a target.
	hasTable bool
	// keepsG means that R14 holds the g throughout. Where it may not, as after a
	// call of assembly, the compiler loads it again from TLS.
	keepsG bool
}

// readCode decodes a function, and refuses one that it cannot account for in full.
func readCode(bin *dwarf.Binary, fn *dwarf.Func) (*code, error) {
	c := &code{bin: bin, fn: fn, bytes: bin.Code(fn), keepsG: true}
	var err error
	if c.insts, err = disasm.Decode(nil, c.bytes, fn.Entry); err != nil {
		return nil, fmt.Errorf("its code does not decode cleanly, and a misplaced probe would corrupt it: %w", err)
	}
	if len(c.insts) == 0 {
		return nil, fmt.Errorf("the binary holds no code for it at %#x", fn.Entry)
	}
	c.target, c.jumpedTo = make([]int, len(c.insts)), make([]bool, len(c.insts))
	for i, in := range c.insts {
		const fsPrefix = 0x64
		c.keepsG = c.keepsG && c.bytes[in.Addr-fn.Entry] != fsPrefix
		switch {
		case in.Op == disasm.JumpIndirect && fn.Flags&dwarf.FuncWrapper != 0:
			return nil, fmt.Errorf("it leaves by a tail jump, so it has no return to time; trace the method that it forwards to")
		case in.Op == disasm.JumpIndirect:
			c.hasTable = true
		case in.Op == disasm.Call || in.Target == 0:
		case in.Target < fn.Entry || in.Target >= fn.End:
			return nil, fmt.Errorf("it leaves by a tail jump, so it has no return to time; trace %s instead", c.nameAt(in.Target))
		default:
			to, ok := slices.BinarySearchFunc(c.insts, in.Target, func(in disasm.Inst, a dwarf.Addr) int { return cmp.Compare(in.Addr, a) })
			if !ok {
				return nil, fmt.Errorf("its code does not decode cleanly: the jump at %#x lands inside an instruction", in.Addr)
			}
			c.target[i] = to
			c.jumpedTo[to] = c.jumpedTo[to] || to != 0 || !c.retriesAfterGrowth(i)
		}
	}
	return c, nil
}

func (c *code) nameAt(addr dwarf.Addr) string {
	if f := c.bin.FuncAt(addr); f != nil {
		return f.Name
	}
	return fmt.Sprintf("%#x", addr)
}

// growsStack reports whether the first jump or call from i on, going by step,
// is a call of runtime.morestack.
func (c *code) growsStack(i, step int) bool {
	for ; i >= 0 && i < len(c.insts); i += step {
		if in := c.insts[i]; transfers(in) {
			return in.Op == disasm.Call && strings.HasPrefix(c.nameAt(in.Target), "runtime.morestack")
		}
	}
	return false
}

// retriesAfterGrowth reports whether a jump is the one that restarts the
// function once its stack has grown.
func (c *code) retriesAfterGrowth(jump int) bool { return c.growsStack(jump-1, -1) }

// transfers reports whether the next instruction to run can be any but the
// following one.
func transfers(in disasm.Inst) bool {
	switch in.Op {
	case disasm.CallIndirect, disasm.JumpIndirect, disasm.Ret, disasm.Trap:
		return true
	}
	return in.Target != 0
}

func (c *code) detail(i int) (x86asm.Inst, bool) {
	return disasm.Detail(c.bytes, c.fn.Entry, c.insts[i])
}

// emulated reports whether the kernel carries out an instruction itself when it
// is probed (see branch_setup_xol_ops and push_setup_xol_ops in
// arch/x86/kernel/uprobes.c). Any other takes a second trap to single-step,
// and costs about four times as much.
func (c *code) emulated(i int) bool {
	switch in := c.insts[i]; in.Op {
	case disasm.Call, disasm.Jump, disasm.Branch, disasm.Push:
		return c.probeable(i)
	case disasm.Nop:
		return in.Len == 1
	}
	return false
}

// probeable reports whether an instruction is safe to probe on every kernel.
func (c *code) probeable(i int) bool {
	in := c.insts[i]
	// Since Linux 6.18 a probe on a five-byte nop becomes a call to a page of the
	// kernel's, which uses the goroutine's stack and which Go cannot unwind.
	if in.Op == disasm.Trap || in.Op == disasm.Nop && in.Len > 1 {
		return false
	}
	detail, ok := c.detail(i)
	// The kernel refuses a lock or segment prefix, and one refusal fails the
	// whole link. A rep prefix would be stepped once for each repetition.
	return ok && !slices.ContainsFunc(detail.Prefix[:], func(p x86asm.Prefix) bool {
		switch p &^ (x86asm.PrefixIgnored | x86asm.PrefixInvalid) {
		case x86asm.PrefixREP, x86asm.PrefixREPN:
			return true
		}
		return slices.Contains([]x86asm.Prefix{x86asm.PrefixLOCK, x86asm.PrefixCS, x86asm.PrefixDS, x86asm.PrefixES, x86asm.PrefixSS}, p&0xff) || p.IsVEX()
	})
}

// plain reports whether an instruction takes no time to speak of, goes on to
// the next, and cannot panic. A probe may be moved across such instructions.
// Memory other than the frame and globals may be behind a nil pointer.
func (c *code) plain(i int) bool {
	if c.insts[i].Op == disasm.Nop || c.insts[i].Op == disasm.Lea {
		return true
	}
	detail, ok := c.detail(i)
	return ok && plainOps[detail.Op] && !slices.ContainsFunc(detail.Args[:], func(arg x86asm.Arg) bool {
		mem, isMem := arg.(x86asm.Mem)
		return isMem && (mem.Base != x86asm.RSP && mem.Base != x86asm.RIP || mem.Index != 0)
	})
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
