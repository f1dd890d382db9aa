package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

func init() { registerView(api.GetEndpointHistory, endpointHistory) }

// maxJoin is how far apart two periods may be and still count as having no gap between them.
const maxJoin = 250 * time.Millisecond

// endpointHistory merges an endpoint's histograms into a bounded number of points.
func endpointHistory(v *view.View, req api.SeriesRequest, reply *api.SeriesReply) error {
	reply.Points = []api.Point{}
	scope, err := v.Scope()
	if err != nil {
		return err
	}
	if req.Build == "" {
		scope.BuildID = ""
	}
	periods, err := v.Traffic(scope)
	if err != nil {
		return err
	}
	// How far back the chart reaches must not move the line between past and present.
	latest := *v
	latest.Since = time.Time{}
	h, err := latest.History()
	if err != nil {
		return err
	}
	all := report.MergeTraffic(periods)
	reply.ServiceName, reply.Period, reply.Anomalies = v.Service, v.Period(all.From, all.To), endpointAnomalies(h)
	reply.Endpoint = cmp.Or(req.Endpoint, notable(all, reply.Anomalies))
	if len(all.Endpoints) == 0 {
		return nil
	} else if all.Endpoint(reply.Endpoint) == nil {
		return fmt.Errorf("no request to %.200q was counted in that time; choose another endpoint or window", reply.Endpoint)
	}
	var calls []discovery.Calls
	reply.Points, calls, reply.Omitted = series(periods, reply.Endpoint, req.Points)
	if settings := v.Config().Discovery().AutoContext; settings.Enabled {
		markAnomalies(reply.Points, calls, float64(settings.AnomalyThreshold))
	}
	return nil
}

func endpointAnomalies(h *view.History) []api.EndpointAnomaly {
	out := []api.EndpointAnomaly{}
	for _, name := range slices.Sorted(maps.Keys(h.Endpoints)) {
		c := h.Endpoints[name]
		a := api.EndpointAnomaly{Endpoint: name, Since: c.Since}
		if c.Slower {
			a.Slower = new(report.RegressionOf(&c))
		}
		if c.Failing || c.FailsUnjudged() {
			a.ErrorRate, a.BaselineErrorRate = report.ErrorRateOf(&c.Current), report.ErrorRateOf(&c.Baseline)
		}
		if a.Slower != nil || a.ErrorRate != nil {
			out = append(out, a)
		}
	}
	return out
}

// notable returns the endpoint to show first.
func notable(all *report.Traffic, anomalies []api.EndpointAnomaly) string {
	candidates := slices.DeleteFunc(slices.Clone(all.Endpoints), func(e callgraph.Endpoint) bool {
		return !slices.ContainsFunc(anomalies, func(a api.EndpointAnomaly) bool { return a.Endpoint == e.Name })
	})
	if len(candidates) == 0 {
		candidates = all.Endpoints
	}
	if len(candidates) == 0 {
		return ""
	}
	return slices.MaxFunc(candidates, func(a, b callgraph.Endpoint) int { return cmp.Compare(a.Total, b.Total) }).Name
}

// series makes at most limit points of some periods, which are given oldest first. It also
// returns each point's requests.
func series(periods []store.TrafficPeriod, endpoint string, limit int) (points []api.Point, calls []discovery.Calls, omitted int) {
	span := periods[len(periods)-1].From.Sub(periods[0].From)
	width := span/time.Duration(limit) + 1
	groups := groupPeriods(periods, width)
	// Builds do not blend, so each change of build can cost a point more.
	for len(groups) > limit && width <= span {
		width += width/4 + 1
		groups = groupPeriods(periods, width)
	}
	omitted = max(len(groups)-limit, 0)
	var reached time.Time
	for _, group := range groups[omitted:] {
		for i := range group {
			e := group[i].Endpoint(endpoint)
			group[i].Endpoints = nil
			if e != nil {
				group[i].Endpoints = []callgraph.Endpoint{*e}
			}
		}
		s := report.MergeTraffic(group)
		e := *cmp.Or(s.Endpoint(endpoint), &callgraph.Endpoint{})
		e.Handler = ""
		described := s.Describe(&e, nil)
		points = append(points, api.Point{
			Period: api.Period{BuildID: group[0].BuildID, From: s.From, To: s.To}, AfterGap: !reached.IsZero() && s.From.Sub(reached) > maxJoin,
			TotalCalls: described.TotalCalls, Performance: described.Performance,
		})
		calls = append(calls, discovery.CallsOf(&s.Traffic, &e))
		reached = callgraph.Later(reached, s.To)
	}
	return points, calls, omitted
}

// groupPeriods deals periods out by their build and by the step in which they begin.
// Those of processes that ran side by side stay together, so a point is of the whole service.
func groupPeriods(periods []store.TrafficPeriod, width time.Duration) (groups [][]store.TrafficPeriod) {
	type key struct {
		step  time.Duration
		build string
	}
	positions := map[key]int{}
	last := map[string]int{} // by build, its latest group
	for _, p := range periods {
		if i, found := last[p.BuildID]; found && p.Measurement != groups[i][0].Measurement && p.From.Before(groups[i][0].To) {
			groups[i] = append(groups[i], p)
			continue
		}
		k := key{p.From.Sub(periods[0].From) / width, p.BuildID}
		if _, seen := positions[k]; !seen {
			positions[k], groups = len(groups), append(groups, nil)
		}
		groups[positions[k]], last[p.BuildID] = append(groups[positions[k]], p), positions[k]
	}
	return groups
}

// markAnomalies compares each point with the usual ones before it. So it also finds anomalies
// that have passed, which a view's History does not.
func markAnomalies(points []api.Point, calls []discovery.Calls, threshold float64) {
	var usual discovery.Calls
	for i := range points {
		p := &points[i]
		// The zero times of usual lie before any epoch.
		c := discovery.Compare([]discovery.Calls{usual, calls[i]}, discovery.Epoch{Start: p.From}, threshold)
		p.Slower, p.Failing = c.Slower, c.Failing
		if !c.Slower && !c.Failing {
			usual.Latency, usual.Max = usual.Latency.Plus(calls[i].Latency), max(usual.Max, calls[i].Max)
			usual.Checked += calls[i].Checked
			usual.Errors += calls[i].Errors
		}
	}
}
