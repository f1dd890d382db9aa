package sampler

import (
	"math"
	"runtime"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// nativeShares is a program like testdata/shares in another language.
type nativeShares struct {
	program, prefix, linking string
	waits                    map[string]callgraph.State
}

var nativePrograms = []nativeShares{
	{"sharesc", "", "", map[string]callgraph.State{"fetch": callgraph.Network, "flutter": callgraph.Sleep}},
	{"sharescxx", "shop::Worker::", "", map[string]callgraph.State{"await": callgraph.Cond}},
	{"sharesrust", "sharesrust::", "-Clink-arg=", map[string]callgraph.State{"await_round": callgraph.Cond}},
}

func library(t testing.TB, function string) string {
	return fixture.BuildNative(t, "shareslib", "-shared", "-fPIC", "-DNAME="+function)
}

// eachLanguage runs a test on each of the programs, in parallel.
func eachLanguage(t *testing.T, test func(*testing.T, nativeShares, *fixture.Program)) {
	fixture.NeedKernel(t)
	linked, loaded := library(t, "linked"), library(t, "loaded")
	for _, n := range nativePrograms {
		t.Run(n.program, func(t *testing.T) {
			exe := fixture.BuildNative(t, n.program, n.linking+linked)
			t.Parallel()
			test(t, n, fixture.Start(t, exe, loaded))
		})
	}
}

func TestNativeSharesMatchTheTargetsClocks(t *testing.T) {
	t.Parallel()
	eachLanguage(t, func(t *testing.T, n nativeShares, target *fixture.Program) {
		speed := thriceAsFast
		if n.program == "sharesc" {
			speed = atDefaultRates
		}
		p, _ := checkShares(t, target, speed)
		handle := p.Breakdown(func(f string) bool { return f == n.prefix+"handle" })
		// Between them, its four threads are in it all the time.
		if threads := handle.Total.Wall.Duration().Seconds() / p.Measured.Seconds(); math.Abs(threads/4-1) > 0.1 {
			t.Errorf("four threads were counted as %.2f", threads)
		}
		n.checkReasons(t, p)
		for _, callee := range []string{n.prefix + "leaf", n.prefix + "inlined", "linked", "loaded"} {
			c := handle.Callees[callee]
			if _, reason, _ := c.Split(); reason != "" && reason != callgraph.Runnable {
				t.Errorf("%s only computes, but waits for %q", callee, reason)
			}
			if c.Frame.Inlined != (callee == n.prefix+"inlined") || (c.Frame.Module != "") != (callee == "linked" || callee == "loaded") {
				t.Errorf("%s has the frame %+v", callee, c.Frame)
			}
		}
	})
}

func (n nativeShares) checkReasons(t *testing.T, p *callgraph.Profile) {
	for _, waits := range []map[string]callgraph.State{n.waits, {"piped": callgraph.Pipe, "contend": callgraph.Mutex, "nap": callgraph.Sleep}} {
		for callee, want := range waits {
			blocked := map[callgraph.State]int64{}
			var all int64
			for _, s := range p.Focus(func(f string) bool { return f == n.prefix+callee }).Samples {
				if s.State != callgraph.Running && s.State != callgraph.Runnable {
					blocked[s.State] += s.Nanos.Total()
					all += s.Nanos.Total()
				}
			}
			// A condition's waiter also takes a mutex.
			if all == 0 || blocked[want] < all*8/10 {
				t.Errorf("%s was blocked for %v ns, want %q", callee, blocked, want)
			}
		}
	}
}

func TestNativeSharesHoldWithEveryCoreBusy(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	burner := fixture.Build(t, "stacks", fixture.Default)
	for range runtime.NumCPU() {
		fixture.Start(t, burner, "leaf")
	}
	eachLanguage(t, func(t *testing.T, _ nativeShares, target *fixture.Program) {
		p, _ := checkShares(t, target, atDefaultRates)
		if len(p.Filter(func(s *callgraph.Sample) bool { return s.State == callgraph.Runnable }).Samples) == 0 {
			t.Error("no thread was seen in the queue for a processor")
		}
	})
}
