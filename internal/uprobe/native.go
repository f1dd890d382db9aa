package uprobe

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
)

// Native code follows fewer rules than Go's. A function may lie in several pieces,
// loop through its first instruction, and leave by a jump. Its call-frame
// information tells a tail call from a jump to another piece.

// maxPieces bounds the fragments of one function. Compilers make one.
const maxPieces = 16

// stackSwitchers return twice, or never, or on another stack. Their names are
// given without leading underscores.
var stackSwitchers = []string{
	"setjmp", "sigsetjmp", "longjmp", "siglongjmp", "longjmp_chk", "libc_longjmp", "libc_siglongjmp",
	"getcontext", "setcontext", "swapcontext", "start_context", "vfork", "libc_vfork", "clone", "clone3", "morestack",
}

func isFragment(f *dwarf.Func) bool { return f.Flags&dwarf.FuncFragment != 0 }

func nativeRefusal(bin *dwarf.Binary, fn *dwarf.Func) error {
	refuse := func(why string) error { return advice.Errorf("%s; %v", why, advice.TraceCaller) }
	name, file := strings.TrimLeft(fn.Name, "_"), filepath.Base(bin.Path)
	rule, hasRule := cfi.New(bin.FrameTables()).At(uint64(fn.Entry))
	switch {
	case bin.File() == nil:
		return refuse("it is the kernel's code, which has no file to probe")
	case strings.HasPrefix(file, "ld-linux"), strings.HasPrefix(file, "ld-2."), strings.HasPrefix(fn.Name, "_dl_"):
		return refuse("it is part of the dynamic loader, which keeps conventions of its own and holds locks that stall every thread")
	case rule.Signal, name == "restore_rt":
		return errors.New("it is where a signal handler returns to, and unwinders know it by the bytes that a probe would change; trace the handler")
	case slices.Contains(stackSwitchers, name), strings.HasPrefix(name, "Unwind_"):
		return refuse("it switches stacks or returns twice, so its calls have no duration")
	case isFragment(fn):
		return errors.New("it is a fragment of another function, and is never called")
	case !hasRule:
		return refuse("it has no call-frame information, so its calls cannot be told apart")
	}
	return nil
}

// frameless reports whether the stack is as a call leaves it.
func (c *code) frameless(addr dwarf.Addr) bool {
	rule, ok := c.frames.At(uint64(addr))
	if !ok || rule.Return.Kind == cfi.Undefined {
		return false
	}
	size, ok := rule.FrameSize()
	return ok && size == 0
}

// addFragments finds the pieces that the function jumps to, and those of its name
// that only a jump table or an unwinder leads to.
func (c *code) addFragments() error {
	c.frames = cfi.New(c.bin.FrameTables())
	sameName := c.bin.Lookup(c.fn.Name)
	alone := !slices.ContainsFunc(sameName, func(f *dwarf.Func) bool { return !isFragment(f) && f.Entry != c.fn.Entry })
	for _, f := range sameName {
		if isFragment(f) && len(c.pieces) < maxPieces && (alone || c.isRejoinedFrom(f)) {
			if err := c.addPiece(f); err != nil {
				return err
			}
		}
	}
	for i := 0; i < len(c.insts); i++ {
		in := c.insts[i]
		if !in.Jumps() || c.pieceAt(in.Target) != outside {
			continue
		}
		// Without symbols, a fragment is recognised by the frame that is on the stack
		// when it is jumped to.
		to := c.bin.FuncAt(in.Target)
		if c.frameless(in.Addr) && (to == nil || !isFragment(to) && !c.isRejoinedFrom(to)) {
			continue
		}
		if to == nil || len(c.pieces) == maxPieces {
			return fmt.Errorf("the jump at %#x leads to code that cannot be accounted for", in.Addr)
		}
		if err := c.addPiece(to); err != nil {
			return err
		}
	}
	return nil
}

// isRejoinedFrom reports whether f jumps into the middle of the function.
func (c *code) isRejoinedFrom(f *dwarf.Func) bool {
	insts, _ := disasm.DecodeFor(c.bin.Arch, nil, c.bin.Code(f), f.Entry)
	return slices.ContainsFunc(insts, func(in disasm.Inst) bool {
		return in.Jumps() && in.Target != c.fn.Entry && contains(c.fn, in.Target)
	})
}

// checkNative refuses code that a compiler would not have written.
func (c *code) checkNative() error {
	if !c.frameless(c.fn.Entry) {
		return errors.New("it is not entered by a call, so it has no return to time")
	}
	var last disasm.Inst // that is not padding
	for i, in := range c.insts {
		inside := func(addr dwarf.Addr) bool { return addr != c.fn.Entry && c.pieceAt(addr) != outside }
		switch {
		case in.Op == disasm.Lea && c.isTableBase(in.Ref):
		case in.Op == disasm.Data, inside(in.Ref), in.Ref == c.fn.Entry && in.Op != disasm.Lea:
			return fmt.Errorf("it may keep data in its code (see %#x), which a probe would corrupt", in.Addr)
		case in.Op == disasm.Call && inside(in.Target):
			return fmt.Errorf("it calls into its own middle at %#x, so its returns cannot be told apart", in.Addr)
		case in.Op == disasm.Ret && !c.frameless(in.Addr):
			return fmt.Errorf("its call-frame information does not hold at the return at %#x", in.Addr)
		case in.Op != disasm.Nop:
			last = in
		}
		if !c.hasNext(i) && !last.Leaves() && !last.Calls() && last.Op != disasm.Trap {
			return fmt.Errorf("it runs on into the code at %#x, so it has no return to time", in.End())
		}
	}
	return nil
}

// isTableBase reports whether an address is what the entries of a jump table on
// arm64 count from: GCC takes the instruction after the jump, and LLVM a target.
func (c *code) isTableBase(addr dwarf.Addr) bool {
	i, ok := c.index(addr)
	return ok && c.arch == disasm.ARM64 && c.hasTable && c.insts[i].Op != disasm.Data && c.insts[i].Op != disasm.Trap
}

// placeNativeEntry returns the instruction that it probes.
func (p *plan) placeNativeEntry() (int, error) {
	first := 0
	for !p.probeable(first) {
		if p.insts[first].Transfers() || p.blocks(first) || !p.hasNext(first) {
			return 0, fmt.Errorf("none of its first instructions, up to %#x, is safe to probe", p.insts[first].Addr)
		}
		first++
	}
	return p.enterSoonAfter(first), nil
}

// placeJumps probes the jumps that lead out of the function or back to its entry.
func (p *plan) placeJumps(entry int) error {
	for i, in := range p.insts {
		var action uint8
		switch {
		case in.Op == disasm.JumpIndirect && !p.has(i, disasm.NoTrack) && p.frameless(in.Addr):
			action = tailCall // or a switch, which only its target will tell
		case !in.Jumps(), p.target[i] > entry:
			continue
		case p.target[i] != outside, slices.ContainsFunc(p.bodies, func(f *dwarf.Func) bool { return f.Entry == in.Target }):
			action = again
		default:
			action = tailCall
		}
		switch in.Op {
		case disasm.Branch:
			p.when(i, taken, action)
		case disasm.Jump, disasm.JumpIndirect:
			p.always(i, action)
		default:
			return fmt.Errorf("a probe cannot tell whether the jump at %#x is taken", in.Addr)
		}
	}
	return nil
}
