package sampler

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"
	"unsafe"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// rawSample is a sample as the kernel's buffer holds it.
type rawSample struct {
	*bpf.SamplerRecord
	system, goroutine unwind.Stack
	outer             unwind.Stack // the outer end of a goroutine's stack that is too long to copy
}

func decodeRecord(record []byte) rawSample {
	r := (*bpf.SamplerRecord)(unsafe.Pointer(&record[0]))
	data, system, goroutine := record[unsafe.Sizeof(*r):], &r.Sample.System, &r.Sample.Goroutine
	raw := rawSample{
		SamplerRecord: r,
		system:        unwind.Stack{Base: process.Addr(system.Base), Bytes: data[:system.Size]},
		goroutine:     unwind.Stack{Base: process.Addr(goroutine.Base), Bytes: data[system.Size:][:goroutine.Size]},
	}
	if inner := len(raw.goroutine.Bytes) - unwind.OuterBytes; r.Sample.Skipped > 0 && inner > 0 {
		raw.outer = unwind.Stack{Base: raw.goroutine.Base + process.Addr(inner) + process.Addr(r.Sample.Skipped), Bytes: raw.goroutine.Bytes[inner:]}
		raw.goroutine.Bytes = raw.goroutine.Bytes[:inner]
	}
	return raw
}

func (raw rawSample) has(flag bpf.SamplerSampleFlags) bool { return raw.Sample.Flags&flag != 0 }

// pc returns the instruction at which the thread was, or had entered the kernel.
func (raw rawSample) pc() process.Addr {
	return process.Addr(cmp.Or(raw.Sample.System.Pc, raw.Sample.Goroutine.Pc))
}

func startOf(s *bpf.SamplerStackCopy) unwind.Start {
	return unwind.Start{PC: process.Addr(s.Pc), SP: process.Addr(s.Sp), LR: process.Addr(s.Lr)}
}

// unwindThread appends the frames of a thread's stack to pcs. There is always one.
func unwindThread(u *unwind.Unwinder, pcs []process.Addr, pc uint64, regs *bpf.SamplerSavedRegs, stack unwind.Stack) (_ []process.Addr, cut bool) {
	inner := len(pcs)
	pcs, end := u.Native(pcs, registers(pc, regs), stack)
	if end == unwind.Foreign && breakpointBytes > 0 && systemCall(regs) < 0 {
		// The thread may have just hit a uprobe; see unwindGoroutine.
		if again, end := u.Native(nil, registers(pc-breakpointBytes, regs), stack); end == unwind.Complete {
			return unwind.Shorten(append(pcs[:inner], again...), inner), false
		}
	}
	if len(pcs) == inner {
		return append(pcs, process.Addr(pc)), true
	}
	return unwind.Shorten(pcs, inner), end != unwind.Complete && end != unwind.Switched
}

// cpuSampleReader unwinds CPU samples, and adds them to the aggregator.
type cpuSampleReader struct {
	unwinder   *unwind.Unwinder
	aggregator *aggregator
	period     time.Duration
	native     bool // threads are sampled for their wall time
	overhead   *overheadFilter
	tree       *goroutineTree // nil without a layout
	epoch      int64          // CLOCK_MONOTONIC at the start of sampling
	pcs        []process.Addr
}

func (r *cpuSampleReader) take(record []byte) {
	raw, fold := decodeRecord(record), rand.N(callgraph.NumFolds)
	attrs := stackAttrs{kind: callgraph.CPU, status: goruntime.Running, excluded: r.overhead.isOverhead(raw)}
	forGo := r.worksForGo(raw)
	// A fault or an interrupt in Go code stays that function's own time, as it is
	// in its wall samples. System calls are made from a few stubs of the runtime.
	if r.native && !forGo || systemCall(&raw.Regs) >= 0 {
		attrs.kernel = kernelStackOf(raw.SamplerRecord)
	}
	if forGo {
		r.takeGo(raw, attrs, fold)
		return
	}
	r.pcs, attrs.cut = unwindThread(r.unwinder, r.pcs[:0], raw.Sample.System.Pc, &raw.Regs, raw.system)
	r.aggregator.add(r.aggregator.find(r.pcs, attrs), fold, float64(r.period))
	if r.native {
		// A thread's time on a processor is wall time too.
		attrs.kind = callgraph.Wall
		r.aggregator.add(r.aggregator.find(r.pcs, attrs), fold, float64(r.period))
	}
}

// worksForGo reports whether a sample's thread was working for the Go runtime. Having an m is not
// enough, since a thread that C started keeps its m between its calls into Go.
func (r *cpuSampleReader) worksForGo(raw rawSample) bool {
	return r.tree != nil && raw.has(bpf.SamplerSampleFlagsSAMPLE_HAS_M) &&
		(!raw.has(bpf.SamplerSampleFlagsSAMPLE_IN_SYSCALL) || !r.unwinder.AwaitsCall(process.Addr(raw.Sample.Goroutine.Pc)))
}

