package sampler

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
)

// kernelStack is a kernel stack's addresses, innermost first, as a string that can be a map key.
type kernelStack string

func kernelStackOf(r *bpf.SamplerRecord) kernelStack {
	return kernelStack(unsafe.Slice((*byte)(unsafe.Pointer(&r.KernelPcs)), max(r.KernelBytes, 0)))
}

// withKernel returns the stack extended by its kernel frames.
func (b *profileBuilder) withKernel(stack int32, kernel kernelStack) int32 {
	if kernel == "" {
		return stack
	}
	ids, ok := b.kernel[kernel]
	if !ok {
		var frames []callgraph.Frame
		for at := len(kernel) - 8; at >= 0; at -= 8 {
			pc := binary.NativeEndian.Uint64([]byte(kernel[at : at+8]))
			if at > 0 {
				pc-- // a return address
			}
			if _, ok := b.kernelFrames[pc]; !ok {
				b.kernelFrames[pc] = b.nameKernel(pc)
			}
			frames = append(frames, b.kernelFrames[pc])
		}
		for _, frame := range trimKernel(frames) {
			ids = append(ids, b.Frame(frame))
		}
		b.kernel[kernel] = ids
	}
	return b.Stack(slices.Concat(b.Profile().Stacks[stack], ids))
}

// kernelFrame names a kernel address with a BPF program, or failing that from /proc/kallsyms.
func (s *Sampler) kernelFrame(pc uint64) callgraph.Frame {
	var text [128]byte
	if runProgram(s.cpu.objects.NameKernel, pc) != nil || s.cpu.objects.KernelName.Get(text[:]) != nil || text[0] == 0 {
		return s.symbols.Kernel(pc)
	}
	name, _, _ := strings.Cut(unix.ByteSliceToString(text[:]), " ") // before its module
	switch {
	case strings.HasPrefix(name, "0x"):
		name = callgraph.KernelModule
	case strings.HasPrefix(name, "bpf_prog_"), strings.HasPrefix(name, "bpf_trampoline_"):
		name = "[bpf]"
	}
	return callgraph.Frame{Function: dwarf.NativeName(name), Module: callgraph.KernelModule}
}

// These are prefixes of kernel function names, on amd64 and arm64.
var (
	// syscallEntries are on the way to every system call.
	syscallEntries = []string{
		"entry_SYSCALL_64", "do_syscall_64", "x64_sys_call",
		"el0t_64_sync", "el0_sync", "el0_svc", "do_el0_svc", "invoke_syscall",
	}
	// interruptEntries begin an interrupt, which is not work for the target.
	interruptEntries = []string{"asm_sysvec_", "asm_common_interrupt", "el0t_64_irq", "el1h_64_irq", "el0_irq", "el1_irq"}
)

// hasFunctionPrefix returns a test for frames whose function has one of some prefixes.
func hasFunctionPrefix(prefixes []string) func(callgraph.Frame) bool {
	return func(f callgraph.Frame) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
	}
}

// trimKernel removes the frames that say nothing about the target. Frames are outermost first.
func trimKernel(frames []callgraph.Frame) []callgraph.Frame {
	if i := slices.IndexFunc(frames, hasFunctionPrefix(interruptEntries)); i >= 0 {
		frames = frames[:i]
	}
	// One frame is always kept, so that the time is still shown as the kernel's.
	for len(frames) > 1 && hasFunctionPrefix(syscallEntries)(frames[0]) {
		frames = frames[1:]
	}
	// Where the kernel hides its symbols, all frames are alike.
	return slices.Compact(frames)
}
