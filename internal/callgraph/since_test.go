package callgraph

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

func TestDifferencesOfSnapshotsAreThePeriodsThatMadeThem(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	start := time.Unix(1000, 0)
	var earlier *Timing
	for range 200 {
		period := Timing{
			Function: "f", From: start, To: start.Add(time.Minute), Measured: time.Second, Calls: rng.Int64N(9),
			Unfinished: rng.Int64N(9), Lost: rng.Int64N(9), Checked: rng.Int64N(9), Errors: rng.Int64N(9), Latency: Histogram{},
		}
		for range rng.IntN(4) {
			d := time.Duration(rng.Int64N(1e9))
			period.Latency[BucketOf(d)]++
			period.Max = max(period.Max, d)
		}
		snapshot := &Timing{Function: "f", Time: Histogram{1: 1}, Callees: []TimedCallee{{Function: "g"}}}
		if earlier != nil {
			snapshot.Merge(earlier)
		}
		snapshot.Merge(&period)

		got := snapshot.Since(earlier)
		if got.Max < period.Max || BucketOf(got.Max) != BucketOf(period.Max) || got.Max > snapshot.Max {
			t.Fatalf("the longest call took %v, not %v", period.Max, got.Max)
		}
		if got.Max = period.Max; !reflect.DeepEqual(got, period) {
			t.Fatalf("got %+v, want %+v", got, period)
		}
		earlier, start = snapshot, period.To
	}
}
