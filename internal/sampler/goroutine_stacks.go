package sampler

import (
	"hash/maphash"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

const (
	// newStillStacks is about how many stacks that are not cached a pass reads from a still stratum.
	newStillStacks = 4
	// A cached stack is read again in one pass of recheckEvery, or less often in a large stratum,
	// because a g can look the same after its goroutine has moved.
	recheckEvery = 8
	// readTries is how often a pass tries a goroutine that wakes up while it is read.
	readTries = 3

	// Unwinding this many frames, or reading this many bytes, costs as much as one more goroutine.
	ordinaryFrames, ordinaryBytes = 128, 32 << 10
)

// stackRead is a goroutine whose stack is yet to be read.
type stackRead struct {
	pick
	at     time.Duration                        // when its g was read
	thread bpf.SamplerPosition                  // if the goroutine is running
	parts  struct{ stack, outer, calls, g int } // indexes in the batch that reads it
}

func (r *stackRead) start() unwind.Start {
	if r.g.Status == goruntime.Running {
		return unwind.Start{PC: process.Addr(r.thread.Pc), SP: process.Addr(r.thread.Sp), LR: process.Addr(r.thread.Lr)}
	}
	return unwind.Start{PC: r.g.PC, SP: r.g.SP, LR: r.g.LR, Resumed: true}
}

// observe counts one goroutine, or queues it in gs.toRead if its stack is needed.
func (gs *goroutineSampler) observe(r stackRead, g goruntime.G) {
	moved := gs.update(r.slot, g)
	switch {
	case g.Status == goruntime.Dead, g.Status == goruntime.InSyscall && gs.unwinder.AwaitsCall(g.PC):
	case g.Status == goruntime.Running:
		// If its thread is waiting for a processor, the kernel knows where. CPU samples would
		// misplace that time: on a busy host, threads are descheduled late in a burst of work.
		r.thread = gs.position(g.M)
		if r.thread.Pc != 0 && g.StackHi-process.Addr(r.thread.Sp) <= unwind.MaxStackBytes {
			gs.toRead = append(gs.toRead, r)
			gs.displaced = gs.displaced || r.thread.Stopped == 0
		} else {
			gs.count(r, nil)
		}
	case r.entry != nil && !r.counterWrapped && gs.layout.CountsSwitches(g):
		if gs.random.IntN(max(r.peers, recheckEvery)) == 0 {
			gs.toRead = append(gs.toRead, r)
		} else {
			gs.count(r, r.entry)
		}
	case moved || r.stratum.key.active || r.peers <= newStillStacks:
		gs.toRead = append(gs.toRead, r)
	case gs.random.IntN(r.peers) < newStillStacks:
		r.weight *= float64(r.peers) / newStillStacks
		gs.toRead = append(gs.toRead, r)
	}
}

// readStacks reads the stacks of the goroutines in gs.toRead, and counts them. A stack is valid only
// if its goroutine has not moved, so each g is read again afterwards. Unless this is the last try,
// those that woke up and parked again are queued once more.
func (gs *goroutineSampler) readStacks(last bool) error {
	gs.toRead, gs.reading = gs.reading[:0], gs.toRead
	gs.batch.Reset()
	for i := range gs.reading {
		r := &gs.reading[i]
		sp := r.start().SP
		if size := r.g.StackHi - sp; size <= unwind.MaxStackBytes {
			r.parts.stack, r.parts.outer = gs.batch.Add(sp, int(size)), 0
		} else {
			r.parts.stack = gs.batch.Add(sp, unwind.MaxStackBytes-unwind.OuterBytes)
			r.parts.outer = gs.batch.Add(r.g.StackHi-unwind.OuterBytes, unwind.OuterBytes)
		}
		if r.g.Status == goruntime.InSyscall {
			r.parts.calls = gs.batch.Add(r.g.M+process.Addr(gs.layout.M.SyscallTick), 4)
		}
	}
	for i := range gs.reading {
		gs.reading[i].parts.g = gs.batch.Add(gs.reading[i].addr, gs.layout.GBytes())
	}
	if err := gs.batch.Read(gs.image.Process); err != nil {
		return err
	}
	for _, r := range gs.reading {
		switch g := gs.decode(r.parts.g); {
		case g == r.g && (g.Status != goruntime.Running || gs.position(g.M) == r.thread):
			gs.count(r, gs.identify(r))
		case !last && (r.g.Status == goruntime.Waiting || r.g.Status == goruntime.Runnable):
			// The second reading is as good an instant as the first. To count the
			// goroutine as running would turn the end of every wait into work.
			gs.observe(r, g)
		default:
			gs.count(r, nil)
		}
	}
	return nil
}

// identify unwinds the stack that the batch holds for a goroutine, and returns its entry. It returns
// nil if the goroutine must have run during the read.
func (gs *goroutineSampler) identify(r stackRead) *stackEntry {
	stack := unwind.Stack{Base: r.start().SP, Bytes: gs.batch.Bytes(r.parts.stack)}
	var end unwind.End
	gs.pcs, end = gs.unwinder.Goroutine(gs.pcs[:0], r.start(), stack)
	gs.stackCost += float64(len(gs.pcs))/ordinaryFrames + float64(len(stack.Bytes))/ordinaryBytes

	before := r.fingerprint
	r.fingerprint = gs.fingerprint(r, stack)
	changed := r.fingerprint != before && r.fingerprint != 0
	tooDeep, cut := end == unwind.TooDeep && r.parts.outer != 0, end != unwind.Complete
	// If the walk fails and the goroutine is moving, the copy is torn. If it is not moving, the
	// stack passes through code without unwinding rules, and the inner frames are still right.
	if cut && !tooDeep && (changed || r.g.Status == goruntime.Running) {
		return nil
	}
	if tooDeep {
		var found bool
		gs.pcs, found = gs.unwinder.Outermost(gs.pcs, unwind.Stack{Base: r.g.StackHi - unwind.OuterBytes, Bytes: gs.batch.Bytes(r.parts.outer)})
		cut = !found
	}
	if !gs.addCCallers(r) {
		return nil
	}
	if len(gs.pcs) == 0 && cut {
		gs.pcs = append(gs.pcs, r.start().PC)
	}
	if cut {
		gs.pcs, cut = underStart(gs.pcs, r.g.StartPC)
	}
	gs.pcs = unwind.Shorten(gs.pcs, 0)
	attrs := stackAttrs{kind: callgraph.Wall, status: r.g.Status, waitReason: r.g.WaitReason, cut: cut}
	attrs.inC = gs.addCFrames(r)
	same := r.entry != nil && r.entry.inC == attrs.inC && slices.Equal(r.entry.pcs, gs.pcs)
	r.checked = gs.now
	switch {
	case r.entry != nil && (changed || !same):
		r.since, r.moved = gs.now, true
		r.counterWrapped = r.counterWrapped || r.fingerprint == 0
	case r.entry == nil && r.fingerprint != 0:
		r.since = gs.now
	}
	if !same {
		r.entry = gs.aggregator.find(gs.pcs, attrs)
	}
	return r.entry
}

// underStart puts a stack whose outer frames are missing under its goroutine's first
// function, so that its time still counts for that job. A go statement with arguments
// starts a wrapper, which gets no frame.
func underStart(pcs []process.Addr, startPC process.Addr) (_ []process.Addr, cut bool) {
	if startPC == 0 {
		return pcs, true
	}
	return append(pcs, unwind.Gap, startPC), false
}

// fingerprint hashes a stack, to tell one long wait from many short ones at the same place. It is 0
// where the g's count of switches already tells them apart.
func (gs *goroutineSampler) fingerprint(r stackRead, stack unwind.Stack) uint64 {
	switch {
	case r.g.Status == goruntime.InSyscall:
		return maphash.Bytes(gs.code.seed, stack.Bytes) ^ maphash.Bytes(gs.code.seed, gs.batch.Bytes(r.parts.calls))>>1
	case r.g.Status == goruntime.Running, gs.layout.CountsSwitches(r.g):
		return 0
	}
	return maphash.Bytes(gs.code.seed, stack.Bytes)
}
