package unwind

import (
	"errors"

	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// Registers are those of a thread that was interrupted.
type Registers struct {
	PC     process.Addr
	Values [32]uint64 // by DWARF number
	Known  uint32     // a bit for each of Values
}

// cursor is a walk's place on a native stack.
type cursor struct {
	cfi.Frame
	stack Stack
	// resumed says that PC is a return address.
	resumed bool
	// followedFP says that a frame pointer has led to a caller.
	followedFP bool
	// module is the last one seen, which is most often the next one too.
	module module
}

// lookupPC returns an address within the instruction that the frame is executing.
// A call that never returns can be the last instruction of its function.
func (c *cursor) lookupPC() process.Addr {
	if c.resumed {
		return process.Addr(c.PC) - 1
	}
	return process.Addr(c.PC)
}

// Native appends the frames of a thread's stack to pcs, as Goroutine does, in
// whatever language they are. It ends Complete at the thread's first frame, and
// Switched where System would.
//
// Frames that were found by a frame pointer are dropped again if they lead
// nowhere. The walk then ends Foreign, in the code that has no rules.
func (u *Unwinder) Native(pcs []process.Addr, regs Registers, stack Stack) ([]process.Addr, End) {
	c := cursor{Frame: cfi.Frame{PC: uint64(regs.PC), Values: regs.Values, Known: regs.Known}, stack: stack}
	return u.walkNative(pcs, &c)
}

func (u *Unwinder) walkNative(pcs []process.Addr, c *cursor) ([]process.Addr, End) {
	beforeGuess := MaxFrames // how many frames there were before a frame pointer was first followed
	handlerEnd := -1         // how many there were when a signal handler was left
	for len(pcs) < MaxFrames {
		s, mapped := u.rulesOf(c)
		if !mapped {
			return pcs[:min(beforeGuess, len(pcs))], Foreign
		}
		if s.goRule.kind == goexit {
			return pcs, Complete
		}
		if s.native != nil && s.native.Signal {
			c.resumed = false // a handler returns to the trampoline's start, which follows no call
			handlerEnd = len(pcs) + 1
		}
		pcs = append(pcs, c.lookupPC())

		var err error
		switch {
		case s.goRule.kind == switchesStack:
			return pcs, Switched
		case s.goRule.kind != notGo:
			err = u.stepGoOnThread(c, s.goRule)
		case s.native != nil:
			err = u.stepNative(c, s.native)
		case u.stepFrameless(c):
		default:
			beforeGuess = min(beforeGuess, len(pcs))
			err = u.stepByFramePointer(c)
		}
		switch {
		case err == nil:
		case errors.Is(err, cfi.ErrOutermost):
			return pcs, Complete
		case errors.Is(err, cfi.ErrNotCopied) && s.goRule.kind != notGo && handlerEnd >= 0:
			// Go handles signals on a separate stack, so the interrupted frames are not in
			// the copy, or only some are if the two stacks are neighbours. The walk ends at
			// the handler, as it does at runtime.sigtramp once that has begun.
			return pcs[:handlerEnd], Switched
		case errors.Is(err, cfi.ErrNotCopied):
			return pcs, TooDeep
		default:
			return pcs[:min(beforeGuess, len(pcs))], Foreign
		}
	}
	return pcs, TooDeep
}

func (u *Unwinder) stepNative(c *cursor, r *cfi.Rule) error {
	before, known := c.Get(u.arch.SP)
	if !known {
		before = u.recoverSP(c, r)
	}
	if err := r.Step(&c.Frame, c.stack.memory()); err != nil {
		return err
	}
	// Stacks grow down, and a function that has made a call has a frame. A signal
	// handler may have a stack of its own, anywhere.
	if after, _ := c.Get(u.arch.SP); !r.Signal && (after < before || after == before && c.resumed) {
		return cfi.ErrUnknown
	}
	if r.Signed {
		c.PC = u.stripSignature(c.PC)
	}
	c.resumed = !r.Signal
	return nil
}

// recoverSP finds sp after a step by arm64's frame pointer, which does not give
// it: the pair of x29 and x30 may lie anywhere in a frame. But x29 now points to
// this frame's pair, and the rule says where in the frame that is.
func (u *Unwinder) recoverSP(c *cursor, r *cfi.Rule) uint64 {
	fp, known := c.Get(u.arch.FP)
	size, bySP := r.FrameSize()
	if saved := r.Registers[u.arch.FP]; known && bySP && saved.Kind == cfi.AtOffset && r.Return.Offset == saved.Offset+8 {
		c.Set(u.arch.SP, fp-uint64(saved.Offset)-uint64(size))
		return c.Values[u.arch.SP]
	}
	return 0
}

// stripSignature removes arm64's authentication code from a return address. The code
// takes the bits above the address space, whose width the kernel was built with.
func (u *Unwinder) stripSignature(pc uint64) uint64 {
	for _, width := range [...]int{48, 47, 42, 39} {
		plain := pc & (1<<width - 1)
		if plain == pc && width == 48 {
			break
		}
		if _, mapped := u.moduleAt(process.Addr(plain)); mapped {
			return plain
		}
	}
	return pc
}

// stepGoOnThread steps over a Go frame on a thread's stack. Go preserves no register,
// except that crosscall2 saves C's. Only the frame pointer is taken from there:
// compilers find the frame of a function that makes calls by that or by sp.
func (u *Unwinder) stepGoOnThread(c *cursor, r goRule) error {
	sp, known := c.Get(u.arch.SP)
	if !known {
		return cfi.ErrUnknown
	}
	frame := Start{SP: process.Addr(sp)}
	if lr, known := c.Get(u.arch.Link); known && !c.resumed {
		frame.LR = process.Addr(lr)
	}
	if !u.stepGo(&frame, r, c.stack) {
		return cfi.ErrNotCopied
	}
	if r.frameSize > 0 {
		c.Known = 0
	}
	if r.kind == crosscall && r.frameSize > 0 {
		// The pair of frame pointer and return address is at the top, as in C. On
		// arm64 it is stored some instructions after sp has moved.
		fp, _ := c.stack.word(frame.SP - 16)
		c.Set(u.arch.FP, uint64(fp))
		frame.PC, _ = c.stack.word(frame.SP - 8)
		if u.arch == cfi.ARM64 && !c.resumed {
			frame.PC = 0
		}
	}
	c.PC, c.resumed = uint64(frame.PC), frame.Resumed
	c.Set(u.arch.SP, uint64(frame.SP))
	c.Set(u.arch.Link, uint64(frame.LR))
	return nil
}
