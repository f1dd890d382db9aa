package sampler

import (
	"slices"
	"unsafe"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// situation is what is known of a stack besides its frames.
type situation struct {
	kind       callgraph.Kind
	status     goruntime.Status
	waitReason uint8
	cut        bool         // outer frames are missing
	startPC    process.Addr // of the goroutine, for a CPU sample that was traced to one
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

// tally is the time seen in one stack and situation since the last flush.
type tally struct {
	pcs []process.Addr // innermost first
	situation
	amount
}

// cohort is the goroutines started at one function, either inside or outside
// system calls.
type cohort struct {
	startPC process.Addr
	status  goruntime.Status // Running or InSyscall
}

// ledger collects what both samplers see between flushes. It works on raw
// addresses, so that names are looked up once a flush and not once a sample.
type ledger struct {
	byStack map[tallyKey]*tally
	touched []*tally
	// unplaced is the wall time of goroutines that were seen on a processor, where
	// their stacks cannot be read. CPU samples say how to divide it.
	unplaced map[cohort]*amount
}

type tallyKey struct {
	pcs string
	situation
}

func newLedger() *ledger {
	return &ledger{byStack: map[tallyKey]*tally{}, unplaced: map[cohort]*amount{}}
}

// find returns the tally of a stack. A caller may keep it across flushes.
func (l *ledger) find(pcs []process.Addr, s situation) *tally {
	asString := func(pcs []process.Addr) string {
		return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(pcs))), 8*len(pcs))
	}
	t := l.byStack[tallyKey{asString(pcs), s}]
	if t == nil {
		t = &tally{pcs: slices.Clone(pcs), situation: s}
		l.byStack[tallyKey{asString(t.pcs), s}] = t
	}
	return t
}

func (l *ledger) add(t *tally, fold int, nanos float64) {
	if t.count == 0 {
		l.touched = append(l.touched, t)
	}
	t.add(fold, nanos)
}

func (l *ledger) addUnplaced(c cohort, fold int, nanos float64) {
	if l.unplaced[c] == nil {
		l.unplaced[c] = &amount{}
	}
	l.unplaced[c].add(fold, nanos)
}

// flush empties the ledger into a profile.
//
// Each cohort's unplaced wall time is divided among its CPU samples. Taking
// the total from the wall sampler keeps all shares on one clock, and pooling by
// cohort serves goroutines that live too briefly to be sampled themselves.
func (l *ledger) flush(out *namer) {
	sampled := map[cohort]*amount{}
	for _, t := range l.touched {
		if c := (cohort{t.startPC, t.status}); t.kind == callgraph.CPU && l.unplaced[c] != nil {
			if sampled[c] == nil {
				sampled[c] = &amount{}
			}
			sampled[c].nanos.Add(&t.nanos)
		}
	}
	for _, t := range l.touched {
		stack, state := out.name(t.pcs, t.situation)
		if t.kind == callgraph.Wall {
			out.Add(callgraph.Sample{Kind: callgraph.Wall, Stack: stack, State: state, Count: t.count, Nanos: t.nanos})
		} else {
			out.Add(callgraph.Sample{Kind: callgraph.CPU, Stack: stack, State: callgraph.Running, Count: t.count, Nanos: t.nanos})
			if c := (cohort{t.startPC, t.status}); sampled[c] != nil {
				share := divide(&l.unplaced[c].nanos, &t.nanos, &sampled[c].nanos)
				out.Add(callgraph.Sample{Kind: callgraph.Wall, Stack: stack, State: state, Count: t.count, Nanos: share})
			}
		}
		t.amount = amount{}
	}
	for c, a := range l.unplaced {
		if sampled[c] == nil {
			state := callgraph.Running
			if c.status == goruntime.InSyscall {
				state = callgraph.Syscall
			}
			out.Add(callgraph.Sample{Kind: callgraph.Wall, Stack: out.unsampled(c.startPC), State: state, Count: a.count, Nanos: a.nanos})
		}
	}
	l.touched = nil
	clear(l.byStack)
	clear(l.unplaced)
}

// divide returns wall * part / whole. It works fold by fold, so that the
// uncertainty of both samplers shows in the spread between folds.
func divide(wall, part, whole *callgraph.Folds) (share callgraph.Folds) {
	overall := float64(part.Total()) / float64(whole.Total())
	for i := range share {
		ratio := overall
		if whole[i] > 0 {
			ratio = float64(part[i]) / float64(whole[i])
		}
		share[i] = int64(float64(wall[i]) * ratio)
	}
	return share
}
