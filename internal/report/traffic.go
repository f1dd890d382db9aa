package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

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
