// Package unwind turns registers and a copy of a stack into the addresses of
// its frames. It does no I/O.
//
// Go frames are unwound with pclntab's pc-to-sp table, as the runtime does it.
// Frame pointers would skip the caller of a frameless leaf, and are wrong for
// most preempted goroutines.
package unwind

import (
	"encoding/binary"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// A stack is cut at MaxFrames, or where a copy of MaxStackBytes ends, which is
// as much as bpf/sampler.c takes.
const (
	MaxFrames     = 1024
	MaxStackBytes = 256 << 10
)

// Stack is a copy of part of a stack.
type Stack struct {
	Base  process.Addr // address of Bytes[0]
	Bytes []byte
}

// Start is the innermost frame of a stack.
type Start struct {
	PC, SP process.Addr
	// Resumed says that PC is where the frame will resume after a call, and
	// not an instruction that was interrupted.
	Resumed bool
}

// End says why a walk stopped.
type End uint8

// The ends of a walk.
const (
	// Complete is the start of a goroutine.
	Complete End = iota
	// Switched is the start of a thread, or a function that changed stacks.
	Switched
	// TooDeep is MaxFrames, or the end of the copy.
	TooDeep
	// Foreign is an address outside Go code: C, the vDSO, or garbage.
	Foreign
)

// Unwinder walks the stacks of one process. It is not safe for concurrent use.
type Unwinder struct {
	image *process.Image
	rules map[process.Addr]rule
	// marker is the entry of runtime.systemstack_switch. Older runtimes leave
	// it on a goroutine's stack as if it were a return address.
	marker process.Addr
}

// rule is what the binary says of one address.
type rule struct {
	frameSize int32 // from sp to the return address
	kind      kind
	atEntry   bool
}

type kind uint8

const (
	foreign kind = iota
	ordinary
	goexit
	switches // writes sp in ways that the table does not describe, or has no caller
	injected // called by a signal handler, which made the interrupted pc its return address
)

// New returns an Unwinder for a loaded executable.
func New(image *process.Image) *Unwinder {
	u := &Unwinder{image: image, rules: map[process.Addr]rule{}}
	for _, f := range image.Lookup("runtime.systemstack_switch") {
		u.marker = image.Loaded(f.Entry)
	}
	return u
}

func (u *Unwinder) rule(pc process.Addr) rule {
	r, ok := u.rules[pc]
	if !ok {
		// Torn stacks could otherwise grow the cache for ever.
		const maxRules = 1 << 17
		if len(u.rules) >= maxRules {
			clear(u.rules)
		}
		r = u.readRule(u.image.Linked(pc))
		u.rules[pc] = r
	}
	return r
}

func (u *Unwinder) readRule(pc dwarf.Addr) rule {
	f := u.image.FuncAt(pc)
	if f == nil || f.Flags&dwarf.FuncNative != 0 {
		return rule{}
	}
	size, ok := u.image.SPDelta(f, pc)
	if !ok || size < 0 {
		return rule{}
	}
	r := rule{frameSize: int32(size), kind: ordinary, atEntry: pc == f.Entry}
	switch {
	case f.Name == "runtime.goexit":
		r.kind = goexit
	case f.Name == "runtime.asyncPreempt", f.Name == "runtime.sigpanic", f.Name == "runtime.sigpanic0":
		r.kind = injected
	case f.Flags&(dwarf.FuncSPWrite|dwarf.FuncTopFrame) != 0:
		r.kind = switches
	}
	return r
}

// Goroutine appends the frames of a goroutine's stack to pcs, innermost first
// and without runtime.goexit. Each address lies inside the instruction that
// its frame was executing.
func (u *Unwinder) Goroutine(pcs []process.Addr, start Start, stack Stack) ([]process.Addr, End) {
	// A function that switches stacks keeps its frame in order for as long as
	// sp is on the goroutine's; runtime.cgocallback builds one on purpose.
	return u.walk(pcs, start, stack, false)
}

// System is Goroutine for a thread's own stack. It stops at the function that
// switched to it, and at the first frame that is not Go.
func (u *Unwinder) System(pcs []process.Addr, start Start, stack Stack) ([]process.Addr, End) {
	return u.walk(pcs, start, stack, true)
}

func (u *Unwinder) walk(pcs []process.Addr, start Start, stack Stack, stopAtSwitch bool) ([]process.Addr, End) {
	pc, sp := start.PC, start.SP
	// A goroutine that has not run yet resumes at its function's entry.
	if start.Resumed && !u.rule(pc).atEntry {
		pc--
	}
	for len(pcs) < MaxFrames {
		r := u.rule(pc)
		switch r.kind {
		case foreign:
			return pcs, Foreign
		case goexit:
			return pcs, Complete
		}
		pcs = append(pcs, pc)
		if r.kind == switches && stopAtSwitch {
			return pcs, Switched
		}
		sp += process.Addr(r.frameSize)
		at := uint64(sp - stack.Base)
		if at >= uint64(len(stack.Bytes)) || len(stack.Bytes)-int(at) < 8 {
			break
		}
		pc, sp = process.Addr(binary.LittleEndian.Uint64(stack.Bytes[at:])), sp+8
		if r.kind != injected && pc != u.marker {
			pc--
		}
	}
	return pcs, TooDeep
}
