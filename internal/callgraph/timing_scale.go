package callgraph

import (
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
	part.Latency, part.Time, part.Callees = scaleCounts(t.Latency, fraction), scaleCounts(t.Time, fraction), slices.Clone(t.Callees)
	for i := range part.Callees {
		c := &part.Callees[i]
		c.Calls, c.Within, c.Nanos, c.Margin, c.Time = count(c.Calls), count(c.Within), count(c.Nanos), count(c.Margin), scaleCounts(c.Time, fraction)
	}
	return part
}
