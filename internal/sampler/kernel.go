package sampler

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// kernelStack is the bytes of a kernel stack's addresses, innermost first.
type kernelStack string

func kernelStackOf(r *bpf.SamplerRecord) kernelStack {
	return kernelStack(unsafe.Slice((*byte)(unsafe.Pointer(&r.KernelPcs)), max(r.KernelBytes, 0)))
}

// withKernel returns a stack that goes on into the kernel.
func (n *namer) withKernel(stack int32, kernel kernelStack) int32 {
	if kernel == "" {
		return stack
	}
	ids, ok := n.kernel[kernel]
	if !ok {
		var frames []callgraph.Frame
		for at := len(kernel) - 8; at >= 0; at -= 8 {
			pc := binary.NativeEndian.Uint64([]byte(kernel[at : at+8]))
			if at > 0 {
				pc-- // a return address
			}
			frames = append(frames, n.symbols.Kernel(pc))
		}
		for _, frame := range trimKernel(frames) {
			ids = append(ids, n.Frame(frame))
		}
		n.kernel[kernel] = ids
	}
	return n.Stack(slices.Concat(n.Profile().Stacks[stack], ids))
}

// These are prefixes of names, on amd64 and arm64.
var (
	// entering is on the way to every system call.
	entering = []string{
		"entry_SYSCALL_64", "do_syscall_64", "x64_sys_call",
		"el0t_64_sync", "el0_sync", "el0_svc", "do_el0_svc", "invoke_syscall",
	}
	// tracing runs the sampler's own hooks and other BPF programs.
	tracing = []string{"__traceiter_", "__bpf_trace_", "bpf_trace_run"}
	// probing handles a uprobe.
	probing = []string{
		"asm_exc_int3", "asm_exc_debug", "uprobe_", "arch_uprobe_", "handle_swbp", "handler_chain", "__x64_sys_uprobe",
		"el0_dbg", "el0_brk64", "el0_softstp",
	}
)

// trimKernel leaves out what says nothing of the target, from frames that are
// outermost first.
func trimKernel(frames []callgraph.Frame) []callgraph.Frame {
	among := func(prefixes []string) func(callgraph.Frame) bool {
		return func(f callgraph.Frame) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Function, prefix) })
		}
	}
	// A uprobe's trap would look like a callee of the function that is timed.
	if slices.ContainsFunc(frames, among(probing)) {
		return nil
	}
	if i := slices.IndexFunc(frames, among(tracing)); i >= 0 {
		frames = frames[:i]
	}
	// If nothing else is there, the last is kept, so that the time stays the kernel's.
	for len(frames) > 1 && among(entering)(frames[0]) {
		frames = frames[1:]
	}
	// Where the kernel hides its symbols, all frames are alike.
	return slices.Compact(frames)
}
