package unwind

import (
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// goRule is what pclntab says of one address.
type goRule struct {
	frameSize  int32 // how far sp is below where it was at the function's entry
	kind       frameKind
	atEntry    bool
	isCallback bool // it is runtime.cgocallback, by which C enters a goroutine
}

// frameKind says how a walk treats a Go function.
type frameKind uint8

const (
	notGo frameKind = iota
	ordinary
	goexit        // the start of a goroutine
	switchesStack // writes sp in ways that the table does not describe, or has no caller
	injected      // called by a signal handler, which made the interrupted pc its return address
	crosscall     // called by C, whose registers it saves
)

func (u *Unwinder) goRuleAt(pc process.Addr) goRule {
	r, ok := u.goRules[pc]
	if ok {
		return r
	}
	m, mapped := u.moduleAt(pc)
	switch {
	case !mapped || m.Binary == nil:
		return goRule{}
	case m.Go != nil:
		r = u.rulesAt(m, pc).goRule
		// A plugin calls the program's code through its PLT.
		if r.kind == notGo && m.Binary != u.executable.Binary && u.inStub(m, m.linked(pc)) {
			r.kind = ordinary
		}
	case m.Path != process.VDSO:
		// This is not cached, since a Go plugin may later be loaded where this library is.
		return goRule{}
	}
	if len(u.goRules) >= maxRules {
		clear(u.goRules)
	}
	u.goRules[pc] = r
	return r
}

func readGoRule(b *dwarf.Binary, pc dwarf.Addr) goRule {
	f := b.FuncAt(pc)
	if f == nil || f.Flags&dwarf.FuncNative != 0 {
		return goRule{}
	}
	size, ok := b.SPDelta(f, pc)
	if !ok || size < 0 {
		return goRule{}
	}
	r := goRule{frameSize: int32(size), kind: ordinary, atEntry: pc == f.Entry, isCallback: f.Name == "runtime.cgocallback"}
	switch {
	case f.Name == "runtime.goexit":
		r.kind = goexit
	case f.Name == "runtime.asyncPreempt", f.Name == "runtime.sigpanic", f.Name == "runtime.sigpanic0":
		r.kind = injected
	case f.Name == "crosscall2":
		r.kind = crosscall
	case f.Flags&(dwarf.FuncSPWrite|dwarf.FuncTopFrame) != 0:
		r.kind = switchesStack
	}
	return r
}

// Goroutine appends the frames of a goroutine's stack to pcs, innermost first
// and without runtime.goexit. Each address lies inside the instruction that
// its frame was executing.
func (u *Unwinder) Goroutine(pcs []process.Addr, start Start, stack Stack) ([]process.Addr, End) {
	// The walk goes on through a function that switches stacks. Its frame is valid
	// while sp is on the goroutine's stack, and runtime.cgocallback builds one there.
	return u.walk(pcs, start, stack, false)
}

// Interrupted returns the instruction at which a goroutine was stopped. That is its
// innermost, unless a signal has preempted it and added a few frames of the runtime's.
func (u *Unwinder) Interrupted(pcs []process.Addr) process.Addr {
	const preemptingFrames = 4
	for i := 1; i < min(len(pcs), 1+preemptingFrames); i++ {
		if u.goRuleAt(pcs[i-1]).kind == injected {
			return pcs[i]
		}
	}
	if len(pcs) == 0 {
		return 0
	}
	return pcs[0]
}

// System is Goroutine for a thread's own stack. It stops at the function that
// switched to it, and at the first frame that is not Go.
func (u *Unwinder) System(pcs []process.Addr, start Start, stack Stack) ([]process.Addr, End) {
	return u.walk(pcs, start, stack, true)
}

func (u *Unwinder) walk(pcs []process.Addr, frame Start, stack Stack, stopAtSwitch bool) ([]process.Addr, End) {
	// A goroutine that has not run yet resumes at its function's entry.
	if frame.Resumed && u.goRuleAt(frame.PC).atEntry {
		frame.Resumed = false
	}
	for len(pcs) < MaxFrames {
		pc := frame.PC
		if frame.Resumed {
			pc--
		}
		r := u.goRuleAt(pc)
		switch r.kind {
		case notGo:
			return pcs, Foreign
		case goexit:
			return pcs, Complete
		}
		pcs = append(pcs, pc)
		if r.kind == switchesStack && stopAtSwitch {
			return pcs, Switched
		}
		if !u.stepGo(&frame, r, stack) {
			break
		}
	}
	return pcs, TooDeep
}

// stepGo turns a Go frame into its caller's, if the copy of the stack has it.
func (u *Unwinder) stepGo(frame *Start, r goRule, stack Stack) (ok bool) {
	if u.arch == cfi.ARM64 {
		ok = stepGoARM64(frame, r, stack)
	} else {
		frame.SP += process.Addr(r.frameSize) + 8
		frame.PC, ok = stack.word(frame.SP - 8)
	}
	frame.Resumed = r.kind != injected && frame.PC != u.switchMarker
	return ok
}

// stepGoARM64 follows the runtime's traceback.go. A prologue stores the link
// register at the bottom of the new frame no later than it moves sp, so the
// return address is there whenever there is a frame. Only the innermost function
// can have it in the register alone. Any other gets 0, which ends the walk.
func stepGoARM64(frame *Start, r goRule, stack Stack) bool {
	frame.PC, frame.LR = frame.LR, 0
	ok := true
	if r.frameSize > 0 {
		frame.PC, ok = stack.word(frame.SP)
	}
	frame.SP += process.Addr(r.frameSize)
	if ok && r.kind == injected {
		// The signal handler pushed the link register before it faked the call.
		frame.LR, ok = stack.word(frame.SP)
		frame.SP += 16
	}
	return ok
}
