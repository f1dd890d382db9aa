package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

func init() { registerView(api.GetFunctionLatency, functionLatency) }

const maxSlowCalls = 10

func functionLatency(v *view.View, req api.LatencyRequest, reply *api.LatencyReply) error {
	functions, err := v.Functions()
	if err != nil {
		return err
	}
	scope, err := v.Scope()
	if err != nil {
		return err
	}
	timings, err := v.TimingHistory(scope)
	if err != nil {
		return err
	}
	// A library's function is in no index, and is known by having been timed.
	timed := &callgraph.Profile{}
	for _, t := range timings {
		timed.Frames = append(timed.Frames, callgraph.Frame{Function: t.Function})
	}
	functions, match, _, err := discovery.ResolveAnywhere(functions, timed, v.Own, req.Function)
	if err != nil {
		return err
	}
	var all callgraph.Timing
	matches, names := discovery.Matcher(functions, match), map[string]bool{}
	for i, t := range timings {
		if matches(t.Function) {
			all.Merge(&timings[i].Timing)
			names[t.Function] = true
		}
	}
	var slow []store.SlowCall
	for _, name := range slices.Sorted(maps.Keys(names)) {
		calls, err := v.SlowCalls(scope, name, maxSlowCalls)
		if err != nil {
			return err
		}
		slow = append(slow, calls...)
	}
	reply.ServiceName, reply.Period, reply.Function = v.Service, v.Period(all.From, all.To), match.Name
	fillLatency(reply, &all, slow)
	return nil
}

func fillLatency(r *api.LatencyReply, t *callgraph.Timing, slow []store.SlowCall) {
	if t.Measured > 0 {
		r.TotalCalls = &t.Calls
	}
	r.Performance, r.MaxLatencyMs, r.Histogram = report.PerformanceOf(t), api.Millis(t.Max, len(t.Latency) > 0), report.Buckets(t.Latency)
	slices.SortStableFunc(slow, func(a, b store.SlowCall) int { return cmp.Compare(b.Duration, a.Duration) })
	r.SlowOutliers = []api.Outlier{}
	for _, c := range slow[:min(len(slow), maxSlowCalls)] {
		r.SlowOutliers = append(r.SlowOutliers, report.OutlierOf(c))
	}
}
