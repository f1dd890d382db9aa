package sampler

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
)

// A pass looks at about threadsPerPass threads of each stratum, and reads about readsPerPass stacks
// that are not cached.
const (
	threadsPerPass = 512
	readsPerPass   = 32
)

// threadTable is the table of threads that bpf/schedule.h keeps, and what passes have learnt of
// them.
type threadTable struct {
	shared    *bpf.SamplerThreadTable
	additions uint64 // as last seen
	known     map[int]*thread
	peak      int
	// Threads that moved lately are apart from the rest, so that a few busy ones
	// among thousands lose no accuracy.
	active, still threadStratum
	picks         []threadPick
}

// thread is one slot of the kernel's table, as a pass last saw it.
type thread struct {
	index int
	since uint64 // when it last left its processor
	moved bool   // it has been seen to do so
	seen  uint64
	entry *stackEntry // of the current off-CPU interval, once its stack has been read

	stratum  *threadStratum
	position int32 // in stratum.threads
}

type threadStratum struct {
	threads []*thread
	// In the pass in progress, wanted counts the threads whose stacks were needed, and read counts
	// those that were read. One in readOneIn is, based on the last pass's demand.
	wanted, read, readOneIn int
}

type threadPick struct {
	*thread
	weight float64
}

// moveTo moves a thread to another stratum, or to none.
func (th *thread) moveTo(to *threadStratum) {
	if from := th.stratum; from != nil {
		from.threads = swapRemove(from.threads, th.position, func(th *thread) *int32 { return &th.position })
	}
	th.stratum = to
	if to != nil {
		th.position, to.threads = int32(len(to.threads)), append(to.threads, th)
	}
}

// draw starts a pass, and appends the threads that it looks at.
func (s *threadStratum) draw(picks []threadPick) []threadPick {
	s.wanted, s.read, s.readOneIn = 0, 0, 1+s.wanted/readsPerPass
	step := 1 + len(s.threads)/threadsPerPass
	for i := rand.N(step); i < len(s.threads); i += step {
		picks = append(picks, threadPick{s.threads[i], float64(step)})
	}
	return picks
}

// drawRead decides whether a stack is read, and returns how many it then stands
// for, or 0. The chance depends only on what came before, so totals are unbiased.
func (s *threadStratum) drawRead() float64 {
	s.wanted++
	oneIn := s.readOneIn << (s.read / readsPerPass)
	if rand.N(oneIn) != 0 {
		return 0
	}
	s.read++
	return float64(oneIn)
}

// addNewThreads adds the threads that have entered the kernel's table since the last call.
func (t *threadTable) addNewThreads() {
	additions := atomic.LoadUint64(&t.shared.Additions)
	if additions == t.additions {
		return
	}
	t.additions = additions
	if t.known == nil {
		t.known = map[int]*thread{}
	}
	present := 0
	for i := range t.shared.Tids {
		if atomic.LoadUint32(&t.shared.Tids[i]) == 0 {
			continue
		}
		present++
		if t.known[i] == nil {
			t.known[i] = &thread{index: i, since: atomic.LoadUint64(&t.shared.Slots[i].Since)}
			t.known[i].moveTo(&t.still)
		}
	}
	t.peak = max(t.peak, present)
}

// pass counts the threads that are in the tail of an off-CPU interval.
func (t *threadSampler) pass(stopped bool) error {
	window := t.latePasses.pass(t.now())
	t.addNewThreads()
	// A freezer can hold a thread and let it go without waking it.
	if t.stopped && !stopped {
		t.forgetStacks()
	}
	t.stopped = stopped
	// Both strata are drawn first, since update moves threads between them.
	t.picks = t.still.draw(t.active.draw(t.picks[:0]))
	fold := rand.N(callgraph.NumFolds)
	for _, v := range t.picks {
		shared, now := &t.shared.Slots[v.index], t.now()
		until := atomic.LoadUint64(&shared.Until)
		if !t.update(v.thread, now) || until == 0 || until > now || until < v.since {
			continue
		}
		if v.entry == nil {
			v.weight *= v.stratum.drawRead()
			if v.weight == 0 {
				continue
			}
			if err := t.read(v.thread, until); err != nil {
				return err
			} else if v.entry == nil {
				continue
			}
		}
		if v.entry.status != goruntime.Runnable && atomic.LoadUint64(&shared.Woken) != 0 {
			v.entry = t.queued(v.entry)
		}
		entry := v.entry
		if stopped {
			entry = t.aggregator.stopped(entry)
		}
		if nanos := t.latePasses.countedByPass(window, until); nanos > 0 {
			t.aggregator.add(entry, fold, v.weight*float64(nanos))
		}
	}
	return nil
}

// forgetStacks has each thread's stack read again.
func (t *threadTable) forgetStacks() {
	for _, th := range t.known {
		th.entry = nil
	}
}

// update notes whether a thread has moved, and reports false if it has ended.
func (t *threadTable) update(th *thread, now uint64) bool {
	if atomic.LoadUint32(&t.shared.Tids[th.index]) == 0 {
		th.moveTo(nil)
		delete(t.known, th.index)
		return false
	}
	shared := &t.shared.Slots[th.index]
	if since := atomic.LoadUint64(&shared.Since); since != th.since {
		th.since, th.moved, th.entry = since, true, nil
	} else if atomic.LoadUint64(&shared.Until) == 0 {
		th.entry = nil
	}
	th.seen = now
	to := &t.still
	if th.moved && now < th.since+uint64(activeFor) {
		to = &t.active
	}
	if th.stratum != to {
		th.moveTo(to)
	}
	return true
}

// read sets a thread's entry from its stack, unless the thread runs again meanwhile.
func (t *threadSampler) read(th *thread, until uint64) error {
	shared := &t.shared.Slots[th.index]
	s, err := t.tasks.inspect(atomic.LoadUint64(&shared.Task))
	if err != nil || s.Tid != atomic.LoadUint32(&t.shared.Tids[th.index]) || s.OnCpu != 0 || s.Pc == 0 {
		return err
	}
	var cut bool
	t.pcs, cut = t.tasks.frames(t.pcs[:0], &s)
	if atomic.LoadUint64(&shared.Until) == until {
		th.entry = t.blocked(cut, (*bpf.SamplerSavedRegs)(&s.Regs), s.Cause)
		// A program that probe starts is held with nothing on its stack but its
		// arguments, until the instruments run. That time is probe's own.
		if s.StackEnd-s.Sp == 8 {
			th.entry = t.aggregator.find(t.pcs, stackAttrs{kind: callgraph.Wall, excluded: true})
		}
	}
	return nil
}

// reportWaits adds the threads that have been off their processors for a while.
func (t *threadSampler) reportWaits(out *profileBuilder) {
	waits := map[*stackEntry]callgraph.Wait{}
	for _, th := range t.known {
		if th.entry != nil && !th.entry.excluded {
			noteWait(waits, th.entry, time.Duration(th.seen-th.since))
		}
	}
	out.addWaits(waits, t.stopped)
}
