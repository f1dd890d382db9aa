package callgraph

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
)

func TestMarginCoversTheTruth19TimesIn20(t *testing.T) {
	t.Parallel()
	type observe func(inPart bool, count int64, weight float64)
	one := func(r *rand.Rand, p float64, see observe) { see(r.Float64() < p, 1, 1) }
	for _, scenario := range []struct {
		name   string
		passes int
		pass   func(r *rand.Rand, p float64, see observe)
	}{
		{"one goroutine", 490, one},
		{"3 samples", 3, one},
		{"12 samples", 12, one},
		{"independent goroutines", 100, func(r *rand.Rand, p float64, see observe) {
			for range 16 {
				one(r, p, see)
			}
		}},
		{"lock step", 490, func(r *rand.Rand, p float64, see observe) { see(r.Float64() < p, 100, 100) }},
		{"brief lock step", 49, func(r *rand.Rand, p float64, see observe) { see(r.Float64() < p, 100, 100) }},
		{"heavy weights", 200, func(r *rand.Rand, p float64, see observe) {
			for range 4 {
				one(r, p, see)
			}
			if r.IntN(4) == 0 {
				see(r.Float64() < p, 1, 200)
			}
		}},
	} {
		for _, truth := range []float64{0.5, 2, 10, 50, 91, 99} {
			t.Run(fmt.Sprint(scenario.name, " at ", truth), func(t *testing.T) {
				const trials = 1000
				random := seeded()
				var covered, margins, squares float64
				for range trials {
					var part, whole Amount
					var fold int
					var interval float64
					see := func(inPart bool, count int64, weight float64) {
						whole.Count += count
						if whole.Nanos[fold] += int64(weight * interval); inPart {
							part.Count += count
							part.Nanos[fold] += int64(weight * interval)
						}
					}
					for range scenario.passes {
						fold, interval = random.IntN(NumFolds), 1e7+2e7*random.Float64()
						scenario.pass(random, truth/100, see)
					}
					pct, margin, _ := part.Share(&whole)
					if math.Abs(pct-truth) <= margin {
						covered++
					}
					margins += margin
					squares += (pct - truth) * (pct - truth)
				}
				// An oracle that knew the error's spread would give twice that.
				coverage, width := covered/trials, margins/trials/(2*math.Sqrt(squares/trials))
				t.Logf("coverage %.3f, at %.1f times the least width", coverage, width)
				if coverage < 0.95 || truth >= 10 && truth <= 91 && width > 2.5 {
					t.Fail()
				}
			})
		}
	}
}

func TestNoTimeGivesNoShareAndNoSplit(t *testing.T) {
	var u Usage
	u.Add(&Sample{Kind: CPU, State: Running, Count: 1, Nanos: Folds{5}})
	_, _, shared := u.Wall.Share(&u.Wall)
	if _, _, split := u.Split(); shared || split {
		t.Errorf("share: %v, split: %v", shared, split)
	}
}

func TestSplitTellsCPUFromTheCommonestWait(t *testing.T) {
	for name, c := range map[string]struct {
		wall   map[State]int64
		cpu    int64
		pct    float64
		reason State
	}{
		"waiting":               {map[State]int64{Network: 60, Mutex: 30, Running: 10}, 10, 10, Network},
		"noise":                 {map[State]int64{Running: 100}, 90, 90, ""},
		"more CPU than wall":    {map[State]int64{Running: 100}, 120, 100, ""},
		"a wait is never CPU":   {map[State]int64{Running: 10, Sleep: 90}, 50, 10, Sleep},
		"queued in the kernel":  {map[State]int64{Running: 50, Runnable: 20, Sleep: 30}, 30, 30, Runnable},
		"busy in a system call": {map[State]int64{Running: 10, Syscall: 90}, 95, 95, ""},
		"blocked in C":          {map[State]int64{Running: 10, Cgo: 90}, 20, 20, Cgo},
	} {
		var u Usage
		for state, ns := range c.wall {
			u.Add(&Sample{Kind: Wall, State: state, Nanos: Folds{ns}})
		}
		u.Add(&Sample{Kind: CPU, State: Running, Nanos: Folds{c.cpu}})
		for range 2 {
			if pct, reason, _ := u.Split(); pct != c.pct || reason != c.reason {
				t.Errorf("%s: %v%% CPU and %q, want %v%% and %q", name, pct, reason, c.pct, c.reason)
			}
		}
	}
}
