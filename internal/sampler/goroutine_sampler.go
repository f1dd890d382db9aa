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
	scanBatch = 1024

	// A scan reads every g, scanBatch in each pass, to find the few that woke up in large strata.
	// The second scan comes early. Later ones take at most one part in scanCostRatio of the time.
	secondScanAt  = 200 * time.Millisecond
	scanCostRatio = 1000

	// On a host where every processor is busy, migrateThread does not help, so it is tried again
	// only after this many passes.
	migrateEvery = 25
)

// goroutineSampler reads goroutines and their stacks from the target's memory. It
// never stops the target and takes none of its locks.
type goroutineSampler struct {
	image      *process.Image
	layout     *goruntime.Layout
	unwinder   *unwind.Unwinder
	aggregator *aggregator
	tasks      *taskReader
	position   func(m process.Addr) bpf.SamplerPosition
	random     *rand.Rand
	started    time.Time
	labelled   bool

	code            *codeIndex
	cgo             *cgoThreads // nil for a program without C
	tree            *goroutineTree
	follower        follower
	table           goroutineTable
	quotas          [2]readQuota
	nextScan        time.Duration
	scanned         int           // slots that the scan in progress has read
	scanCost        time.Duration // and its time so far
	displacedPasses int           // passes in a row in which a thread was displaced

	// Of the pass in progress.
	now       time.Duration
	interval  float64
	fold      int
	stopped   bool // the whole process is stopped
	pending   []pendingObservation
	stackCost float64 // of the stacks read, as a number of ordinary goroutines
	displaced bool    // a running goroutine's thread had no processor

	// Buffers.
	picks   []pick
	toRead  []stackRead
	reading []stackRead
	batch   process.Batch
	pcs     []process.Addr
}

// pass takes one sample, which stands for the interval since the last.
func (gs *goroutineSampler) pass(now, interval time.Duration, stopped bool) error {
	gs.stopped = stopped
	gs.now, gs.interval, gs.fold = now, float64(interval), gs.random.IntN(callgraph.NumFolds)
	if err := gs.addNewGoroutines(); err != nil {
		return err
	}

	// Both are drawn first, since reading moves goroutines between strata.
	gs.table.awaitQuota = gs.follower.quota()
	gs.picks = gs.table.draw(gs.picks[:0], true, gs.quotas[0].quota, gs.random)
	active := len(gs.picks)
	gs.picks = gs.table.draw(gs.picks, false, gs.quotas[1].quota, gs.random)
	for i, picks := range [][]pick{gs.picks[:active], gs.picks[active:]} {
		began := time.Now()
		gs.stackCost = 0
		if err := gs.observeAll(picks, gs.quotas[i].batch); err != nil {
			return err
		}
		gs.quotas[i].adjust(len(picks)+int(gs.stackCost), time.Since(began))
	}

	if err := gs.finishPending(); err != nil {
		return err
	}

	// The sampler's own thread may be what keeps the target's off its processor.
	gs.displacedPasses++
	if !gs.displaced {
		gs.displacedPasses = 0
	} else if gs.displacedPasses%migrateEvery == 2 {
		migrateThread()
	}
	gs.displaced = false

	if now >= gs.nextScan && len(gs.picks) < len(gs.table.slots) {
		return gs.continueScan()
	}
	return nil
}

// continueScan does one pass's part of a scan. A whole scan would leave a gap in the samples.
func (gs *goroutineSampler) continueScan() error {
	began, rest := time.Now(), gs.table.slots[gs.scanned:]
	part := rest[:min(len(rest), scanBatch)]
	err := gs.refresh(part)
	gs.scanned, gs.scanCost = gs.scanned+len(part), gs.scanCost+time.Since(began)
	if len(part) == len(rest) {
		gs.nextScan = gs.now + max(scanCostRatio*gs.scanCost, time.Second)
		gs.scanned, gs.scanCost = 0, 0
	}
	return err
}

// addNewGoroutines adds the goroutines that the runtime has made since the last call.
func (gs *goroutineSampler) addNewGoroutines() error {
	addrs, err := gs.layout.NewGs(gs.image, len(gs.table.slots))
	if err != nil {
		return err
	}
	return gs.refresh(gs.table.grow(addrs))
}

// refresh brings slots up to date without counting them or reading stacks.
func (gs *goroutineSampler) refresh(slots []*slot) error {
	for chunk := range slices.Chunk(slots, scanBatch) {
		if err := gs.readGs(len(chunk), func(i int) *slot { return chunk[i] }); err != nil {
			return err
		}
		for i, s := range chunk {
			gs.update(s, gs.decode(i))
		}
	}
	return nil
}

// update records a read of s, and reports whether its goroutine had moved.
func (gs *goroutineSampler) update(s *slot, g goruntime.G) (moved bool) {
	if g != s.g {
		gs.tree.noteReturn(s.g.ID, g, gs.now)
	}
	if g.ID != s.g.ID || g.GoPC != s.g.GoPC || g.ParentID != s.g.ParentID {
		gs.tree.replace(s, g, gs.now)
	}
	return gs.table.update(s, g, gs.now)
}

// readGs reads the g of each of n slots into the batch, for decode.
func (gs *goroutineSampler) readGs(n int, slotAt func(int) *slot) error {
	gs.batch.Reset()
	for i := range n {
		gs.batch.Add(slotAt(i).addr, gs.layout.GBytes())
	}
	return gs.batch.Read(gs.image.Process)
}

func (gs *goroutineSampler) decode(part int) goruntime.G {
	if b := gs.batch.Bytes(part); b != nil {
		return gs.layout.DecodeG(b)
	}
	return goruntime.G{}
}

// observeAll reads and counts the picked goroutines, batchSize at a time.
func (gs *goroutineSampler) observeAll(picks []pick, batchSize int) error {
	for chunk := range slices.Chunk(picks, batchSize) {
		if err := gs.readGs(len(chunk), func(i int) *slot { return chunk[i].slot }); err != nil {
			return err
		}
		gs.toRead = gs.toRead[:0]
		at := time.Since(gs.started)
		for i, p := range chunk {
			gs.observe(stackRead{pick: p, at: at}, gs.decode(i))
		}
		for try := 1; len(gs.toRead) > 0; try++ {
			if err := gs.readStacks(try == readTries); err != nil {
				return err
			}
		}
	}
	return nil
}
