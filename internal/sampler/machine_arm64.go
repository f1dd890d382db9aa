package sampler

import (
	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// breakpointBytes is how far the pc has moved when a uprobe's trap is taken.
const breakpointBytes = 0

const (
	longestInstruction = 4
	systemCallCode     = "\x01\x00\x00\xd4" // svc #0
)

// gRegister is where struct pt_regs has the register in which Go code keeps g.
const gRegister = 28

// registers takes x0 to x30 and sp, which struct pt_regs and DWARF order alike.
func registers(pc uint64, saved *bpf.SamplerSavedRegs) unwind.Registers {
	return unwind.Registers{PC: process.Addr(pc), Values: [32]uint64(saved.Words[:32]), Known: 1<<32 - 1}
}

// systemCall returns the number of the call by which a thread last entered the
// kernel, and is negative if that was by a fault or an interrupt.
func systemCall(saved *bpf.SamplerSavedRegs) int {
	const syscallno = 35
	return int(int32(saved.Words[syscallno]))
}

// legacyCalls are the calls that newer architectures do without.
var legacyCalls map[int]callgraph.State
