package uprobe

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

// nap is the least that a call lasts in the native fixtures.
const nap = time.Millisecond

func buildNative(t testing.TB, program string, flags ...string) string {
	return buildOnce(t, program, fmt.Sprint(flags), func() string { return fixture.BuildNative(t, program, flags...) })
}

// hardened has the flags that change the instructions at a function's ends.
func hardened() []string {
	if runtime.GOARCH == "arm64" {
		return []string{"-mbranch-protection=standard", "-fstack-protector-all", "-fno-omit-frame-pointer", "-fno-plt"}
	}
	return []string{"-fcf-protection", "-fstack-protector-strong", "-fno-omit-frame-pointer", "-fno-plt"}
}

// checkLasts fails for a call that was timed as shorter than it can be.
func checkLasts(t *testing.T, r Result, least time.Duration) {
	t.Helper()
	if shortest, _ := r.Latency.Quantile(0); len(r.Latency) == 0 || shortest.Mid() < least*98/100 {
		t.Errorf("%s: the shortest call took %v, want at least %v", r.Function, shortest.Mid(), least)
	}
}

func callerNames(o Outlier) (names []string) {
	for _, frame := range o.Callers {
		names = append(names, frame.Function)
	}
	return names
}

func TestNativeCallsMatchTheTargetsCountsAndClocks(t *testing.T) {
	t.Parallel()
	shapes := []string{"plain", "tail_direct", "tail_of_tail", "tail_imported", "tail_indirect", "has_cold_part", "has_table", "recurses", "realigns"}
	for name, variant := range map[string]struct {
		flags []string
		opts  Options
	}{"plain": {}, "hardened": {flags: hardened()}, "stripped with single links": {[]string{"-rdynamic", "-s"}, Options{singleLinks: true}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := launch(t, buildNative(t, "timedc", variant.flags...))
			// A return probe would make a system call that this forbids.
			if x.do(t, "confine", 0).Counts["filters"] != 1 {
				t.Fatal("the target has no seccomp filter")
			}
			const n = 14
			variant.opts.Budget = unlimited
			s := x.probe(t, variant.opts, shapes...)
			if cold, table := s.bodies[5], s.bodies[6]; runtime.GOARCH == "amd64" && (len(cold.pieces) != 2 || !table.hasTable) {
				t.Errorf("the compiler made %d pieces, and a table is %v, which shows little", len(cold.pieces), table.hasTable)
			}
			calls, longest := map[string]int64{"has_table": n}, map[string]time.Duration{}
			for _, shape := range shapes {
				own := x.do(t, shape, n)
				for function, count := range own.Counts {
					calls[function] += count
					longest[function] = max(longest[function], time.Duration(slices.Max(own.Durations)))
				}
				longest[shape] = max(longest[shape], time.Duration(slices.Max(own.Durations)))
			}
			for _, r := range finish(s) {
				want := allTimed(calls[r.Function])
				if r.Function == "tail_direct" { // the caller of tail_of_tail is not known to lead to it
					want.Timed -= min(r.Untimed, n)
				}
				checkCounts(t, r, want)
				if checkLasts(t, r, nap); r.Max > longest[r.Function] || r.Checked != 0 {
					t.Errorf("%s took up to %v, but %v by its caller's clock; %d errors were checked", r.Function, r.Max, longest[r.Function], r.Checked)
				}
				for _, o := range r.Outliers {
					callers := slices.DeleteFunc(callerNames(o), func(name string) bool { return name == "recurses" })
					if o.Thread != x.PID || len(callers) < 4 || callers[2] != "main" || callers[len(callers)-1] != "_start" ||
						!variant.opts.singleLinks && (!strings.HasPrefix(callers[0], "run_") || callers[1] != "serve") {
						t.Errorf("%s was called by thread %d from %q", r.Function, o.Thread, callers)
					}
				}
			}
		})
	}
}

func TestNativeControlFlow(t *testing.T) {
	t.Parallel()
	x := launch(t, buildNative(t, "timedc"))
	const n = 10
	half := counts{Calls: n, Timed: n / 2, Unfinished: n / 2}
	s := x.probe(t, Options{Callees: true, Budget: unlimited}, "tail_conditional", "loops_at_entry", "ping", "leaps", "leaps_in_tail", "quits", "signals", "plain", "forks", "waits", "split")
	for _, workload := range []string{"tail_conditional", "loops", "ping", "longjmp", "exits", "signals", "waits", "split"} {
		x.do(t, workload, n)
	}
	if children := x.do(t, "forks", n).Counts["children"]; children != n {
		t.Errorf("%d of %d children ran through the probes unharmed", children, n)
	}
	fixture.Eventually(t, "all threads wait", func() bool { return must(s.Progress())[9].Calls == n })
	results := finishUnwound(t, s, n)
	for i, want := range []counts{allTimed(n), allTimed(n), {Calls: 3 * n, Timed: n}, half, half, half, allTimed(n), allTimed(n), allTimed(n), {Calls: n, InFlight: n}, allTimed(2 * n)} {
		checkCounts(t, results[i], want)
	}
	for _, r := range results[2:8] {
		checkLasts(t, r, nap)
	}
	if c := calleeOf(t, results[0], "odd_sleeper"); c.Calls != n/2 || time.Duration(c.Nanos) < n/2*nap {
		t.Errorf("the conditional tail call is %+v", c)
	}
	if r := results[2]; r.Untimed != 2*n || len(r.Warnings) != 1 {
		t.Errorf("%d calls that tail calls led back to were reported, with warnings %q", r.Untimed, r.Warnings)
	}
	if callers := callerNames(results[7].Outliers[0]); callers[0] != "on_signal" {
		t.Errorf("the handler's call came from %q", callers)
	}
}

