package report

import (
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
)

// PerformanceOf returns what timing a function found.
func PerformanceOf(t *callgraph.Timing) api.Performance {
	return api.Performance{
		Latency:        latencyOf(t.Percentile),
		CallsPerMinute: api.FigureIf(float64(t.Calls)/t.Measured.Minutes(), t.Measured > 0),
		ErrorRate:      api.FigureIf(float64(t.Errors)/float64(t.Checked), t.Checked > 0),
	}
}

func latencyOf(percentile func(float64) (time.Duration, bool)) api.Latency {
	return api.Latency{P50LatencyMs: api.Millis(percentile(0.50)), P95LatencyMs: api.Millis(percentile(0.95)), P99LatencyMs: api.Millis(percentile(0.99))}
}

// Buckets lists a histogram, the quickest calls first.
func Buckets(h callgraph.Histogram) []api.HistogramBucket {
	out := []api.HistogramBucket{}
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		low, high := bucket.Bounds()
		out = append(out, api.HistogramBucket{FromMs: float64(low) / 1e6, ToMs: float64(high) / 1e6, Calls: h[bucket]})
	}
	return out
}

// RegressionOf compares the p95 after a change with that before it.
func RegressionOf(c *discovery.Change) api.Regression {
	now, then := c.Current.P95(), c.Baseline.P95()
	return api.Regression{
		CurrentP95Ms: api.InMillis(now), BaselineP95Ms: api.InMillis(then), RegressionPct: api.Rounded(100 * (float64(now)/float64(max(then, 1)) - 1)),
		Calls: c.Current.Latency.Total(), BaselineCalls: c.Baseline.Latency.Total(),
	}
}

// ErrorRateOf returns the part of some calls that failed, or nil if none was checked.
func ErrorRateOf(c *discovery.Calls) *float64 {
	return api.FigureIf(float64(c.Errors)/float64(c.Checked), c.Checked > 0)
}
