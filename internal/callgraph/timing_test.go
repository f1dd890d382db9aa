package callgraph

import (
	"math"
	"slices"
	"testing"
	"time"
)

func TestP95ShareNamesARareCallee(t *testing.T) {
	const usual, slow = 10 * time.Millisecond, 50 * time.Millisecond
	timing := timingOf(append(slices.Repeat([]time.Duration{usual}, 94), slices.Repeat([]time.Duration{slow}, 6)...)...)
	common := Histogram{BucketOf(usual): int64(94 * usual), BucketOf(slow): int64(6 * usual)}
	rare := Histogram{BucketOf(slow): int64(6 * (slow - usual))}
	mean, _ := timing.Share(rare)
	rareTail, _ := timing.P95Share(rare)
	commonTail, _ := timing.P95Share(common)
	if math.Abs(mean-100*240.0/1240) > 1e-9 || rareTail != 80 || commonTail != 20 {
		t.Errorf("the rare callee has %v%%, and %v%% against %v%% in the tail", mean, rareTail, commonTail)
	}
}

func TestCalleeReadBeforeItsCallerHasNoShare(t *testing.T) {
	var timing Timing
	timing.AddCallee(TimedCallee{Function: "early", Time: Histogram{100: 5}})
	if pct, ok := timing.Share(timing.Self()); ok {
		t.Errorf("self = %v%%", pct)
	}
}

func TestFillInlinedDividesOnlySelfTime(t *testing.T) {
	bucket := BucketOf(time.Second)
	timing := timingOf(time.Second)
	timing.AddCallee(TimedCallee{Function: "called", Time: Histogram{bucket: 500e6}})
	timing.AddCallee(TimedCallee{Function: "lock", Inlined: true, Time: Histogram{bucket: 100e6}})
	timing.AddCallee(TimedCallee{Function: "unseen", Inlined: true})
	var b Builder
	add(&b, Wall, Running, 100, "main f")
	add(&b, Wall, Running, 200, "main f +hash +round")
	add(&b, Wall, Running, 100, "main f +lock")
	add(&b, Wall, Mutex, 100, "main f +lock lockSlow")
	add(&b, Wall, Sleep, 500, "main f called +hash")
	add(&b, CPU, Running, 900, "main f +hash")
	timing.FillInlined(b.Profile(), named("f"))

	want := map[string]float64{"called": 50, "hash": 20, "lock": 20, "unseen": 0}
	for _, c := range timing.Callees {
		if pct, _ := timing.Share(c.Time); pct != want[c.Function] || c.Inlined != (c.Margin > 0) || c.Margin > 30e6 {
			t.Errorf("%s has %v%% ± %d ns, want %v%%", c.Function, pct, c.Margin, want[c.Function])
		}
	}
	if self, _ := timing.Share(timing.Self()); self != 10 || len(timing.Callees) != len(want) {
		t.Errorf("self = %v%% beside %d callees", self, len(timing.Callees))
	}
}
