package sampler

import (
	"errors"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

const (
	// A process counts as stopped if its first threadsChecked threads are.
	threadsChecked = 64
	// registerEvery is how often the threads of a stopped Go program are listed.
	registerEvery = time.Second
)

// errEnough ends a walk over threads early.
var errEnough = errors.New("enough threads were seen")

// checkStopped reports whether a signal, a debugger or a freezer holds the target's
// first thread, and whether it holds the whole process. A tracer such as strace
// stops one thread at a time.
func (t *taskReader) checkStopped() (first, whole bool, err error) {
	// A thread that is in the middle of disk IO stops only when that is over.
	const uninterruptible = 0x2
	free := func(s *bpf.SamplerTaskInfo) bool {
		return s.Cause.Stopped == 0 && s.Exited == 0 && s.Cause.State != uninterruptible
	}
	if leader, err := t.findLeader(); err != nil || free(&leader) {
		return false, false, err
	}
	seen, whole := 0, true
	err = t.each(func(s *bpf.SamplerTaskInfo) error {
		first, whole = first || s.Cause.Stopped != 0, !free(s)
		seen++
		if !whole || seen == threadsChecked {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return first, first && whole, err
}

// stopped returns the entry for the same stack in a stopped process.
func (agg *aggregator) stopped(entry *stackEntry) *stackEntry {
	attrs := entry.stackAttrs
	attrs.reason, attrs.inC = callgraph.Stopped, false
	return agg.find(entry.pcs, attrs)
}

// registerThreads tells the BPF programs which thread each m has. CPU samples normally do that, but
// a stopped process gets none.
func (s *Sampler) registerThreads() error {
	if time.Since(s.registered) < registerEvery {
		return nil
	}
	s.registered = time.Now()
	return s.tasks.each(func(thread *bpf.SamplerTaskInfo) error {
		if m := s.tasks.mOf(thread, s.opts.Layout); m != 0 {
			s.cpu.registerThread(m, thread)
		}
		return nil
	})
}

// stoppedAt returns the entry of a goroutine that was stopped while its thread was on the system
// stack. The runtime has saved where the goroutine left off, in the m or in the g; see
// find_go_stacks in bpf/sampler.c.
func (gs *goroutineSampler) stoppedAt(r stackRead) *stackEntry {
	word := func(base process.Addr, offset uint32) process.Addr { return gs.tasks.word(base + process.Addr(offset)) }
	g, m := &gs.layout.G, &gs.layout.M
	attrs := stackAttrs{kind: callgraph.Wall, status: r.g.Status, reason: callgraph.Stopped}
	for _, start := range []unwind.Start{
		{PC: word(r.g.M, m.VDSOPC), SP: word(r.g.M, m.VDSOSP), Resumed: true},
		{PC: word(r.addr, g.SchedPC), SP: word(r.addr, g.SchedSP), LR: word(r.addr, g.SchedLR), Resumed: true},
	} {
		if size := r.g.StackHi - start.SP; size <= unwind.MaxStackBytes {
			stack := unwind.Stack{Base: start.SP, Bytes: gs.tasks.read(start.SP, int(size))}
			var end unwind.End
			gs.pcs, end = gs.unwinder.Goroutine(gs.pcs[:0], start, stack)
			if end == unwind.Complete {
				return gs.aggregator.find(unwind.Shorten(gs.pcs, 0), attrs)
			}
		}
	}
	gs.pcs, attrs.cut = underStart(gs.pcs[:0], r.g.StartPC)
	return gs.aggregator.find(gs.pcs, attrs)
}
