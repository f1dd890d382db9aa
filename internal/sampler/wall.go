package sampler

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

const (
	// newStillStacks is how many stacks a pass reads from a still stratum that
	// it has not read before.
	newStillStacks = 4

	censusBatch = 1024

	// A census reads every g, to find the few that woke up in large strata. It
	// is repeated once early, and then at most one part in censusShare of the time.
	secondCensus = 200 * time.Millisecond
	censusShare  = 1000

	// On a host where every processor is busy, moving does not help, so it is
	// tried again only after this many passes.
	crowdedPasses = 25
)

// wallSampler reads goroutines and their stacks from the target's memory. It
// never stops the target and takes none of its locks.
type wallSampler struct {
	image    *process.Image
	layout   *goruntime.Layout
	unwinder *unwind.Unwinder
	ledger   *ledger
	position func(m process.Addr) bpf.SamplerPosition
	random   *rand.Rand
	started  time.Time
	labelled bool

	code       *code
	cgo        *cgoThreads // nil for a program without C
	family     *family
	follower   follower
	roster     roster
	draws      [2]draw
	nextCensus time.Duration
	counted    int           // slots that the census in progress has read
	censusCost time.Duration // and its time so far
	displacing int           // passes in a row in which a thread was displaced

	// Of the pass in progress.
	now       time.Duration
	interval  float64
	fold      int
	pending   []pending
	displaced bool // a running goroutine's thread had no processor

	// Buffers.
	picks  []pick
	unread []unread
	batch  process.Batch
	pcs    []process.Addr
}

// unread is a goroutine whose stack is yet to be read.
type unread struct {
	pick
	at     time.Duration       // when its g was read
	thread bpf.SamplerPosition // if the goroutine is running
}

func (u *unread) start() unwind.Start {
	if u.g.Status == goruntime.Running {
		return unwind.Start{PC: process.Addr(u.thread.Pc), SP: process.Addr(u.thread.Sp), LR: process.Addr(u.thread.Lr)}
	}
	return unwind.Start{PC: u.g.PC, SP: u.g.SP, LR: u.g.LR, Resumed: true}
}

// pass takes one sample, which stands for the interval since the last.
func (w *wallSampler) pass(now, interval time.Duration) error {
	w.now, w.interval, w.fold = now, float64(interval), w.random.IntN(callgraph.NumFolds)
	if err := w.enrol(); err != nil {
		return err
	}

	// Both are drawn first, since reading moves goroutines between strata.
	w.roster.awaitQuota = w.follower.quota()
	w.picks = w.roster.draw(w.picks[:0], true, w.draws[0].quota, w.random)
	active := len(w.picks)
	w.picks = w.roster.draw(w.picks, false, w.draws[1].quota, w.random)
	for i, picks := range [][]pick{w.picks[:active], w.picks[active:]} {
		began := time.Now()
		if err := w.observeAll(picks, w.draws[i].batch); err != nil {
			return err
		}
		w.draws[i].adjust(len(picks), time.Since(began))
	}

	if err := w.settle(); err != nil {
		return err
	}

	// It may well be this thread that displaced it.
	if w.displacing++; !w.displaced {
		w.displacing = 0
	} else if w.displacing%crowdedPasses == 2 {
		leaveProcessor()
	}
	w.displaced = false

	if now >= w.nextCensus && len(w.picks) < len(w.roster.slots) {
		return w.continueCensus()
	}
	return nil
}

// continueCensus does one pass's part of a census. All at once, it would leave a
// gap in the samples.
func (w *wallSampler) continueCensus() error {
	began, rest := time.Now(), w.roster.slots[w.counted:]
	part := rest[:min(len(rest), censusBatch)]
	err := w.census(part)
	w.counted, w.censusCost = w.counted+len(part), w.censusCost+time.Since(began)
	if len(part) == len(rest) {
		w.nextCensus = w.now + max(censusShare*w.censusCost, time.Second)
		w.counted, w.censusCost = 0, 0
	}
	return err
}

// enrol adds the goroutines that the runtime has made since the last call.
func (w *wallSampler) enrol() error {
	addrs, err := w.layout.NewGs(w.image, len(w.roster.slots))
	if err != nil {
		return err
	}
	return w.census(w.roster.grow(addrs))
}

