package callgraph

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func seeded() *rand.Rand { return rand.New(rand.NewPCG(1, 2)) }

func timingOf(durations ...time.Duration) *Timing {
	t := &Timing{Latency: Histogram{}, Time: Histogram{}}
	for _, d := range durations {
		t.Calls++
		t.Latency[BucketOf(d)]++
		t.Time[BucketOf(d)] += int64(d)
		t.Max = max(t.Max, d)
	}
	return t
}

func randomDurations(random *rand.Rand, n int) []time.Duration {
	durations := make([]time.Duration, n)
	for i := range durations {
		durations[i] = time.Duration(math.Exp(random.Float64() * 28))
	}
	return durations
}

func TestBucketsAreContiguousAndWithinTwoPercent(t *testing.T) {
	var next time.Duration
	for b := range Bucket(NumBuckets) {
		low, high := b.Bounds()
		if low != next || high <= low {
			t.Fatalf("bucket %d is [%d, %d), after one that ends at %d", b, low, high, next)
		}
		for _, d := range []time.Duration{low, b.Mid(), high - 1} {
			if BucketOf(d) != b || (b.Mid()-d).Abs()*50 > d {
				t.Fatalf("%d ns is in bucket %d; want %d, for which %d stands", d, BucketOf(d), b, b.Mid())
			}
		}
		next = high
	}
	if next != 1<<44 || BucketOf(next) != NumBuckets-1 || BucketOf(math.MaxInt64) != NumBuckets-1 || BucketOf(math.MinInt64) != 0 {
		t.Errorf("buckets end at %d, or durations outside them are not clamped", next)
	}
}

func TestPercentilesMatchSortedDurations(t *testing.T) {
	random := seeded()
	for _, n := range []int{1, 2, 19, 20, 21, 100, 101, 5000} {
		durations := randomDurations(random, n)
		timing := timingOf(durations...)
		slices.Sort(durations)
		for pct := 1; pct <= 100; pct++ {
			want := durations[(n*pct+99)/100-1]
			if got, ok := timing.Percentile(float64(pct) / 100); !ok || (got-want).Abs()*50 > want || got > timing.Max {
				t.Errorf("p%d of %d calls = %v, want %v", pct, n, got, want)
			}
		}
	}
	if got, ok := timingOf().Percentile(0.5); ok {
		t.Errorf("no calls have the median %v", got)
	}
}

func TestMergedTimingsEqualOneOfAllTheCalls(t *testing.T) {
	durations := randomDurations(seeded(), 300)
	period := func(from, to int) *Timing {
		timing := timingOf(durations[from:to]...)
		n := int64(to - from)
		timing.From, timing.To, timing.Measured = time.Unix(int64(from), 0), time.Unix(int64(to), 0), time.Duration(n)*time.Second
		timing.Unfinished, timing.InFlight, timing.Lost, timing.Checked, timing.Errors = n, 2*n, 3*n, 4*n, 5*n
		timing.AddCallee(TimedCallee{Function: "callee", Calls: 2 * n, Within: n, Nanos: timing.Time.Total(), Time: timing.Time})
		return timing
	}
	var merged Timing
	first := period(100, 200)
	for _, part := range []*Timing{first, period(200, 300), {}, period(0, 100), {}} {
		merged.Merge(part)
	}
	if diff := cmp.Diff(period(0, 300), &merged); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(period(100, 200), first); diff != "" {
		t.Errorf("merging changed its argument: %s", diff)
	}
}
