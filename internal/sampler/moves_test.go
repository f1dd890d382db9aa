package sampler

import (
	"math"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// checkJob samples a target for a few seconds, and compares the shares of its job's
// callees with its own clocks. The faults that it is for are off by 15 points or more.
func checkJob(t *testing.T, target *fixture.Program, s *Sampler, wallHz int) *callgraph.Profile {
	t.Helper()
	var before, after fixture.Clocks
	warmUp(t, s)
	target.Ask(t, "", &before)
	// With this many passes, the tolerance is over three standard errors of any share.
	const passes = 550
	p := gather(t, s, func(p *callgraph.Profile) bool {
		return p.Measured > max(4*time.Second, passes*time.Second/time.Duration(wallHz))
	})
	target.Ask(t, "", &after)
	for caller, callees := range after.SharesSince(before) {
		b := p.Breakdown(func(f string) bool { return f == caller })
		for callee, truth := range callees {
			var got, margin float64
			if b.Callees[callee] != nil {
				got, margin, _ = b.Callees[callee].Wall.Share(&b.Total.Wall)
			}
			if t.Logf("%s: truth %.1f, sampled %.1f ±%.1f", callee, truth, got, margin); math.Abs(got-truth) > 7 {
				t.Errorf("%s takes %.1f%% of %s, and was sampled at %.1f%%", callee, truth, caller, got)
			}
		}
		if n := threadsIn(p, caller); n < 0.8 || n > 1.2 {
			t.Errorf("the one job was counted as %.2f", n)
		}
	}
	if t.Failed() {
		logStacks(t, p, callgraph.Wall)
	}
	return p
}

func TestAStackIsNotReusedOnceItsGoroutineHasMoved(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	exe := fixture.Build(t, "switches", fixture.Stripped)
	var group sync.WaitGroup
	defer group.Wait()
	for _, kind := range []string{"coroutine", "wrap", "syscall"} {
		runAtOnce(t, &group, kind, func(t *testing.T) {
			if kind == "coroutine" && fixture.Stripped.Before("1.23") {
				t.Skip("coroutines are from Go 1.23")
			}
			target := fixture.Start(t, exe, kind)
			s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
			// A count that wraps around is found out by chance, in about a second.
			gather(t, s, func(p *callgraph.Profile) bool {
				return count(p, callgraph.Wall, "main.short") > 1 && count(p, callgraph.Wall, "main.long") > 1
			})
			p := checkJob(t, target, s, DefaultWallHz)
			for function, want := range map[string]int{"main.job": 0, "main.repeats": 0, "main.hangs": 1} {
				if w := waitsIn(p, function); w.Goroutines != want {
					t.Errorf("%s has the long waits %+v, want %d", function, w, want)
				}
			}
		})
	}
}
