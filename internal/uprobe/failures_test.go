package uprobe

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func failuresOf(t *testing.T, s *Session) ([]Failure, int64) {
	t.Helper()
	failures, lost, err := s.Failures()
	if err != nil {
		t.Fatal(err)
	}
	if !slices.IsSortedFunc(failures, func(a, b Failure) int { return cmp.Compare(a.End, b.End) }) {
		t.Error("the failures are not in order of End")
	}
	return failures, lost
}

func TestFailuresMatchTheTargetsOwnLog(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		x := launch(t, exe)
		s := x.probe(t, Options{Failures: true, Budget: unlimited}, "main.load", "main.fetch")
		for round := range 2 {
			var own struct {
				Failures []struct {
					Goroutine, Parent uint64
					Before, After     int64
					Type, Text        string
				}
			}
			x.Ask(t, "failures 20", &own)
			if round == 1 {
				s.Stop(Stop{Cause: Requested})
			}
			failures, lost := failuresOf(t, s)
			// Each of 8 goroutines fails 10 times a round, in both functions.
			if len(own.Failures) != 80 || len(failures) != 160*(round+1) || lost != 0 {
				t.Fatalf("round %d: %d failures and %d lost; the target logged %d", round, len(failures), lost, len(own.Failures))
			}
			for _, want := range own.Failures {
				var functions []int
				for _, f := range failures {
					if f.Goroutine != want.Goroutine || f.Start < want.Before || f.End <= f.Start || f.End > want.After {
						continue
					}
					functions = append(functions, f.Function)
					if f.Parent != want.Parent || f.Error.Type != want.Type || want.Type != "main.quotaError" && f.Error.Text != want.Text ||
						want.Text == "EOF" && f.Error.Sentinel != "io.EOF" {
						t.Fatalf("got %+v, want %+v", f, want)
					}
				}
				if !slices.Equal(functions, []int{1, 0}) {
					t.Fatalf("functions %v failed during %+v, want fetch and then load", functions, want)
				}
			}
		}
	})
}

func TestFailuresPastTheLimitAreCountedAsLost(t *testing.T) {
	const n = MaxFailures + 5000
	x := launch(t, buildTimed(t, fixture.Default))
	s := x.probe(t, Options{Failures: true, Budget: unlimited}, "main.fetch")
	x.do(t, "flood", n)
	// Keeping more than the ring holds shows that the session emptied it meanwhile.
	if failures, lost := failuresOf(t, s); len(failures) > MaxFailures || len(failures) < 20_000 || int64(len(failures))+lost != n {
		t.Errorf("%d failures kept and %d lost of %d", len(failures), lost, n)
	}
}

func TestReturnsErrorAgreesWithTheSource(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		x := launch(t, exe)
		var bodies []*dwarf.Func
		for _, f := range x.functions("main.load", "main.count", "main.fetch", "main.fib", "runtime.mallocgc") {
			bodies = append(bodies, f.Bodies[0])
		}
		if got, want := ReturnsError(x.image.Binary, bodies...), []bool{true, false, true, false, false}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestEndlessSessionsOnlyCountAndTime(t *testing.T) {
	for _, opts := range []Options{{}, {Unasked: true, Duration: time.Second}, {Unasked: true, Callees: true}, {Unasked: true, Args: true}, {Unasked: true, Failures: true}} {
		if opts.Endless = true; opts.Check(1) == nil {
			t.Errorf("%+v was accepted", opts)
		}
	}
}

func TestAnEndlessSessionForgetsAbandonedCallsButCountsThem(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	// The burst of unasked probes is a tenth of the usual one.
	s := x.probe(t, Options{Unasked: true, Endless: true, Budget: unlimited}, "main.risky", "main.blocker")
	var began, returned int64
	for round := range int64(3) {
		own := x.do(t, "fail", 50)
		began, returned = began+own.Counts["began"], returned+own.Counts["returned"]
		blocked := 7 * (round + 1)
		fixture.Eventually(t, "only the blocked calls are on record", func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.sweep()
			var open int64
			err := forEachEntry(s.objects.Calls, func(*bpf.TimerCallKey, *bpf.TimerCall) { open++ })
			return err == nil && open == blocked && len(s.functions[0].abandoned) == 0
		})
		results := must(s.Results())
		checkCounts(t, results[0], counts{Calls: began, Timed: returned, Unfinished: began - returned})
		checkCounts(t, results[1], counts{Calls: blocked, InFlight: blocked})
	}
}
