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

// testFlusher returns a function that empties an aggregator, whose addresses it takes
// to be the test's own.
func testFlusher(t *testing.T) func(*aggregator) *callgraph.Profile {
	p := must(process.Open(os.Getpid()))
	t.Cleanup(p.Close)
	image := must(p.Image())
	t.Cleanup(func() { image.Close() })
	return func(agg *aggregator) *callgraph.Profile {
		out := newProfileBuilder(symbols.New(image), nil)
		agg.flush(out)
		return out.Profile()
	}
}

func TestAggregatorConservesTimeInEveryFold(t *testing.T) {
	flush, agg, random := testFlusher(t), newAggregator(), rand.New(rand.NewPCG(1, 2))
	kept := agg.find([]process.Addr{9}, stackAttrs{status: goruntime.Runnable})
	for _, events := range []int{1, 10, 100, 0, 5000, 30} {
		var want, got [2]callgraph.Folds
		for range events {
			fold, nanos := random.IntN(callgraph.NumFolds), 1e6+random.Int64N(1e9)
			pcs := []process.Addr{process.Addr(random.IntN(4)), 1}[:random.IntN(3)]
			group := startGroup{process.Addr(random.IntN(4)), []goruntime.Status{goruntime.Running, goruntime.InSyscall}[random.IntN(2)]}
			kind := callgraph.Wall
			switch random.IntN(4) {
			case 0:
				agg.add(kept, fold, float64(nanos))
			case 1:
				agg.add(agg.find(pcs, stackAttrs{status: group.status}), fold, float64(nanos))
			case 2:
				agg.addRunning(group, fold, float64(nanos))
			default:
				kind = callgraph.CPU
				agg.add(agg.find(pcs, stackAttrs{kind: kind, status: group.status, startPC: group.startPC + 1}), fold, float64(nanos))
			}
			want[kind][fold] += nanos
		}
		for _, s := range flush(agg).Samples {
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

func TestRunningTimeIsDividedByItsOwnGroupsCPUSamples(t *testing.T) {
	agg := newAggregator()
	onCPU := func(depth int, startPC process.Addr, nanos float64) {
		agg.add(agg.find(make([]process.Addr, depth), stackAttrs{kind: callgraph.CPU, status: goruntime.Running, startPC: startPC}), 0, nanos)
	}
	onCPU(3, 100, 30)
	onCPU(4, 100, 10)
	onCPU(5, 200, 500)
	agg.addRunning(startGroup{100, goruntime.Running}, 1, 1000)
	agg.addRunning(startGroup{300, goruntime.Running}, 1, 70)
	p := testFlusher(t)(agg)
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
