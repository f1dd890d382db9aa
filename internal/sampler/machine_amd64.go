package sampler

import (
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// breakpointBytes is how far the pc has moved when a uprobe's trap is taken.
const breakpointBytes = 1

const (
	longestInstruction = 15
	systemCallCode     = "\x0f\x05" // syscall
)

// gRegister is where struct pt_regs has the register in which Go code keeps g.
const gRegister = 1

// registers renumbers struct pt_regs as DWARF does.
func registers(pc uint64, saved *bpf.SamplerSavedRegs) unwind.Registers {
	const r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, sp = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 19
	regs := unwind.Registers{PC: process.Addr(pc), Known: 1<<16 - 1}
	for number, word := range [...]int{ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15} {
		regs.Values[number] = saved.Words[word]
	}
	return regs
}

// systemCall returns the number of the call by which a thread last entered the
// kernel, and is negative if that was by a fault or an interrupt.
func systemCall(saved *bpf.SamplerSavedRegs) int {
	const origAX = 15
	return int(int32(saved.Words[origAX]))
}

// legacyCalls are the calls that newer architectures do without.
var legacyCalls = map[int]callgraph.State{
	unix.SYS_POLL: callgraph.Poll, unix.SYS_SELECT: callgraph.Poll, unix.SYS_EPOLL_WAIT: callgraph.Poll,
}