func TestTailCallsForAnUnknownCallerAreTimedOrReported(t *testing.T) {
	t.Parallel()
	x := launch(t, buildNative(t, "timedc"))
	s := x.probe(t, Options{}, "tail_direct")
	var calls int64
	fixture.Eventually(t, "calls are timed", func() bool {
		calls += x.do(t, "hidden", 5).Counts["tail_direct"]
		return must(s.Progress())[0].Latency.Total() >= 5
	})
	r := finish(s)[0]
	checkCounts(t, r, counts{Calls: calls, Timed: calls - r.Untimed})
	checkLasts(t, r, nap)
}

func TestNativeCalleesHaveTheirRealNames(t *testing.T) {
	for _, flags := range [][]string{nil, hardened(), {"-no-pie", "-fno-pie"}} {
		const n = 10
		// Under emulation the probes add half a millisecond to a call of mixed. With naps
		// of one millisecond that is enough for a rightful warning about their cost.
		program := buildNative(t, "timedc", append(flags, "-DNAP_MS=30")...)
		results, own := launch(t, program).measure(t, Options{Callees: true, Args: true}, "mixed", n, "mixed")
		r := results[0]
		checkCounts(t, r, allTimed(n))
		var inCallees, byClock int64
		for name, calls := range map[string]int64{"odd_sleeper": n, "usleep": 2 * n, "even_sleeper": n, "nap": n} {
			c := calleeOf(t, r, name)
			if inCallees += c.Nanos; c.Calls != calls || time.Duration(c.Nanos/calls) < nap {
				t.Errorf("%q: %s has %d calls in %v", flags, name, c.Calls, time.Duration(c.Nanos))
			}
		}
		for _, d := range own.Durations {
			byClock += d
		}
		if inCallees > r.Time.Total() || r.Time.Total() > byClock || len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "arguments") {
			t.Errorf("%q: %d ns in callees of %d, and %d by the caller's clock; warnings %q", flags, inCallees, r.Time.Total(), byClock, r.Warnings)
		}
	}
}

func TestExceptionsLeaveCallsUnfinished(t *testing.T) {
	t.Parallel()
	const n = 20
	x := launch(t, buildNative(t, "timedcxx"))
	s := x.probe(t, Options{Callees: true}, "shop::unwinds", "shop::forwards", "shop::catches", "shop::overloaded")
	x.do(t, "throws", n)
	results := finishUnwound(t, s, 0)
	half := counts{Calls: n, Timed: n / 2, Unfinished: n / 2}
	for i, want := range []counts{half, half, allTimed(n), allTimed(2 * n)} {
		checkCounts(t, results[i], want)
		checkLasts(t, results[i], nap)
	}
	for i, want := range []int64{n / 2, n / 2, n} {
		if c := calleeOf(t, results[i], "shop::Disk::fetch"); c.Calls != want {
			t.Errorf("%s made %d virtual calls, want %d", results[i].Function, c.Calls, want)
		}
	}
}

func TestRustPanicsLeaveCallsUnfinished(t *testing.T) {
	t.Parallel()
	const n = 20
	x := launch(t, buildNative(t, "timedrust"))
	s := x.probe(t, Options{Callees: true}, "timedrust::handle")
	panics := x.do(t, "panics", n).Counts["panics"]
	r := finishUnwound(t, s, 0)[0]
	checkCounts(t, r, counts{Calls: n, Timed: n - panics, Unfinished: panics})
	checkLasts(t, r, nap)
	if c := calleeOf(t, r, "timedrust::fetch"); panics != n/2 || c.Calls != n-panics || !slices.Contains(callerNames(r.Outliers[0]), "timedrust::main") {
		t.Errorf("%d panics, %d calls of fetch, callers %q", panics, c.Calls, callerNames(r.Outliers[0]))
	}
}

func TestGoAndCAreTimedInOneSession(t *testing.T) {
	t.Parallel()
	x := launch(t, fixture.Build(t, "timedcgo", fixture.External))
	results, _ := x.measure(t, Options{Callees: true}, "calls", 10, "main.callsC", "c_entry", "c_sleeps")
	for _, r := range results {
		checkCounts(t, r, allTimed(10))
		checkLasts(t, r, nap)
	}
	calleeOf(t, results[2], "usleep")
}

func TestLibrariesAreTimedUntilLoadedElsewhere(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	program := fixture.Start(t, buildNative(t, "timedc"), buildNative(t, "timedlib", "-shared", "-fPIC"))
	x := open(t, program.PID)
	x.Program = program
	x.do(t, "dlopen", 0)
	s := x.probe(t, Options{}, "timedlib!library_entry", "timedlib!library_work", "libc.so!usleep")
	x.do(t, "library", 10)
	for _, r := range must(s.Results()) {
		checkCounts(t, r, allTimed(10))
		if checkLasts(t, r, nap); !slices.Contains(callerNames(r.Outliers[0]), "run_library") {
			t.Errorf("%s was called from %q", r.Function, callerNames(r.Outliers[0]))
		}
	}
	x.do(t, "dlmopen", 0)
	x.do(t, "library", 1)
	fixture.Eventually(t, "probes that no budget covers are removed", func() bool { return must(s.Progress())[0].Stop.Cause == Failed })
}

func TestMallocIsGuardedByTheBudget(t *testing.T) {
	x := launch(t, buildNative(t, "timedc"))
	s := x.probe(t, Options{}, "libc.so!malloc")
	x.do(t, "malloc", 5_000_000)
	if r := finish(s)[0]; r.Stop.Cause != OverBudget || r.Latency.Total() == 0 || r.Calls > 1_000_000 {
		t.Errorf("%d calls, and then %+v", r.Calls, r.Stop)
	}
}
