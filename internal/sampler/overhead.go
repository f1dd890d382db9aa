package sampler

import (
	"bytes"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// probeHandlers are prefixes of the kernel's functions that handle a uprobe, or run the
// BPF programs of a tracepoint, on amd64 and arm64.
var probeHandlers = []string{
	"asm_exc_int3", "exc_int3", "asm_exc_debug", "exc_debug", "noist_exc_debug",
	"uprobe_notify_resume", "handle_swbp", "handler_chain", "__x64_sys_uprobe",
	"el0_dbg", "el0_brk64", "el0_softstp",
	"__traceiter_", "__bpf_trace_", "bpf_trace_run",
}

// overheadFilter recognises the time that uprobes and BPF programs take in the target's
// threads, whichever process has placed them.
//
// Most CPU samples of that time are in the kernel's handlers. But a trap begins and ends with
// interrupts off, so about one in seven is taken just before or after it, in the target's own
// code. A thread or a goroutine that is preempted in a trap waits at those addresses too. They
// are learnt from the samples in the handlers.
type overheadFilter struct {
	image    *process.Image
	unwinder *unwind.Unwinder
	name     func(pc uint64) callgraph.Frame

	isHandler map[uint64]bool // by kernel address
	// traps counts the samples in traps since the last flush, by each address at
	// which such a trap can begin or end.
	traps map[process.Addr]int64
}

func newOverheadFilter(image *process.Image, unwinder *unwind.Unwinder, name func(pc uint64) callgraph.Frame) *overheadFilter {
	return &overheadFilter{image: image, unwinder: unwinder, name: name, isHandler: map[uint64]bool{}, traps: map[process.Addr]int64{}}
}

// isOverhead reports whether a CPU sample is of the kernel's work for a probe.
func (o *overheadFilter) isOverhead(raw rawSample) bool {
	if raw.KernelBytes <= 0 {
		return false
	}
	if systemCall(&raw.Regs) >= 0 {
		return o.inHandler(raw)
	}
	// The breakpoint reveals a trap even where the kernel hides its symbols.
	ends := o.endsOfTrap(process.Addr(raw.Sample.Breakpoint))
	if ends == nil && !o.inHandler(raw) {
		return false
	}
	if ends == nil {
		ends = []process.Addr{raw.pc()}
	}
	for _, pc := range ends {
		o.traps[pc]++
	}
	return true
}

func (o *overheadFilter) inHandler(raw rawSample) bool {
	for i, pc := range raw.KernelPcs[:raw.KernelBytes/8] {
		if i > 0 {
			pc-- // a return address
		}
		found, ok := o.isHandler[pc]
		if !ok {
			if len(o.isHandler) >= maxCached {
				clear(o.isHandler)
			}
			found = hasFunctionPrefix(probeHandlers)(o.name(pc))
			o.isHandler[pc] = found
		}
		if found {
			return true
		}
	}
	return false
}

// endsOfTrap returns where a thread can be as it enters or leaves the trap of a
// breakpoint, or nil if the program itself has that breakpoint, as padding does.
func (o *overheadFilter) endsOfTrap(breakpoint process.Addr) []process.Addr {
	if breakpoint == 0 {
		return nil
	}
	// The bytes after the first instruction may not decode, which does not matter.
	insts, _ := disasm.DecodeFor(o.image.Arch, nil, o.code(breakpoint, longestInstruction), 0)
	if len(insts) == 0 || insts[0].Op == disasm.Trap {
		return nil
	}
	ends, in := []process.Addr{breakpoint}, insts[0]
	if in.Len > breakpointBytes && breakpointBytes > 0 {
		ends = append(ends, breakpoint+breakpointBytes)
	}
	switch next, target := breakpoint+process.Addr(in.Len), breakpoint+process.Addr(in.Target); in.Op {
	case disasm.Call, disasm.Jump:
		return append(ends, target)
	case disasm.Branch:
		return append(ends, target, next)
	case disasm.Ret, disasm.CallIndirect, disasm.JumpIndirect:
		return ends // these are stepped, so many samples are taken where they have led
	default:
		return append(ends, next)
	}
}

// code returns bytes of the file that is mapped at an address, or nil.
func (o *overheadFilter) code(at process.Addr, size int) (code []byte) {
	if m := o.image.LastModuleAt(at); m != nil && m.Binary != nil {
		_ = m.Guard(func() error {
			code = bytes.Clone(m.Bytes(m.Linked(at), size))
			return nil
		})
	}
	return code
}

// atTraps returns the entries that are at the beginning or the end of a trap, and resets the counts.
// An address with more samples than its traps had is the target's own work: its probe was there only
// briefly.
func (o *overheadFilter) atTraps(agg *aggregator) map[*stackEntry]bool {
	if len(o.traps) == 0 {
		return nil
	}
	defer clear(o.traps)
	pcOf, sampled := map[*stackEntry]process.Addr{}, map[process.Addr]int64{}
	visit := func(entry *stackEntry, count int64) {
		if entry == nil || entry.excluded || entry.status != goruntime.Running && entry.status != goruntime.Runnable {
			return
		}
		if pc := o.unwinder.Interrupted(entry.pcs); o.traps[pc] > 0 {
			pcOf[entry] = pc
			if entry.kind == callgraph.CPU {
				sampled[pc] += count
			}
		}
	}
	for _, entry := range agg.touched {
		visit(entry, entry.count)
	}
	for i := range agg.observations {
		visit(agg.observations[i].entry, agg.observations[i].count)
	}
	found := map[*stackEntry]bool{}
	for entry, pc := range pcOf {
		// A thread in a system call is also at the next instruction, and that time is the target's.
		afterCall := string(o.code(pc-process.Addr(len(systemCallCode)), len(systemCallCode))) == systemCallCode
		found[entry] = sampled[pc] <= o.traps[pc] && !afterCall
	}
	return found
}
