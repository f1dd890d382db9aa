package sampler

import (
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// worstError samples testdata/shares at the default rates for ten seconds, and
// compares each share with the program's own clocks.
func worstError(t testing.TB, target *fixture.Program) (worst float64, p *callgraph.Profile) {
	s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
	var before, after fixture.Clocks
	target.Ask(t, "", &before)
	time.Sleep(10 * time.Second)
	target.Ask(t, "", &after)
	p = must(s.Flush())
	s.Close()

	for caller, callees := range after.SharesSince(before) {
		b := p.Breakdown(func(f string) bool { return f == caller })
		for callee, truth := range callees {
			if b.Callees[callee] == nil {
				t.Fatalf("%s was never seen to call %s, which takes %.1f%%", caller, callee, truth)
			}
			got, margin, _ := b.Callees[callee].Wall.Share(&b.Total.Wall)
			cpu, reason, _ := b.Callees[callee].Split()
			t.Logf("%s > %s: truth %.1f, sampled %.1f ±%.1f, %.0f%% CPU, %s", caller, callee, truth, got, margin, cpu, reason)
			worst = max(worst, math.Abs(got-truth))
		}
	}
	return worst, p
}

func checkShares(t *testing.T, target *fixture.Program) *callgraph.Profile {
	worst, p := worstError(t, target)
	if worst > 3 {
		t.Errorf("a share is %.1f points from the truth", worst)
	}
	return p
}

func checkReasons(t *testing.T, p *callgraph.Profile, charged time.Duration) {
	handle := p.Breakdown(func(f string) bool { return f == "main.handle" })
	for callee, want := range map[string]callgraph.State{
		"main.(*remote).Fetch": callgraph.Network,
		"main.contend":         callgraph.Mutex,
		"main.nap":             callgraph.Sleep,
		"main.block":           callgraph.Syscall,
	} {
		cpu, reason, _ := handle.Callees[callee].Split()
		// On a crowded machine, the queue for a CPU can outlast a short wait.
		if cpu > 15 || reason != want && reason != callgraph.Runnable {
			t.Errorf("%s: %.0f%% CPU and %q, want %q", callee, cpu, reason, want)
		}
		waited := p.Focus(func(f string) bool { return f == callee }).Filter(func(s *callgraph.Sample) bool { return s.State == want })
		if len(waited.Samples) == 0 {
			t.Errorf("%s was never seen in state %q", callee, want)
		}
	}
	var computed float64
	for _, callee := range []string{"main.leaf", "main.inlined"} {
		cpu, reason, _ := handle.Callees[callee].Split()
		if reason != "" && reason != callgraph.Runnable {
			t.Errorf("%s only computes, but waits for %q", callee, reason)
		}
		computed += cpu / 100 * handle.Callees[callee].Wall.Duration().Seconds()
	}
	// The rest of what the kernel charged to the process is its scheduling.
	if ratio := computed / charged.Seconds(); ratio < 0.6 || ratio > 1.15 {
		t.Errorf("the two functions that compute were on a CPU for %.1f s, of the process's %v", computed, charged)
	}
	if !handle.Callees["main.inlined"].Frame.Inlined {
		t.Error("main.inlined is not inlined, so the fixture does not test that")
	}
}

func TestSharesMatchTheTargetsClocks(t *testing.T) {
	eachMode(t, fixture.Modes, func(t *testing.T, mode fixture.Mode) {
		exe := fixture.Build(t, "shares", mode)
		t.Parallel()
		target := fixture.Start(t, exe)
		p := checkShares(t, target)
		checkReasons(t, p, fixture.CPUTime(t, target.PID))
	})
}

func TestSharesHoldWithEveryCoreBusy(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	burner := fixture.Build(t, "stacks", fixture.Default)
	for range runtime.NumCPU() {
		fixture.Start(t, burner, "leaf")
	}
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		exe := fixture.Build(t, "shares", mode)
		t.Parallel()
		checkShares(t, fixture.Start(t, exe))
	})
}

func TestSharesHoldWithManyOrBriefGoroutines(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	exe := fixture.Build(t, "shares", fixture.Stripped)
	for _, arg := range []string{"-idle=100000", "-brief"} {
		t.Run(arg, func(t *testing.T) {
			t.Parallel()
			p := checkShares(t, fixture.Start(t, exe, arg))
			if arg == "-brief" {
				return
			}
			// Reading the idle ones in part must not change their total.
			idle := p.Breakdown(func(f string) bool { return f == "main.main.func1" }).Total.Wall
			if n := idle.Duration().Seconds() / p.Measured.Seconds(); math.Abs(n/100_000-1) > 0.15 {
				t.Errorf("100,000 idle goroutines were counted as %.0f", n)
			}
		})
	}
}