// census brings slots up to date without counting them or reading stacks.
func (w *wallSampler) census(slots []*slot) error {
	for chunk := range slices.Chunk(slots, censusBatch) {
		w.batch.Reset()
		for _, s := range chunk {
			w.batch.Add(s.addr, w.layout.GBytes())
		}
		if err := w.batch.Read(w.image.Process); err != nil {
			return err
		}
		for i, s := range chunk {
			w.update(s, w.decode(i))
		}
	}
	return nil
}

// update records a read of s, and reports whether its goroutine had moved.
func (w *wallSampler) update(s *slot, g goruntime.G) (moved bool) {
	if g != s.g {
		w.family.noteReturn(s.g.ID, g, w.now)
	}
	if g.ID != s.g.ID || g.GoPC != s.g.GoPC || g.ParentID != s.g.ParentID {
		w.family.replace(s, g, w.now)
	}
	return w.roster.update(s, g, w.now)
}

func (w *wallSampler) decode(part int) goruntime.G {
	if b := w.batch.Bytes(part); b != nil {
		return w.layout.DecodeG(b)
	}
	return goruntime.G{}
}

func (w *wallSampler) observeAll(picks []pick, batchSize int) error {
	for chunk := range slices.Chunk(picks, batchSize) {
		w.batch.Reset()
		for _, p := range chunk {
			w.batch.Add(p.addr, w.layout.GBytes())
		}
		if err := w.batch.Read(w.image.Process); err != nil {
			return err
		}
		w.unread = w.unread[:0]
		at := time.Since(w.started)
		for i, p := range chunk {
			w.observe(unread{pick: p, at: at}, w.decode(i))
		}
		if err := w.readStacks(); err != nil {
			return err
		}
	}
	return nil
}

// observe counts one goroutine, or queues it in w.unread if that needs its stack.
func (w *wallSampler) observe(p unread, g goruntime.G) {
	moved := w.update(p.slot, g)
	switch {
	case g.Status == goruntime.Dead:
	case g.Status == goruntime.Running:
		// On a busy host, threads queue for a processor late in a burst of work
		// more than early in it, which CPU samples cannot show.
		if thread := w.position(g.M); thread.Pc != 0 && g.StackHi-process.Addr(thread.Sp) <= unwind.MaxStackBytes {
			p.thread = thread
			w.unread = append(w.unread, p)
			w.displaced = true
		} else {
			w.count(p, nil)
		}
	case p.tally != nil && g.Status != goruntime.InSyscall:
		// Since Go 1.26 a system call does not advance Seq, so only a goroutine
		// outside one is known to have the stack that it had.
		w.count(p, p.tally)
	case moved || p.stratum.key.active || p.peers <= newStillStacks:
		w.unread = append(w.unread, p)
	case w.random.IntN(p.peers) < newStillStacks:
		p.weight *= float64(p.peers) / newStillStacks
		w.unread = append(w.unread, p)
	}
}

// readStacks counts the goroutines in w.unread. It reads each g again after
// its stack, which is whole only if the goroutine has not moved.
func (w *wallSampler) readStacks() error {
	w.batch.Reset()
	for _, p := range w.unread {
		sp := p.start().SP
		w.batch.Add(sp, int(min(p.g.StackHi-sp, unwind.MaxStackBytes)))
	}
	for _, p := range w.unread {
		w.batch.Add(p.addr, w.layout.GBytes())
	}
	if err := w.batch.Read(w.image.Process); err != nil {
		return err
	}
	for i, p := range w.unread {
		moved := w.decode(len(w.unread)+i) != p.g || p.g.Status == goruntime.Running && w.position(p.g.M) != p.thread
		stack := unwind.Stack{Base: p.start().SP, Bytes: w.batch.Bytes(i)}
		var end unwind.End
		w.pcs, end = w.unwinder.Goroutine(w.pcs[:0], p.start(), stack)
		cut := end == unwind.TooDeep && (len(w.pcs) == unwind.MaxFrames || len(stack.Bytes) == unwind.MaxStackBytes)
		if moved || end != unwind.Complete && !cut {
			w.count(p, nil)
			continue
		}
		s := situation{kind: callgraph.Wall, status: p.g.Status, waitReason: p.g.WaitReason, cut: cut}
		s.inC = w.enterC(p)
		if p.tally == nil || p.tally.inC != s.inC || !slices.Equal(p.tally.pcs, w.pcs) {
			if p.tally != nil {
				p.since = w.now
			}
			p.tally = w.ledger.find(w.pcs, s)
		}
		w.count(p, p.tally)
	}
	return nil
}
