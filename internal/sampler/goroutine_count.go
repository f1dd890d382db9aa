package sampler

import (
	"cmp"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
)

// minWait is the shortest wait that is reported as still going on.
const minWait = time.Second

// count adds one observation to the aggregator. entry is nil if the stack could not be read, because
// the goroutine was running or began to run during the read.
func (gs *goroutineSampler) count(r stackRead, entry *stackEntry) {
	if r.weight == 0 {
		return // it was read only to follow its parent's wait
	}
	switch {
	case entry == nil && (gs.stopped || r.thread.Stopped != 0):
		entry = gs.stoppedAt(r)
	case gs.stopped || r.thread.Stopped != 0:
		entry = gs.aggregator.stopped(entry)
	}
	o := observation{entry: entry, fold: uint8(gs.fold), count: 1, nanos: int64(r.weight * gs.interval)}
	if entry == nil {
		o.group = startGroupOf(r.g)
	}
	o.lineage.at = r.at
	switch {
	case entry != nil && gs.mayAwait(entry):
		o.awaited, r.stratum.awaits = &unfollowed, true
		fallthrough
	// The observation needs a label unless the goroutine has long been still outside any request.
	case gs.labelled && (entry == nil || gs.now-r.since < activeFor || r.child != nil && r.child.inherits(r.at) || gs.code.infoOf(entry).serves):
		gs.pending = append(gs.pending, pendingObservation{o, r.slot, r.g})
	default:
		gs.aggregator.addToSums(&o)
	}
}

// pendingObservation is completed at the end of its pass, when the goroutine's parent and children
// have been read too.
type pendingObservation struct {
	observation
	slot *slot
	g    goruntime.G
}

// finishPending completes the pass's pending observations and hands them to the aggregator.
func (gs *goroutineSampler) finishPending() error {
	err := gs.followWaits()
	for _, p := range gs.pending {
		if gs.labelled {
			p.lineage = gs.tree.lineage(p.g, p.lineage.at)
		}
		gs.aggregator.keep(p.observation)
	}
	gs.pending = gs.pending[:0]
	return err
}

func startGroupOf(g goruntime.G) startGroup {
	startPC := cmp.Or(g.StartPC, startedByC)
	if g.Status == goruntime.InSyscall {
		return startGroup{startPC, goruntime.InSyscall}
	}
	return startGroup{startPC, goruntime.Running}
}

// reportWaits adds the goroutines that have not moved for a while. The runtime's
// own g.waitsince is not used: the collector sets it to the end of its previous
// cycle, which can be minutes before the wait began.
func (gs *goroutineSampler) reportWaits(out *profileBuilder) {
	waits := map[*stackEntry]callgraph.Wait{}
	for _, s := range gs.table.slots {
		if s.entry != nil {
			noteWait(waits, s.entry, s.waited())
		}
	}
	out.addWaits(waits, gs.stopped)
}

func noteWait(waits map[*stackEntry]callgraph.Wait, entry *stackEntry, waited time.Duration) {
	if waited >= minWait {
		waits[entry] = callgraph.Wait{Goroutines: waits[entry].Goroutines + 1, Longest: max(waits[entry].Longest, waited)}
	}
}

func (b *profileBuilder) addWaits(waits map[*stackEntry]callgraph.Wait, stopped bool) {
	for entry, wait := range waits {
		wait.Stack, wait.State = b.addStack(entry.pcs, entry.stackAttrs)
		if stopped {
			wait.State = callgraph.Stopped
		}
		b.AddWait(wait)
	}
}