func (r *cpuSampleReader) takeGo(raw rawSample, attrs stackAttrs, fold int) {
	sample := &raw.Sample
	if raw.has(bpf.SamplerSampleFlagsSAMPLE_IN_SYSCALL) {
		attrs.status = goruntime.InSyscall
	}
	r.pcs = r.pcs[:0]
	inC := false
	if len(raw.system.Bytes) > 0 && sample.System.Pc != 0 {
		inC, attrs.cut = r.unwindSystem(raw)
	}
	inC = inC && attrs.status == goruntime.InSyscall && len(raw.goroutine.Bytes) > 0
	if inC && attrs.cut {
		r.pcs = append(r.pcs, unwind.Gap)
	}
	inner := len(r.pcs)
	if len(raw.goroutine.Bytes) > 0 {
		attrs.startPC = cmp.Or(process.Addr(sample.StartPc), startedByC)
		attrs.cut = r.unwindGoroutine(raw) != unwind.Complete
		if attrs.cut {
			r.pcs, attrs.cut = underStart(r.pcs, process.Addr(sample.StartPc))
		}
		r.pcs = unwind.Shorten(r.pcs, inner)
	}
	entry := r.aggregator.find(r.pcs, attrs)
	if inC && !attrs.excluded {
		getOrAdd(r.aggregator.underC, asString(entry.pcs[inner:]))[fold].add(entry, int64(r.period))
	}
	if sample.Goid == 0 {
		r.aggregator.add(entry, fold, float64(r.period))
		return
	}
	g := goruntime.G{ID: sample.Goid, ParentID: sample.ParentGoid, GoPC: process.Addr(sample.GoPc)}
	lineage := r.tree.lineage(g, time.Duration(int64(sample.Time)-r.epoch))
	r.aggregator.keep(observation{entry: entry, fold: uint8(fold), count: 1, nanos: int64(r.period), lineage: lineage})
}

// unwindSystem appends the frames on a Go thread's own stack to r.pcs.
func (r *cpuSampleReader) unwindSystem(raw rawSample) (inC, cut bool) {
	sample, start := &raw.Sample, startOf(&raw.Sample.System)
	var end unwind.End
	r.pcs, end = r.unwinder.System(r.pcs, start, raw.system)
	if end != unwind.Foreign {
		return false, end != unwind.Switched
	}
	if sample.VdsoSp == 0 {
		r.pcs, cut = unwindThread(r.unwinder, r.pcs[:0], sample.System.Pc, &raw.Regs, raw.system)
		return true, cut
	}
	if len(r.pcs) == 0 {
		r.pcs = append(r.pcs, start.PC)
	}
	// Around a vDSO call, the runtime records the caller's frame in the m.
	if sample.VdsoSp-sample.System.Base < sample.System.Size && len(r.pcs) == 1 {
		caller := unwind.Start{PC: process.Addr(sample.VdsoPc), SP: process.Addr(sample.VdsoSp), Resumed: true}
		r.pcs, end = r.unwinder.System(r.pcs, caller, raw.system)
	}
	return false, end != unwind.Switched
}

// unwindGoroutine appends the frames on the goroutine's stack to r.pcs.
func (r *cpuSampleReader) unwindGoroutine(raw rawSample) (end unwind.End) {
	start := startOf(&raw.Sample.Goroutine)
	start.Resumed = raw.has(bpf.SamplerSampleFlagsSAMPLE_RESUMED)
	inner := len(r.pcs)
	r.pcs, end = r.unwinder.Goroutine(r.pcs, start, raw.goroutine)
	if end == unwind.Foreign && !start.Resumed && breakpointBytes > 0 {
		// A thread that has just hit a uprobe has its pc past the breakpoint, in an
		// instruction that has not run.
		start.PC -= breakpointBytes
		r.pcs, end = r.unwinder.Goroutine(r.pcs[:inner], start, raw.goroutine)
	}
	if end == unwind.Foreign {
		// Some frame on the way was wrong, so only the innermost can be trusted.
		r.pcs = append(r.pcs[:inner], process.Addr(raw.Sample.Goroutine.Pc))
	}
	if end == unwind.TooDeep && raw.outer.Bytes != nil {
		var found bool
		r.pcs, found = r.unwinder.Outermost(r.pcs, raw.outer)
		if found {
			end = unwind.Complete
		}
	}
	if sp := process.Addr(raw.Sample.CallbackSp); sp != 0 && r.unwinder.CalledByC(r.pcs[inner:]) {
		r.pcs, _ = r.unwinder.WithCallers(r.pcs[:inner], slices.Clone(r.pcs[inner:]), sp, raw.system)
	}
	return end
}
