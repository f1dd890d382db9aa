package uprobe

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func TestCountsEqualTheTargetsOwn(t *testing.T) {
	t.Parallel()
	eachMode(t, fixture.Modes, func(t *testing.T, exe string) {
		x := launch(t, exe)
		s := x.probe(t, Options{Budget: unlimited}, "main.large", "main.fib", "main.generic", "main.square.Area", "main.(*circle).Area", "main.makeClosure.func1", "main.fromAssembly")
		x.do(t, "grow", 300)
		want := x.do(t, "forms", 200).Counts
		want["main.large"], want["main.fib"] = 300, x.do(t, "fib", 15).Counts["fib"]
		for _, r := range finish(s) {
			checkCounts(t, r, allTimed(want[r.Function]))
		}
	})
}

func TestCallsPairAcrossThreadsAndNeverAcrossProcesses(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		for _, single := range []bool{false, true} {
			x, twin := launch(t, exe), launch(t, exe)
			s := x.probe(t, Options{singleLinks: single, Budget: unlimited}, "main.sleeper")
			twin.do(t, "sleep", 100)
			if here, there := x.breakpoints(x.functions("main.sleeper")...), twin.breakpoints(twin.functions("main.sleeper")...); here == 0 || there != 0 {
				t.Errorf("%d breakpoints in the target, and %d in another process of its binary", here, there)
			}
			x.do(t, "sleep", 1000)
			x.do(t, "threads", 50)
			r := finish(s)[0]
			checkCounts(t, r, allTimed(1050))
			fastest, _ := r.Latency.Quantile(0)
			if _, high := fastest.Bounds(); high <= 10*time.Millisecond {
				t.Errorf("a sleep of 10 ms took under %v", high)
			}
		}
	})
}

func TestPanicsAndGoexitCountAsUnfinished(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		x := launch(t, exe)
		s := x.probe(t, Options{Callees: true, Budget: unlimited}, "main.risky", "main.recovers", "main.blocker")
		own := x.do(t, "fail", 200).Counts
		began, returned := own["began"], own["returned"]
		results := finishUnwound(t, s, 7)
		checkCounts(t, results[0], counts{Calls: began, Timed: returned, Unfinished: began - returned})
		checkCounts(t, results[1], counts{Calls: began, Timed: began - 40, Unfinished: 40}) // it recovers, except from Goexit
		checkCounts(t, results[2], counts{Calls: 7, InFlight: 7})
	})
}

func TestAbandonedCallsDoNotPileUpOrSpoilLaterOnes(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	s := x.probe(t, Options{Budget: unlimited}, "main.risky")
	var began, returned int64
	var longestRound time.Duration
	for range 30 {
		start := time.Now()
		own := x.do(t, "fail", 100).Counts
		began, returned, longestRound = began+own["began"], returned+own["returned"], max(longestRound, time.Since(start))
	}
	onRecord := 0
	var key [16]byte
	var value [24]byte
	for it := s.objects.Calls.Iterate(); it.Next(&key, &value); {
		onRecord++
	}
	// A call that was paired with an earlier round's entry would outlast a round.
	if r := finish(s)[0]; r.Latency.Total() != returned || r.Max > longestRound || int64(onRecord) > (began-returned)/4 {
		t.Errorf("%d of %d returns timed, the longest %v; %d of %d abandoned calls on record", r.Latency.Total(), returned, r.Max, onRecord, began-returned)
	}
}

func TestCallThatBeganBeforeTheProbesIsNotCounted(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	x.do(t, "block", 5)
	results, _ := x.measure(t, Options{}, "block", 3, "main.blocker")
	checkCounts(t, results[0], counts{Calls: 3, InFlight: 3})
}

func TestPercentilesMatchTheTargetsClock(t *testing.T) {
	results, own := launch(t, buildTimed(t, fixture.Default)).measure(t, Options{}, "spread", 60, "main.pause")
	slices.Sort(own.Durations)
	// The target's clock is outside the probes, where a thread can be descheduled
	// too, so a few of its durations may be longer and shift the ranks.
	for q, rank := range map[float64]int{0.25: 14, 0.5: 29, 0.95: 56} {
		got, _ := results[0].Percentile(q)
		if low, high := 0.98*float64(own.Durations[rank-3]), 1.02*float64(own.Durations[rank]); float64(got) < low || float64(got) > high {
			t.Errorf("quantile %v is %v, but the target measured %v", q, got, time.Duration(own.Durations[rank]))
		}
	}
	// The slowest calls are reported exactly, and must be in the last buckets.
	top, _ := results[0].Latency.Quantile(1)
	if exact := results[0].Outliers[0].Duration; math.Abs(float64(top.Mid())/float64(exact)-1) > 0.02 || exact != results[0].Max {
		t.Errorf("the slowest call took %v, but the last bucket is at %v and the maximum %v", exact, top.Mid(), results[0].Max)
	}
}

func TestEveryNthCallIsTimedAndAllAreCounted(t *testing.T) {
	t.Parallel()
	results, _ := launch(t, buildTimed(t, fixture.Default)).measure(t, Options{Every: 10, Budget: unlimited}, "endsInCall", 1000, "main.endsInCall")
	checkCounts(t, results[0], counts{Calls: 1000, Timed: 100})
}

// Probes at the first instruction and at each ret need no analysis, so they are
// an independent truth for the cheap sites, on code that nobody here wrote.
func TestCheapSitesAgreeWithProbesOnEveryReturn(t *testing.T) {
	t.Parallel()
	eachMode(t, []fixture.Mode{fixture.Default, fixture.Default.On("1.19")}, func(t *testing.T, exe string) {
		x := launch(t, exe)
		x.do(t, "library", 1) // lazy initialisation
		var all []Function
		funcs := x.image.Funcs()
		for i := range funcs {
			f := &funcs[i]
			pkg := dwarf.ParseName(f.Name).Package
			if (pkg == "strconv" || pkg == "encoding/json" || pkg == "go/scanner" || strings.HasPrefix(pkg, "regexp")) && Timeable(x.image.Binary, f) == nil {
				all = append(all, Function{Name: f.Name, Bodies: []*dwarf.Func{f}})
			}
		}
		var called, failed int
		for batch := range slices.Chunk(all, MaxFunctions) {
			cheap, plain := must(x.try(Options{Budget: unlimited}, batch...)), must(x.try(Options{Args: true, Budget: unlimited}, batch...))
			x.do(t, "library", 1)
			want := finish(plain)
			for i, r := range finish(cheap) {
				checkCounts(t, r, allTimed(want[i].Calls))
				if r.Errors != want[i].Errors || r.Checked != want[i].Checked {
					t.Errorf("%s: %d errors in %d, but %d in %d at its returns", r.Function, r.Errors, r.Checked, want[i].Errors, want[i].Checked)
				}
				called, failed = called+int(min(r.Calls, 1)), failed+int(min(r.Errors, 1))
			}
			cheap.Close()
			plain.Close()
		}
		if called < 100 || failed < 5 {
			t.Errorf("only %d functions were called and %d failed, which shows little", called, failed)
		}
	})
}

func TestFunctionWithOneProbeSaysThatItHasNoLatency(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	results := finish(x.probe(t, Options{}, "main.frameless", "main.endsInCall"))
	if leaf := results[0].Warnings; len(leaf) != 1 || !strings.Contains(leaf[0], "the probe's own") || len(results[1].Warnings) > 0 {
		t.Errorf("the leaf has the warnings %q, and the other %q", leaf, results[1].Warnings)
	}
}
