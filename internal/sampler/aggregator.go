package sampler

import (
	"slices"
	"unsafe"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// stackAttrs is what is known of a stack besides its frames.
type stackAttrs struct {
	kind       callgraph.Kind
	status     goruntime.Status
	waitReason uint8
	cut        bool         // outer frames are missing
	startPC    process.Addr // of the goroutine, for a CPU sample that was traced to one
	kernel     kernelStack  // under a CPU sample
	// inC marks a goroutine that was running C code, whose frames CPU samples give.
	inC bool
	// reason is why a thread waits, as far as the kernel knows.
	reason callgraph.State
	// excluded marks time that is left out of the profile: probe's own work in the target, and the
	// waits of a thread whose goroutine is counted instead.
	excluded bool
}

// amount is a number of observations and the time that they stand for.
type amount struct {
	count int64
	nanos callgraph.Folds
}

func (a *amount) add(fold int, nanos float64) {
	a.count++
	a.nanos[fold] += int64(nanos)
}

// stackEntry is the time seen with one stack and one set of attributes since the last flush.
type stackEntry struct {
	pcs []process.Addr // innermost first
	stackAttrs
	amount
	info *stackInfo // set by codeIndex.infoOf
}

// startGroup is the goroutines started at one function, either inside or outside
// system calls.
type startGroup struct {
	startPC process.Addr
	status  goruntime.Status // Running or InSyscall
}

// startedByC stands in for the start function of a goroutine that runs a callback on a thread made
// by C. The runtime gives it none, and 0 already means a sample outside any goroutine.
const startedByC process.Addr = 1

// flushBytes is the size of the aggregator at which the sampler asks to be flushed.
const flushBytes = 6 << 20

// aggregator collects what all the samplers see between flushes. It works on raw addresses, so that
// names are looked up once a flush and not once a sample.
type aggregator struct {
	byStack map[stackKey]*stackEntry
	touched []*stackEntry // those that have time
	bytes   int           // roughly the size of the entries made since the last flush
	// runningTime is the wall time of goroutines that were seen on a processor, where
	// their stacks cannot be read. CPU samples say how to divide it.
	runningTime map[startGroup]*amount
	// underC has the CPU samples of C code, by the Go stack that called it and by fold.
	underC map[string]*[callgraph.NumFolds]weightedChoice[*stackEntry]
	// observations are in none of the sums above, because more will be known of them at the flush.
	observations []observation
	maxMerged    int64                // the most samples that one observation may stand for
	labels       []callgraph.Label    // of each observation, during a flush
	atTraps      map[*stackEntry]bool // during a flush, those that are left out as probe's own work
}

type stackKey struct {
	pcs string
	stackAttrs
}

func newAggregator() *aggregator {
	return &aggregator{
		byStack: map[stackKey]*stackEntry{}, runningTime: map[startGroup]*amount{},
		underC: map[string]*[callgraph.NumFolds]weightedChoice[*stackEntry]{},
	}
}

// asString returns a key that shares its memory with pcs.
func asString(pcs []process.Addr) string {
	return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(pcs))), 8*len(pcs))
}

// find returns the entry of a stack, adding it if it is new. A caller may keep it across flushes.
func (agg *aggregator) find(pcs []process.Addr, attrs stackAttrs) *stackEntry {
	entry := agg.byStack[stackKey{asString(pcs), attrs}]
	if entry == nil {
		entry = &stackEntry{pcs: slices.Clone(pcs), stackAttrs: attrs}
		agg.byStack[stackKey{asString(entry.pcs), attrs}] = entry
		agg.bytes += 8*len(pcs) + int(unsafe.Sizeof(*entry)+unsafe.Sizeof(stackKey{}))
	}
	return entry
}

func (agg *aggregator) add(entry *stackEntry, fold int, nanos float64) {
	if entry.count == 0 {
		agg.touched = append(agg.touched, entry)
	}
	entry.add(fold, nanos)
}

func (agg *aggregator) addRunning(group startGroup, fold int, nanos float64) {
	getOrAdd(agg.runningTime, group).add(fold, nanos)
}
