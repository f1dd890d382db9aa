// Package unwind turns registers and a copy of a stack into the addresses of
// its frames. It reads code and tables through a process.Image, and never the
// stack of a running thread.
//
// Go frames are unwound with pclntab's pc-to-sp table, as the runtime does it.
// Frame pointers would skip the caller of a frameless leaf, and are wrong for
// most preempted goroutines. Native frames are unwound with their files'
// call-frame information, and by frame pointers only where there is none.
package unwind

import (
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
)

// A walk stops where a copy of MaxStackBytes ends, which is as much as bpf/sampler.c
// takes, and at MaxFrames, which is as many as fit in that.
const (
	MaxFrames     = MaxStackBytes / 16
	MaxStackBytes = 256 << 10
)

// Stack is a copy of part of a stack.
type Stack struct {
	Base  process.Addr // address of Bytes[0]
	Bytes []byte
}

func (s Stack) memory() cfi.Memory { return cfi.Memory{Base: uint64(s.Base), Bytes: s.Bytes} }

func (s Stack) word(addr process.Addr) (process.Addr, bool) {
	v, ok := s.memory().Word(uint64(addr))
	return process.Addr(v), ok
}

// Start is the innermost frame of a Go stack.
type Start struct {
	PC, SP process.Addr
	// LR is arm64's link register, which holds the return address of a function
	// that has no frame, or none yet. For a goroutine at rest it is g.sched.lr.
	LR process.Addr
	// Resumed says that PC is where the frame will resume after a call, and
	// not an instruction that was interrupted.
	Resumed bool
}

// End says why a walk stopped.
type End uint8

// The ends of a walk.
const (
	// Complete is the start of a goroutine, or of a native thread.
	Complete End = iota
	// Switched is the start of a Go thread, or a Go function that changed stacks.
	Switched
	// TooDeep is MaxFrames, or the end of the copy.
	TooDeep
	// Foreign is an address that the walk cannot get past. For a walk of Go frames
	// that includes C and the vDSO.
	Foreign
)

// maxRules bounds each cache of rules by address, which torn stacks and a JIT
// compiler could otherwise grow for ever.
const maxRules = 1 << 17

// Unwinder walks the stacks of one process. It is not safe for concurrent use.
type Unwinder struct {
	arch       *cfi.Arch
	executable module
	moduleAt   func(process.Addr) (module, bool)

	goRules map[process.Addr]goRule // of Go code, in the executable or a library
	// switchMarker is the entry of runtime.systemstack_switch. Older runtimes leave
	// it on a goroutine's stack as if it were a return address.
	switchMarker process.Addr
	goLibrary    process.Addr // see GoLibrary

	byAddress map[process.Addr]addressRules
	interned  map[cfi.Rule]*cfi.Rule // most addresses have the rule of many others
	tables    map[*dwarf.Binary]*cfi.Table
}

// module is a mapping that holds code.
type module struct {
	*dwarf.Binary // nil without a readable file
	start, end    process.Addr
	bias          process.Addr // run-time address minus link-time address
}

func (m module) linked(pc process.Addr) dwarf.Addr { return dwarf.Addr(pc - m.bias) }

// New returns an Unwinder for a process.
func New(image *process.Image) *Unwinder {
	return newUnwinder(module{Binary: image.Binary, bias: image.Loaded(0)}, func(pc process.Addr) (module, bool) {
		m := image.ModuleAt(pc)
		if m == nil {
			return module{}, false
		}
		return module{m.Binary, m.Start, m.End, m.Loaded(0)}, true
	})
}

func newUnwinder(executable module, moduleAt func(process.Addr) (module, bool)) *Unwinder {
	u := &Unwinder{
		arch: cfi.ArchOf(executable.Arch), executable: executable, moduleAt: moduleAt,
		goRules: map[process.Addr]goRule{}, byAddress: map[process.Addr]addressRules{},
		interned: map[cfi.Rule]*cfi.Rule{}, tables: map[*dwarf.Binary]*cfi.Table{},
	}
	if executable.Go != nil {
		u.findSwitchMarker(executable)
	}
	return u
}

func (u *Unwinder) findSwitchMarker(runtime module) {
	for _, f := range runtime.Lookup("runtime.systemstack_switch") {
		u.switchMarker = process.Addr(f.Entry) + runtime.bias
	}
}
