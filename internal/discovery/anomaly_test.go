package discovery

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

var noon = time.Date(2026, 1, 2, 12, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return noon.Add(time.Duration(n) * time.Minute) }

// minutes returns one period for each, of n calls that draw takes.
func minutes(from, to, n int, draw func() (ms float64, failed bool)) (periods []Calls) {
	for m := from; m < to; m++ {
		c := Calls{From: minute(m), To: minute(m + 1), Latency: callgraph.Histogram{}, Checked: int64(n)}
		for range n {
			ms, failed := draw()
			d := time.Duration(ms * 1e6)
			c.Latency[callgraph.BucketOf(d)]++
			if c.Max = max(c.Max, d); failed {
				c.Errors++
			}
		}
		periods = append(periods, c)
	}
	return periods
}

func logNormal(random *rand.Rand, median, sigma, errorRate float64) func() (float64, bool) {
	return func() (float64, bool) {
		return median * math.Exp(sigma*random.NormFloat64()), random.Float64() < errorRate
	}
}

func TestAnUnchangedServiceIsSeldomFlagged(t *testing.T) {
	random, flagged := rand.New(rand.NewPCG(1, 2)), 0
	const tries = 600
	for try := range tries {
		draw := logNormal(random, 50, []float64{0.1, 0.5, 1.5}[try%3], 0.02)
		if c := Compare(minutes(0, 10, 5+random.IntN(60), draw), Epoch{Start: minute(try % 2 * 5), Young: true}, 1.2); c.Slower || c.Failing {
			flagged++
		}
	}
	if flagged > tries/100 {
		t.Errorf("%d of %d unchanged histories were flagged", flagged, tries)
	}
}

func TestChangesAreFlaggedPastTheThreshold(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	rare := func() (float64, bool) {
		if random.Float64() < 0.07 {
			return 400, false
		}
		return logNormal(random, 50, 0.1, 0)()
	}
	for name, c := range map[string]struct {
		calls           int
		before, after   func() (float64, bool)
		slower, failing bool
	}{
		"a third slower":    {100, logNormal(random, 50, 0.1, 0), logNormal(random, 67, 0.1, 0), true, false},
		"a tenth slower":    {5000, logNormal(random, 50, 0.1, 0), logNormal(random, 55, 0.1, 0), false, false},
		"faster":            {100, logNormal(random, 50, 0.1, 0), logNormal(random, 20, 0.1, 0), false, false},
		"too few calls":     {1, logNormal(random, 50, 0.1, 0), logNormal(random, 500, 0.1, 1), false, false},
		"microseconds":      {100, logNormal(random, 0.1, 0.1, 0), logNormal(random, 0.2, 0.1, 0), false, false},
		"a rare slow path":  {100, logNormal(random, 50, 0.1, 0), rare, true, false},
		"more errors":       {100, logNormal(random, 50, 0.1, 0.01), logNormal(random, 50, 0.1, 0.06), false, true},
		"errors, as before": {100, logNormal(random, 50, 0.1, 0.3), logNormal(random, 50, 0.1, 0.3), false, false},
	} {
		got := Compare(append(minutes(0, 45, c.calls, c.before), minutes(45, 60, c.calls, c.after)...), Epoch{Start: minute(45)}, 1.2)
		if got.Slower != c.slower || got.Failing != c.failing {
			t.Errorf("%s: slower %v, failing %v (p95 %v, was %v)", name, got.Slower, got.Failing, got.Current.P95(), got.Baseline.P95())
		}
	}
}

func TestAChangeInAYoungHistoryIsPlaced(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	periods := append(minutes(0, 7, 100, logNormal(random, 50, 0.1, 0)), minutes(7, 10, 100, logNormal(random, 90, 0.1, 0))...)
	if c := Compare(periods, Epoch{Start: minute(0), Young: true}, 1.2); !c.Slower || !c.Since.Equal(minute(7)) {
		t.Errorf("slower %v since %v, want since %v", c.Slower, c.Since, minute(7))
	}
}

func TestThePresentIsTheWindowOrTheLatestMeasurement(t *testing.T) {
	run := func(from, to int, current bool) Run { return Run{minute(from), minute(to), current} }
	for name, c := range map[string]struct {
		runs []Run
		want Epoch
	}{
		"a long watch":         {[]Run{run(0, 60, true)}, Epoch{Start: minute(45)}},
		"two attaches":         {[]Run{run(0, 1, true), run(3, 4, true)}, Epoch{minute(3), true}},
		"days apart":           {[]Run{run(0, 1, true), run(3000, 3001, true)}, Epoch{Start: minute(2986)}},
		"a deploy":             {[]Run{run(0, 55, false), run(56, 60, true)}, Epoch{Start: minute(55)}},
		"instances":            {[]Run{run(0, 9, true), run(2, 10, true)}, Epoch{minute(0), true}},
		"an older build asked": {[]Run{run(0, 30, true), run(31, 60, false)}, Epoch{Start: minute(15)}},
	} {
		if got := FindEpoch(c.runs, 15*time.Minute); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
