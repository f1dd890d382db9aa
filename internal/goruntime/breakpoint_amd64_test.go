package goruntime

import "syscall"

var breakpoint = []byte{0xcc} // int3

// atBreakpoint sets the pc back to the breakpoint at which a thread stopped.
func atBreakpoint(r *syscall.PtraceRegs) (sp uint64, integers []uint64) {
	r.Rip--
	return r.Rsp, []uint64{r.Rax, r.Rbx, r.Rcx, r.Rdi, r.Rsi, r.R8, r.R9, r.R10, r.R11}
}
