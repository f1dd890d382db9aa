package uprobe

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

func calleeOf(t *testing.T, r Result, name string) callgraph.TimedCallee {
	t.Helper()
	i := slices.IndexFunc(r.Callees, func(c callgraph.TimedCallee) bool { return c.Function == name })
	if i < 0 {
		t.Fatalf("%s has no callee %s among %+v", r.Function, name, r.Callees)
	}
	return r.Callees[i]
}

func checkShares(t *testing.T, r Result, own truth) {
	t.Helper()
	for callee, want := range own.Clocks.SharesSince(nil)[r.Function] {
		got, _ := r.Share(calleeOf(t, r, callee).Time)
		if t.Logf("%s: timed %.2f, truth %.2f", callee, got, want); math.Abs(got-want) > 1 {
			t.Errorf("%s is more than a point off", callee)
		}
	}
}

func TestTimedSharesMatchTheClockAndP95NamesTheRareCallee(t *testing.T) {
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		results, own := launch(t, exe).measure(t, Options{Callees: true, Budget: unlimited}, "requests", 100, "main.request")
		r := results[0]
		checkCounts(t, r, allTimed(400))
		checkShares(t, r, own)
		// The two stores are behind an interface, and each behind a kind of wrapper.
		for name, want := range map[string]int64{"main.disk.Get": 200, "main.(*cache).Get": 200, "main.common": 400, "main.rare": 40} {
			if c := calleeOf(t, r, name); c.Calls != want || c.Within != want {
				t.Errorf("%s: %d calls within %d, want %d", name, c.Calls, c.Within, want)
			}
		}
		rare, common := calleeOf(t, r, "main.rare"), calleeOf(t, r, "main.common")
		rareTail, _ := r.P95Share(rare.Time)
		if rare.Time.Total() > common.Time.Total() || rareTail < 50 || time.Duration(rare.Nanos/rare.Calls) < 60*time.Millisecond {
			t.Errorf("rare has %.0f%% at p95, and %d ns against common's %d", rareTail, rare.Time.Total(), common.Time.Total())
		}

		if len(r.Outliers) != MaxOutliers {
			t.Fatalf("%d outliers", len(r.Outliers))
		}
		for i, o := range r.Outliers {
			if o.Duration < 60*time.Millisecond || i > 0 && o.Duration > r.Outliers[i-1].Duration || o.Goroutine < 2 || o.Start.Before(r.From) || o.Start.After(r.To) ||
				!slices.ContainsFunc(o.Callees, func(c CalleeTime) bool {
					return c.Function == "main.rare" && c.Calls == 1 && c.Duration >= 60*time.Millisecond
				}) {
				t.Errorf("outlier %d is %+v", i, o)
			}
			if len(o.Callers) != 2 || !strings.HasSuffix(o.Callers[0].File, "callees.go") || o.Callers[1].Function != "main.together.func1" {
				t.Errorf("outlier %d was called from %+v", i, o.Callers)
			}
		}
	})
}

func TestRecursionCountsOnce(t *testing.T) {
	results, own := launch(t, buildTimed(t, fixture.Default)).measure(t, Options{Callees: true, Budget: unlimited}, "recurse", 60, "main.walk")
	checkCounts(t, results[0], allTimed(300))
	checkShares(t, results[0], own)
	if got, want := results[0].Time.Total(), own.Clocks["main.walk"][""]; math.Abs(float64(got)/float64(want)-1) > 0.02 {
		t.Errorf("walk took %d ns in all, but its outermost calls %d", got, want)
	}
}

func TestSharedCalleeCostsNothingUnderOtherCallers(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	s := x.probe(t, Options{Callees: true}, "main.request")
	if n := x.breakpoints(x.functions("main.common")...); n > 0 {
		t.Errorf("the callee has %d breakpoints", n)
	}
	x.do(t, "shared", 100_000)
	if r := finish(s)[0]; r.Cost != 0 {
		t.Errorf("other callers' calls cost %v", r.Cost)
	}
}

func TestBoundsOnDurationChooseTheOutliers(t *testing.T) {
	const low, high = 10 * time.Millisecond, 15 * time.Millisecond
	results, _ := launch(t, buildTimed(t, fixture.Default)).measure(t, Options{MinDuration: low, MaxDuration: high}, "spread", 40, "main.pause")
	r := results[0]
	checkCounts(t, r, allTimed(40))
	if r.Matching == 0 || int64(len(r.Outliers)) != min(r.Matching, int64(MaxOutliers)) {
		t.Errorf("%d calls matched and %d were kept", r.Matching, len(r.Outliers))
	}
	for _, o := range r.Outliers {
		if o.Duration < low || o.Duration > high {
			t.Errorf("a call of %v was kept", o.Duration)
		}
	}
}

func TestErrorsAreCountedByTypeAndSentinel(t *testing.T) {
	t.Parallel()
	eachMode(t, []fixture.Mode{fixture.Default, fixture.PIE, fixture.Stripped, fixture.Default.On("1.19")}, func(t *testing.T, exe string) {
		x := launch(t, exe)
		results, own := x.measure(t, Options{Budget: unlimited}, "errors", 1000, "main.load", "main.fetch", "main.count")
		if results[2].Checked != 0 {
			t.Error("a function without results has an error rate")
		}
		for _, r := range results[:2] {
			if r.Checked != 1000 || r.Errors != own.Counts["errors"] {
				t.Errorf("%s: %d errors in %d calls, want %d in 1000", r.Function, r.Errors, r.Checked, own.Counts["errors"])
			}
			byType, sentinels, texts := map[string]int64{"errors": r.Errors}, map[string]int64{}, map[string]bool{}
			for _, kind := range r.ErrorKinds {
				byType[kind.Type] += kind.Count
				sentinels[kind.Sentinel] += kind.Count
				texts[kind.Text] = true
			}
			if diff := cmp.Diff(own.Counts, byType); diff != "" {
				t.Errorf("%s, -target +probe:\n%s", r.Function, diff)
			}
			if sentinels["io.EOF"] != 100 || x.image.HasDWARF && sentinels["main.errGone"] != 100 || !texts["record is gone"] || !texts["record 2: file does not exist"] {
				t.Errorf("%s: %+v", r.Function, r.ErrorKinds)
			}
		}
	})
}

func TestArgumentsAreReadAndSecretsAreNot(t *testing.T) {
	t.Parallel()
	eachMode(t, []fixture.Mode{fixture.PIE, fixture.Default.On("1.19")}, func(t *testing.T, exe string) {
		results, _ := launch(t, exe).measure(t, Options{Args: true}, "login", 36, "main.login")
		o := results[0].Outliers[0]
		values := map[string]string{}
		for _, v := range append(o.Args, o.Results...) {
			if values[v.Name] = v.Value; v.Redacted {
				values[v.Name] = "redacted"
			}
		}
		for name, want := range map[string]string{"who": `Name: "ada", Age: 36`, "password": "redacted", "scopes": "3, 1, 4", "ok": "true", "err": "errGone"} {
			if got := values[name]; !strings.Contains(got, want) || strings.Contains(got, "t0ps3cret") {
				t.Errorf("%s = %s, want %s", name, got, want)
			}
		}
	})
}
