package sampler

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// Ten seconds at the default rates must put every share within three points. A test that varies
// only how the target was built samples faster, and ends once it has as many samples and margins
// that are well within that. On a crowded machine they are not, and it takes the ten seconds too.
const (
	sharesTime                   = 10 * time.Second
	sharesTolerance, smallMargin = 3, 2
	atDefaultRates, thriceAsFast = 1, 3
)

// compareShares returns the greatest error of a share, the widest margin, and a line for each share.
func compareShares(p *callgraph.Profile, truths map[string]map[string]float64) (worst, widest float64, report string) {
	for caller, callees := range truths {
		b := p.Breakdown(func(f string) bool { return f == caller })
		for callee, truth := range callees {
			if b.Callees[callee] == nil {
				return 100, 100, fmt.Sprintf("%s was never seen to call %s, which takes %.1f%%", caller, callee, truth)
			}
			got, margin, _ := b.Callees[callee].Wall.Share(&b.Total.Wall)
			cpu, reason, _ := b.Callees[callee].Split()
			report += fmt.Sprintf("%s > %s: truth %.1f, sampled %.1f ±%.1f, %.0f%% CPU, %s\n", caller, callee, truth, got, margin, cpu, reason)
			worst, widest = max(worst, math.Abs(got-truth)), max(widest, margin)
		}
	}
	return worst, widest, report
}

// checkShares samples a program like testdata/shares, and compares each share with the program's
// own clocks. It also returns the CPU time that the kernel charged to the program meanwhile.
func checkShares(t *testing.T, target *fixture.Program, speed int) (_ *callgraph.Profile, charged time.Duration) {
	s := start(t, target.PID, speed*DefaultCPUHz, speed*DefaultWallHz)
	defer s.Close()
	if speed != atDefaultRates {
		warmUp(t, s) // since it flushes more than once
	}
	var before, after fixture.Clocks
	var all callgraph.Builder
	began, spent := time.Now(), fixture.CPUTime(t, target.PID)
	target.Ask(t, "", &before)
	for wait := sharesTime / time.Duration(speed); ; wait = time.Second {
		time.Sleep(wait)
		target.Ask(t, "", &after)
		charged = fixture.CPUTime(t, target.PID) - spent
		all.Append(must(s.Flush()))
		worst, widest, report := compareShares(all.Profile(), after.SharesSince(before))
		if widest > smallMargin && time.Since(began) < sharesTime {
			continue
		}
		t.Logf("after %v:\n%s", time.Since(began), report)
		if worst > sharesTolerance {
			t.Fatalf("a share is %.1f points from the truth", worst)
		}
		return all.Profile(), charged
	}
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
	t.Parallel()
	eachMode(t, fixture.Modes, func(t *testing.T, mode fixture.Mode) {
		t.Parallel()
		speed := thriceAsFast
		if mode.Name == fixture.Default.Name {
			speed = atDefaultRates
		}
		p, charged := checkShares(t, fixture.Start(t, fixture.Build(t, "shares", mode)), speed)
		checkReasons(t, p, charged)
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
		checkShares(t, fixture.Start(t, exe), atDefaultRates)
	})
}

func TestSharesHoldWithManyOrBriefGoroutines(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	t.Parallel()
	exe := fixture.Build(t, "shares", fixture.Stripped)
	for _, arg := range []string{"-idle=100000", "-brief"} {
		t.Run(arg, func(t *testing.T) {
			t.Parallel()
			p, _ := checkShares(t, fixture.Start(t, exe, arg), atDefaultRates)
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
