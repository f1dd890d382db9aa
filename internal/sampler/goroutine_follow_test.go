package sampler

import (
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// under returns the wall time of the stacks that hold all the functions.
func under(p *callgraph.Profile, functions ...string) (nanos float64) {
	for _, s := range p.Samples {
		stack := names(p, s.Stack)
		if s.Kind == callgraph.Wall && !slices.ContainsFunc(functions, func(f string) bool { return !slices.Contains(stack, f) }) {
			nanos += float64(s.Nanos.Total())
		}
	}
	return nanos
}

// checkAwaited compares each child's part of its parent's waits with the
// program's own clocks.
func checkAwaited(t *testing.T, target *fixture.Program, span time.Duration, tolerance float64) *callgraph.Profile {
	s := start(t, target.PID, 199, 199)
	// A goroutine is known not to be awaited once a wait has ended without it.
	time.Sleep(500 * time.Millisecond)
	must(s.Flush())
	var before, after fixture.Clocks
	target.Ask(t, "clocks", &before)
	time.Sleep(span)
	target.Ask(t, "clocks", &after)
	p := must(s.Flush())
	followed := p.Followed()
	if err := followed.Check(); err != nil || len(after) == 0 {
		t.Fatal(err, after)
	}

	for parent, children := range after.SharesSince(before) {
		if with, without := under(followed, parent), under(p, parent); with != without {
			t.Errorf("%s has %.0f ns, and %.0f when its waits are followed", parent, without, with)
		}
		waits := p.Filter(func(s *callgraph.Sample) bool {
			return s.State == callgraph.Group || s.State == "chan receive" || s.State == "select"
		}).Followed()
		for child, truth := range children {
			got := 100 * under(waits, parent, callgraph.GoFrame, child) / under(waits, parent)
			t.Logf("%s > %s: truth %.1f, sampled %.1f", parent, child, truth, got)
			if !(math.Abs(got-truth) <= tolerance) {
				t.Errorf("%s has %.1f%% of the waits of %s, want %.1f%%", child, got, parent, truth)
			}
		}
		got := 100 * under(waits, parent, "main.bystander") / under(waits, parent)
		if t.Logf("%s > main.bystander: sampled %.1f", parent, got); got > 2 {
			t.Errorf("a goroutine that %s never waits for has %.1f%% of its waits", parent, got)
		}
	}
	return followed
}

func TestWaitsAreDividedAmongTheChildrenAlive(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		t.Parallel()
		exe := fixture.Build(t, "fanout", mode)
		var group sync.WaitGroup
		defer group.Wait()
		runAtOnce(t, &group, "sleeping", func(t *testing.T) {
			checkAwaited(t, fixture.Start(t, exe), 5*time.Second, 8)
		})
		runAtOnce(t, &group, "computing", func(t *testing.T) {
			p := checkAwaited(t, fixture.Start(t, exe, "-compute", "-workers=1"), 5*time.Second, 12)
			running := p.Filter(func(s *callgraph.Sample) bool { return s.State == callgraph.Running || s.State == callgraph.Runnable })
			if got, all := under(running, "main.byComputing", "main.spin"), under(p, "main.byComputing", "main.crunch"); got < 0.9*all {
				t.Errorf("a child that only computes is seen to do so for %.0f of %.0f ns", got, all)
			}
		})
	})
}
