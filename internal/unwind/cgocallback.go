package unwind

import (
	"slices"

	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// maxCallbackDistance bounds the runtime's own words on a thread's stack between
// one stretch of C frames and the next.
const maxCallbackDistance = 512

// CalledByC reports whether C code has called any of a goroutine's frames.
func (u *Unwinder) CalledByC(pcs []process.Addr) bool {
	// While runtime.cgocallback is innermost, it is still changing stacks.
	return len(pcs) > 1 && slices.ContainsFunc(pcs[1:], func(pc process.Addr) bool { return u.goRuleAt(pc).isCallback })
}

// WithCallers appends a goroutine's frames to pcs. After each frame that C called,
// it inserts the C frames that led there, which are on the thread's stack from sp
// (g0.sched.sp) upward. It reports whether it ran into the end of the copy.
func (u *Unwinder) WithCallers(pcs, goroutine []process.Addr, sp process.Addr, stack Stack) (_ []process.Addr, short bool) {
	for i, pc := range goroutine {
		pcs = append(pcs, pc)
		if i == 0 || !u.goRuleAt(pc).isCallback {
			continue
		}
		end := Foreign
		if c, ok := u.stepOutOfCallback(u.goRuleAt(pc), sp, stack); ok {
			pcs, end = u.walkNative(pcs, &c)
			sp = process.Addr(c.Values[u.arch.SP])
		}
		if end != Complete && end != Switched {
			pcs, sp, short = append(pcs, Gap), 0, short || end == TooDeep
		}
	}
	return pcs, short
}

// stepOutOfCallback finds the next frame of runtime.cgocallback on a thread's stack,
// and steps out of it. r is the rule of its twin on the goroutine's stack, which has
// the same size.
func (u *Unwinder) stepOutOfCallback(r goRule, sp process.Addr, stack Stack) (c cursor, ok bool) {
	for at := sp; at < sp+maxCallbackDistance; at += 8 {
		frame := Start{SP: at}
		if u.stepGo(&frame, r, stack) && u.goRuleAt(frame.PC-1).kind == crosscall {
			c = cursor{Frame: cfi.Frame{PC: uint64(frame.PC)}, stack: stack, resumed: true}
			c.Set(u.arch.SP, uint64(frame.SP))
			return c, true
		}
	}
	return c, false
}

// AwaitsCall reports whether a goroutine that is in a system call and resumes at pc
// has no frames. The runtime keeps such an idle goroutine for each C thread that has
// called Go, to run its next call.
func (u *Unwinder) AwaitsCall(pc process.Addr) bool { return u.goRuleAt(pc-1).kind == goexit }

// IsGo reports whether an address is in Go code.
func (u *Unwinder) IsGo(pc process.Addr) bool {
	m, mapped := u.moduleAt(pc)
	return mapped && u.rulesAt(m, pc).goRule.kind != notGo
}

// GoLibrary returns an address in the first library with Go code that a walk has
// met, or 0.
func (u *Unwinder) GoLibrary() process.Addr { return u.goLibrary }
