package callgraph

import (
	"maps"
	"math"
	"slices"
)

// Scaled returns a timing with a fraction of t's calls, and the same period, percentiles and shares.
func (t *Timing) Scaled(fraction float64) Timing {
	count := func(n int64) int64 { return int64(math.Round(float64(n) * fraction)) }
	part := *t
	for _, n := range []*int64{&part.Calls, &part.Unfinished, &part.InFlight, &part.Lost, &part.Checked, &part.Errors} {
		*n = count(*n)
	}
	part.Latency, part.Time, part.Callees = t.Latency.times(fraction), t.Time.times(fraction), slices.Clone(t.Callees)
	for i := range part.Callees {
		c := &part.Callees[i]
		c.Calls, c.Within, c.Nanos, c.Margin, c.Time = count(c.Calls), count(c.Within), count(c.Nanos), count(c.Margin), c.Time.times(fraction)
	}
	return part
}

// times rounds the running total, which keeps a thin tail where rounding each bucket would not.
func (h Histogram) times(fraction float64) Histogram {
	scaled := Histogram{}
	var total, given int64
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		total += h[bucket]
		if n := int64(math.Round(float64(total)*fraction)) - given; n > 0 {
			scaled[bucket], given = n, given+n
		}
	}
	return scaled
}
