package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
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

// Traffic is the requests of some periods, perhaps of several processes at once.
type Traffic struct {
	callgraph.Traffic
	store.Overlap
}

// MergeTraffic adds up periods, which are given oldest first.
func MergeTraffic(periods []store.TrafficPeriod) *Traffic {
	s := &Traffic{}
	for i := range periods {
		p := &periods[i]
		s.Overlap.Add(p.Origin, p.From, p.To)
		s.Merge(&p.Traffic)
	}
	return s
}

// perMinute returns the rate of n requests.
func (s *Traffic) perMinute(n float64) *float64 {
	return api.FigureIf(n/s.Measured.Minutes()*s.Processes(), s.Measured > 0 && s.Covered > 0)
}

// SoleHandler returns an endpoint's handler, unless others have it too.
func (s *Traffic) SoleHandler(endpoint, handler string) string {
	if slices.ContainsFunc(s.Endpoints, func(e callgraph.Endpoint) bool { return e.Handler == handler && e.Name != endpoint }) {
		return ""
	}
	return handler
}

// Unused returns the routes that no endpoint with traffic stands for.
func (s *Traffic) Unused(routes []static.Route) []static.Route {
	return slices.DeleteFunc(slices.Clone(routes), func(r static.Route) bool {
		return slices.ContainsFunc(s.Endpoints, func(e callgraph.Endpoint) bool {
			method, pattern, _ := strings.Cut(e.Name, " ")
			return pattern == r.Pattern && (r.Method == "" || r.Method == method || r.Method == "GET" && method == "HEAD")
		})
	})
}

// DescribeAll returns the endpoints, the one that took most time first.
func (s *Traffic) DescribeAll(functions []static.Function) []api.Endpoint {
	out := []api.Endpoint{}
	for _, e := range slices.SortedStableFunc(slices.Values(s.Endpoints), func(a, b callgraph.Endpoint) int { return cmp.Compare(b.Total, a.Total) }) {
		out = append(out, s.Describe(&e, functions))
	}
	return out
}

// Describe returns one endpoint's figures. functions are those among which its handler is.
func (s *Traffic) Describe(e *callgraph.Endpoint, functions []static.Function) api.Endpoint {
	out := api.Endpoint{Endpoint: e.Name, InFlightCalls: e.InFlight, StatusCounts: e.Statuses}
	if e.Handler != "" {
		out.Handler = new(api.PlaceOf(discovery.Lookup(functions, e.Handler)))
	}
	if ended := e.Latency.Total(); s.Measured > 0 {
		out.TotalCalls = &ended
		out.Performance = api.Performance{
			Latency:        latencyOf(e.Percentile),
			CallsPerMinute: s.perMinute(float64(e.Begun())), ErrorRate: api.FigureIf(float64(e.Errors)/float64(e.Checked()), e.Checked() > 0),
		}
		if e.Estimated() {
			out.ObservedCalls, out.CallsPerMinuteMargin = new(ended-e.Unobserved), s.perMinute(e.Margin())
		}
	}
	return out
}

// EndpointOf returns the name that a route's requests have.
func EndpointOf(r static.Route) string { return strings.TrimSpace(r.Method + " " + r.Pattern) }

// MergeTimings adds up the timings of each function.
func MergeTimings(timings []callgraph.Timing) map[string]*callgraph.Timing {
	merged := map[string]*callgraph.Timing{}
	for i, t := range timings {
		if merged[t.Function] == nil {
			merged[t.Function] = &callgraph.Timing{Function: t.Function}
		}
		merged[t.Function].Merge(&timings[i])
	}
	return merged
}
