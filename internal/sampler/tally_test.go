package sampler

import (
	"math/rand/v2"
	"os"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/symbols"
)

// flusher returns a function that empties a ledger, whose addresses it takes
// to be the test's own.
func flusher(t *testing.T) func(*ledger) *callgraph.Profile {
	p := must(process.Open(os.Getpid()))
	t.Cleanup(p.Close)
	image := must(p.Image())
	t.Cleanup(func() { image.Close() })
	return func(l *ledger) *callgraph.Profile {
		out := newNamer(symbols.New(image), nil)
		l.flush(out)
		return out.Profile()
	}
}

func TestLedgerConservesTimeInEveryFold(t *testing.T) {
	flush, l, random := flusher(t), newLedger(), rand.New(rand.NewPCG(1, 2))
	kept := l.find([]process.Addr{9}, situation{status: goruntime.Runnable})
	for _, events := range []int{1, 10, 100, 0, 5000, 30} {
		var want, got [2]callgraph.Folds
		for range events {
			fold, nanos := random.IntN(callgraph.NumFolds), 1e6+random.Int64N(1e9)
			pcs := []process.Addr{process.Addr(random.IntN(4)), 1}[:random.IntN(3)]
			c := cohort{process.Addr(random.IntN(4)), []goruntime.Status{goruntime.Running, goruntime.InSyscall}[random.IntN(2)]}
			kind := callgraph.Wall
			switch random.IntN(4) {
			case 0:
				l.add(kept, fold, float64(nanos))
			case 1:
				l.add(l.find(pcs, situation{status: c.status}), fold, float64(nanos))
			case 2:
				l.addUnplaced(c, fold, float64(nanos))
			default:
				kind = callgraph.CPU
				l.add(l.find(pcs, situation{kind: kind, status: c.status, startPC: c.startPC + 1}), fold, float64(nanos))
			}
			want[kind][fold] += nanos
		}
		for _, s := range flush(l).Samples {
			got[s.Kind].Add(&s.Nanos)
		}
		for fold, ns := range want[callgraph.Wall] {
			// Each division rounds down, by less than a nanosecond.
			if lost := ns - got[callgraph.Wall][fold]; lost < 0 || lost > int64(events) || got[callgraph.CPU] != want[callgraph.CPU] {
				t.Fatalf("after %d events, time is %v, want %v", events, got, want)
			}
		}
	}
}

func TestRunningTimeIsDividedByItsOwnCohortsCPUSamples(t *testing.T) {
	l := newLedger()
	onCPU := func(depth int, startPC process.Addr, nanos float64) {
		l.add(l.find(make([]process.Addr, depth), situation{kind: callgraph.CPU, status: goruntime.Running, startPC: startPC}), 0, nanos)
	}
	onCPU(3, 100, 30)
	onCPU(4, 100, 10)
	onCPU(5, 200, 500)
	l.addUnplaced(cohort{100, goruntime.Running}, 1, 1000)
	l.addUnplaced(cohort{300, goruntime.Running}, 1, 70)
	p := flusher(t)(l)
	var byDepth [6]int64
	for _, s := range p.Samples {
		if s.Kind == callgraph.Wall {
			byDepth[len(p.Stacks[s.Stack])] += s.Nanos.Total()
		}
	}
	if byDepth != [6]int64{2: 70, 3: 750, 4: 250} || p.Frames[len(p.Frames)-1].Function != callgraph.UnsampledFrame {
		t.Errorf("wall time by depth is %v, in frames %v", byDepth, p.Frames)
	}
}
