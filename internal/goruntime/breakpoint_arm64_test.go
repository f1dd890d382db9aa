package goruntime

import "syscall"

var breakpoint = []byte{0, 0, 0x20, 0xd4} // brk, which leaves the pc on itself

func atBreakpoint(r *syscall.PtraceRegs) (sp uint64, integers []uint64) { return r.Sp, r.Regs[:16] }
