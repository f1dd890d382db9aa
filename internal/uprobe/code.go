package uprobe

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
)

// code is one function's instructions and the jumps between them. Instructions
// are named by their index, and the entry is 0.
type code struct {
	arch *disasm.Arch
	bin  *dwarf.Binary
	fn   *dwarf.Func
	// pieces has fn, and then the fragments that the compiler moved out of it.
	pieces []*dwarf.Func
	insts  []disasm.Inst
	frames *cfi.Table            // nil for Go
	traits map[int]disasm.Traits // of the instructions that have been asked about
	keepsG func() bool           // findKeepsG, run once

	target   []int  // of each jump and branch, or outside
	jumpedTo []bool // not counting the jump that restarts the function after stack growth
	// hasTable means that a jump goes through a table, so that any instruction
	// may be a target.
	hasTable bool
}

// outside stands for an index when an address is not in the function, as for a tail call.
const outside = -1

// readCode decodes a function, and refuses one that it cannot account for in full.
func readCode(bin *dwarf.Binary, fn *dwarf.Func) (*code, error) {
	c := &code{arch: disasm.ArchOf(bin.Arch), bin: bin, fn: fn, traits: map[int]disasm.Traits{}}
	c.keepsG = sync.OnceValue(c.findKeepsG)
	err := c.addPiece(fn)
	if err == nil && c.native() {
		err = c.addFragments()
	}
	if err == nil {
		err = c.followJumps()
	}
	if err == nil && c.native() {
		err = c.checkNative()
	}
	return c, err
}

func (c *code) native() bool { return c.fn.Flags&dwarf.FuncNative != 0 }

func (c *code) addPiece(f *dwarf.Func) (err error) {
	before := len(c.insts)
	if c.insts, err = disasm.DecodeFor(c.bin.Arch, c.insts, c.bin.Code(f), f.Entry); err != nil {
		return fmt.Errorf("its code does not decode cleanly, and a misplaced probe would corrupt it: %w", err)
	}
	if len(c.insts) == before {
		return fmt.Errorf("the binary holds no code for it at %#x", f.Entry)
	}
	c.pieces = append(c.pieces, f)
	return nil
}

func contains(f *dwarf.Func, addr dwarf.Addr) bool { return f.Entry <= addr && addr < f.End }

// pieceAt returns the index of the piece that holds an address, or outside.
func (c *code) pieceAt(addr dwarf.Addr) int {
	return slices.IndexFunc(c.pieces, func(f *dwarf.Func) bool { return contains(f, addr) })
}

// index finds the instruction that starts at an address within the pieces.
func (c *code) index(addr dwarf.Addr) (int, bool) {
	piece := c.pieceAt(addr)
	return slices.BinarySearchFunc(c.insts, addr, func(in disasm.Inst, a dwarf.Addr) int {
		return cmp.Or(cmp.Compare(c.pieceAt(in.Addr), piece), cmp.Compare(in.Addr, a))
	})
}

func (c *code) followJumps() error {
	c.target, c.jumpedTo = make([]int, len(c.insts)), make([]bool, len(c.insts))
	for i, in := range c.insts {
		switch {
		case in.Op == disasm.JumpIndirect && c.fn.Flags&dwarf.FuncWrapper != 0:
			return fmt.Errorf("it leaves by a tail jump, so it has no return to time; trace the method that it forwards to")
		case in.Op == disasm.JumpIndirect:
			c.hasTable = true
		case !in.Jumps():
		case c.pieceAt(in.Target) == outside && c.native():
			c.target[i] = outside
		case c.pieceAt(in.Target) == outside:
			return fmt.Errorf("it leaves by a tail jump, so it has no return to time; trace %s instead", c.nameAt(in.Target))
		default:
			to, ok := c.index(in.Target)
			if !ok {
				return fmt.Errorf("its code does not decode cleanly: the jump at %#x lands inside an instruction", in.Addr)
			}
			c.target[i] = to
			c.jumpedTo[to] = c.jumpedTo[to] || to != 0 || !c.retriesAfterGrowth(i)
		}
	}
	return nil
}

func (c *code) nameAt(addr dwarf.Addr) string {
	if f := c.bin.FuncAt(addr); f != nil {
		return f.Name
	}
	return fmt.Sprintf("%#x", addr)
}

// growsStack reports whether the nearest jump or call is a call of runtime.morestack. It
// looks from i forwards if step is +1, and backwards if it is -1.
func (c *code) growsStack(i, step int) bool {
	for ; i >= 0 && i < len(c.insts); i += step {
		if in := c.insts[i]; in.Transfers() {
			return in.Op == disasm.Call && strings.HasPrefix(c.nameAt(in.Target), "runtime.morestack")
		}
	}
	return false
}

// retriesAfterGrowth reports whether a jump is the one that restarts the
// function once its stack has grown.
func (c *code) retriesAfterGrowth(jump int) bool { return c.growsStack(jump-1, -1) }

// hasNext reports whether instruction i+1 lies just after i.
func (c *code) hasNext(i int) bool {
	return i+1 < len(c.insts) && c.insts[i].End() == c.insts[i+1].Addr
}

// isOnlyWayToNext reports whether the instruction after i can be reached only from i.
func (c *code) isOnlyWayToNext(i int) bool { return c.hasNext(i) && !c.jumpedTo[i+1] && !c.hasTable }

func (c *code) bytes(i int) []byte { return c.bin.Bytes(c.insts[i].Addr, int(c.insts[i].Len)) }

// frame says how a probe at an instruction finds its call's frame: as for
// site.frame_offset in bpf/timer.h, but with the register's DWARF number.
func (c *code) frame(i int) (register uint8, offset int32, ok bool) {
	if !c.native() {
		size, ok := c.bin.SPDelta(c.fn, c.insts[i].Addr)
		return cfi.ArchOf(c.bin.Arch).SP, int32(size) + 8, ok
	}
	rule, ok := c.frames.At(uint64(c.insts[i].Addr))
	return rule.CFA.Register, rule.CFA.Offset, ok && rule.CFA.Kind == cfi.InRegister && rule.CFA.Register <= max(rule.Arch.SP, 15)
}

// probeable reports whether a probe at an instruction is safe, and can tell which
// call it is in.
func (c *code) probeable(i int) bool {
	if op := c.insts[i].Op; op == disasm.Trap || op == disasm.Data || !c.steppable(i) {
		return false
	}
	if !c.native() {
		return true // placeSites checks the frames of the few that it takes
	}
	_, _, ok := c.frame(i)
	return ok
}

// isCheap reports whether an instruction can be probed, and needs no single step.
func (c *code) isCheap(i int) bool { return c.kernelEmulates(i) && c.probeable(i) }
