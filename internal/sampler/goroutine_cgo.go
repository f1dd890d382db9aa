package sampler

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// listingCostRatio limits how often the threads are listed to look for an unknown m. After each
// listing comes a pause this many times as long.
const listingCostRatio = 500

// maxCBytes is how much of a thread's stack is read under Go, as in bpf/sampler.c.
const maxCBytes = 128 << 10

// cgoThreads finds the C frames of goroutines that are blocked in C.
type cgoThreads struct {
	tasks   *taskReader
	layout  *goruntime.Layout
	byM     map[process.Addr]*cgoThread
	nextTry time.Time
	g       []byte
}

type cgoThread struct {
	task uint64
	tid  uint32
	// pcs caches the thread's C frames. They hold while its count of context switches is unchanged.
	switches uint64
	pcs      []process.Addr
	// incomplete means that pcs stop short of Go's frames, and uses counts the passes that have
	// asked for them since the thread last ran.
	incomplete bool
	uses       uint
}

// reusable reports whether the cached frames can serve one more pass. An incomplete reading may
// have a passing cause, such as a library that was not yet known, and the thread may never run
// again. So it is repeated, at doubling intervals in case the cause lasts.
func (t *cgoThread) reusable(switches uint64) bool {
	if t.pcs == nil || switches != t.switches {
		t.uses = 0
		return false
	}
	t.uses++
	return !t.incomplete || bits.OnesCount(t.uses) != 1
}

// addCFrames adds the C frames of a goroutine that is blocked in C to the inner end of gs.pcs. If
// the goroutine is running C, it adds nothing and reports true.
func (gs *goroutineSampler) addCFrames(r stackRead) (running bool) {
	if gs.cgo == nil || r.g.Status != goruntime.InSyscall || len(gs.pcs) == 0 || !slices.Contains(gs.code.functionsAt(gs.pcs[0]), "runtime.cgocall") {
		return false
	}
	pcs, running := gs.cgo.frames(r.slot)
	gs.pcs = slices.Insert(gs.pcs, 0, pcs...)
	return running
}

// addCCallers inserts into gs.pcs the C frames that called back into the goroutine. It reports false
// if the goroutine moved meanwhile.
func (gs *goroutineSampler) addCCallers(r stackRead) bool {
	if gs.cgo == nil || !gs.unwinder.CalledByC(gs.pcs) {
		return true
	}
	// The first field of an m is its g0. The runtime only guesses where g0's stack ends, so more is
	// read until the walk has enough.
	g0 := gs.tasks.word(gs.tasks.word(r.addr + process.Addr(gs.layout.G.LockedM)))
	sp := gs.tasks.word(g0 + process.Addr(gs.layout.G.SchedSP))
	goroutine := slices.Clone(gs.pcs)
	for size, short := 8<<10, true; short && size <= maxCBytes; size *= 4 {
		gs.pcs, short = gs.unwinder.WithCallers(gs.pcs[:0], goroutine, sp, unwind.Stack{Base: sp, Bytes: gs.tasks.read(sp, size)})
	}
	return !gs.cgo.moved(r.slot)
}

// frames returns the C frames of the thread that a goroutine is on. On failure it returns none,
// which leaves the time with runtime.cgocall.
func (c *cgoThreads) frames(s *slot) (pcs []process.Addr, running bool) {
	m := s.g.M
	thread := c.find(m)
	if thread == nil {
		return nil, false
	}
	before, err := c.tasks.inspect(thread.task)
	switch {
	case err != nil || before.Tid != thread.tid:
		delete(c.byM, m)
		return nil, false
	case before.OnCpu != 0:
		return nil, true
	case thread.reusable(before.Switches):
		return thread.pcs, false
	case c.tasks.mOf(&before, c.layout) != m: // threads that C started borrow an m for each call into Go
		delete(c.byM, m)
		return nil, false
	}
	pcs, cut := c.tasks.frames(nil, &before)
	if after, err := c.tasks.inspect(thread.task); err != nil || after.OnCpu != 0 || after.Switches != before.Switches || c.moved(s) {
		return nil, true
	}
	thread.incomplete = cut || !c.tasks.unwinder.IsGo(pcs[len(pcs)-1])
	if cut {
		pcs = append(pcs, unwind.Gap)
	}
	thread.switches, thread.pcs = before.Switches, pcs
	return pcs, false
}

// moved reports whether a goroutine's g has changed since the pass read it.
func (c *cgoThreads) moved(s *slot) bool {
	c.g = slices.Grow(c.g[:0], c.layout.GBytes())[:c.layout.GBytes()]
	return c.tasks.process.Read(s.addr, c.g) != nil || c.layout.DecodeG(c.g) != s.g
}

// find returns the thread of an m, or nil.
func (c *cgoThreads) find(m process.Addr) *cgoThread {
	if began := time.Now(); m != 0 && c.byM[m] == nil && began.After(c.nextTry) {
		c.byM = map[process.Addr]*cgoThread{}
		_ = c.tasks.each(func(s *bpf.SamplerTaskInfo) error {
			if m := c.tasks.mOf(s, c.layout); m != 0 {
				c.byM[m] = &cgoThread{task: s.Task, tid: s.Tid}
			}
			return nil
		})
		const longestPause = 5 * time.Second
		c.nextTry = time.Now().Add(min(listingCostRatio*time.Since(began), longestPause))
	}
	return c.byM[m]
}

// addInC adds the wall time of a goroutine that was running C, whose C frames could not be read.
// Each observation takes the frames of a random CPU sample under the same Go stack, and from the
// same fold if possible, so that the spread between folds reflects the error of both samplers. It
// reports false if there is no such CPU sample.
func (f *flusher) addInC(entry *stackEntry, label callgraph.Label, a *amount) bool {
	samples, total := f.underC[asString(entry.pcs)], a.nanos.Total()
	if samples == nil {
		return false
	}
	for fold, nanos := range a.nanos {
		if nanos == 0 {
			continue
		}
		from := &samples[fold]
		for len(from.items) == 0 {
			from = &samples[rand.N(len(samples))]
		}
		for left := max(int64(float64(a.count)*float64(nanos)/float64(total)+0.5), 1); left > 0; left-- {
			s := callgraph.Sample{Kind: callgraph.Wall, Count: 1, Label: label}
			s.Stack, s.State = f.stackOf(from.draw())
			s.Nanos[fold] = nanos / left
			nanos -= s.Nanos[fold]
			f.out.Add(s)
		}
	}
	return true
}
