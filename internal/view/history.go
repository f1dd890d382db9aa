package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
)

// History is what was timed of a service lately, over all its builds.
type History struct {
	Epoch        discovery.Epoch
	Measurements []store.Measurement // the newest first
	// Endpoints and Functions compare each one's present with its past.
	Endpoints, Functions map[string]discovery.Change

	traffic []store.TrafficPeriod
}

// History reads the service's recent past, and compares the present with it.
func (v *View) History() (_ *History, err error) {
	h := &History{}
	if h.Measurements, err = v.Measurements(store.Scope{To: v.Until}); err != nil {
		return nil, err
	}
	settings := v.Config().Discovery().AutoContext
	var runs, broad []discovery.Run
	sources := map[int64]discovery.Source{} // by measurement
	for _, r := range runsOf(h.Measurements) {
		runs = append(runs, discovery.Run{From: r.from, To: v.Clip(r.to), Current: r.buildID == v.Build.ID})
		// A trace is too narrow to be "the latest measurement", unless there is no other.
		if r.kind != "trace" {
			broad = append(broad, runs[len(runs)-1])
		}
		for i := range r.members {
			sources[r.members[i].ID] = r.sourceOf(&r.members[i])
		}
	}
	if !slices.ContainsFunc(broad, func(r discovery.Run) bool { return r.Current }) {
		broad = runs
	}
	if v.HasSpans() && !slices.ContainsFunc(h.Measurements, func(m store.Measurement) bool { return m.Kind == store.Continuous }) {
		// Without a daemon that watches it, spans are its only unbroken history.
		received, err := v.Measurements(store.Scope{BuildID: store.SpanBuild.ID, To: v.Until})
		if err != nil {
			return nil, err
		}
		for _, m := range received {
			broad = append(broad, discovery.Run{From: m.From, To: v.Clip(m.To), Current: v.buildAt(v.Clip(m.To)) == v.Build.ID})
		}
		h.Measurements = append(h.Measurements, received...)
	}
	h.Epoch = discovery.FindEpoch(broad, time.Duration(settings.AnomalyWindow))
	if !v.Since.IsZero() {
		h.Epoch = discovery.Epoch{Start: v.Since}
	}

	// The baseline ends where measuring last did, however long ago that was.
	var lastBefore time.Time
	for _, m := range h.Measurements {
		if end := callgraph.Earlier(m.To, h.Epoch.Start); m.From.Before(h.Epoch.Start) && end.After(lastBefore) {
			lastBefore = end
		}
	}
	scope := store.Scope{From: cmp.Or(lastBefore, h.Epoch.Start).Add(-discovery.BaselineSpan), To: v.Until}
	if h.traffic, err = v.Traffic(scope); err != nil {
		return nil, err
	}
	belongs := func(buildID string, from, to time.Time) bool {
		return buildID == v.Build.ID || !h.Epoch.Holds(from, to)
	}
	h.traffic = slices.DeleteFunc(h.traffic, func(p store.TrafficPeriod) bool { return !belongs(p.BuildID, p.From, p.To) })
	if !settings.Enabled {
		return h, nil
	}
	timings, err := v.TimingHistory(scope)
	if err != nil {
		return nil, err
	}

	leads := clockLeads(h.Measurements)
	placed := func(c discovery.Calls, measurement int64) discovery.Calls {
		c.From, c.To, c.Source = c.From.Add(-leads[measurement]), c.To.Add(-leads[measurement]), sources[measurement]
		return c
	}
	endpoints, functions := map[string][]discovery.Calls{}, map[string][]discovery.Calls{}
	for _, p := range h.traffic {
		for _, e := range p.Endpoints {
			endpoints[e.Name] = append(endpoints[e.Name], placed(discovery.CallsOf(&p.Traffic, &e), p.Measurement))
		}
	}
	for _, t := range timings {
		if belongs(t.BuildID, t.From, t.To) {
			calls := discovery.Calls{From: t.From, To: t.To, Latency: t.Latency, Max: t.Max, Checked: t.Checked, Errors: t.Errors}
			functions[t.Function] = append(functions[t.Function], placed(calls, t.Measurement))
		}
	}
	compare := func(series map[string][]discovery.Calls, threshold float64) map[string]discovery.Change {
		changes := map[string]discovery.Change{}
		for name, periods := range series {
			slices.SortStableFunc(periods, func(a, b discovery.Calls) int { return a.From.Compare(b.From) })
			changes[name] = discovery.Compare(periods, h.Epoch, threshold)
		}
		return changes
	}
	h.Endpoints = compare(endpoints, float64(settings.AnomalyThreshold))
	h.Functions = compare(functions, min(float64(settings.AnomalyThreshold), discovery.FunctionThreshold))
	return h, nil
}

// Since returns where the present begins for an endpoint.
func (h *History) Since(endpoint string) time.Time {
	return cmp.Or(h.Endpoints[endpoint].Since, h.Epoch.Start)
}

// Between returns the traffic from one time to another, or to the end if that is zero.
func (h *History) Between(from, to time.Time) *report.Traffic {
	var periods []store.TrafficPeriod
	for _, p := range h.traffic {
		if (discovery.Epoch{Start: from}).Holds(p.From, p.To) && (to.IsZero() || !(discovery.Epoch{Start: to}).Holds(p.From, p.To)) {
			periods = append(periods, p)
		}
	}
	return report.MergeTraffic(periods)
}

// serviceRun is the measurements of one kind and build that count as one: those that
// one command began, and those that went on at the same time.
type serviceRun struct {
	kind, buildID string
	from, to      time.Time // by the clock of the host that began first
	members       []store.Measurement
}

// clockLeads returns, by ID, how long after its command's first measurement each of the
// others seems to have begun. They began together, so that is the lead of its host's clock.
func clockLeads(measurements []store.Measurement) map[int64]time.Duration {
	began := map[string]time.Time{}
	for _, m := range measurements {
		if first, seen := began[m.Run]; m.Run != "" && (!seen || m.From.Before(first)) {
			began[m.Run] = m.From
		}
	}
	leads := map[int64]time.Duration{}
	for _, m := range measurements {
		if m.Run != "" {
			leads[m.ID] = m.From.Sub(began[m.Run])
		}
	}
	return leads
}

// runsOf groups a service's measurements, which are given newest first. So are the runs.
func runsOf(measurements []store.Measurement) (runs []*serviceRun) {
	leads := clockLeads(measurements)
	var singles []*serviceRun
	for _, m := range slices.Backward(measurements) {
		singles = append(singles, &serviceRun{m.Kind, m.BuildID, m.From.Add(-leads[m.ID]), m.To.Add(-leads[m.ID]), []store.Measurement{m}})
	}
	slices.SortStableFunc(singles, func(a, b *serviceRun) int { return a.from.Compare(b.from) })
	last := map[[2]string]*serviceRun{}
	for _, r := range singles {
		key := [2]string{r.kind, r.buildID}
		if open := last[key]; open != nil && (r.from.Before(open.to) || r.from.Equal(open.from)) {
			open.absorb(r)
		} else {
			last[key], runs = r, append(runs, r)
		}
	}
	slices.Reverse(runs)
	return runs
}

func (r *serviceRun) absorb(other *serviceRun) {
	r.from, r.to, r.members = callgraph.Earlier(r.from, other.from), callgraph.Later(r.to, other.to), append(r.members, other.members...)
}

func (r *serviceRun) ids() store.IDSet {
	var ids []int64
	for _, m := range r.members {
		ids = append(ids, m.ID)
	}
	return store.NewIDSet(ids...)
}

// oldSeekInterval is how long the first release could take to find a watched process.
const oldSeekInterval = 30 * time.Second

// sourceOf returns a member's process. If its start was not recorded, it is taken to
// have been there when the run began, unless a watch would have found it then.
func (r *serviceRun) sourceOf(m *store.Measurement) discovery.Source {
	assumed := r.from
	if m.Kind == store.Continuous {
		assumed = callgraph.Later(r.from, m.From.Add(-oldSeekInterval))
	}
	return discovery.Source{Process: discovery.Process{Host: m.Host, BuildID: m.BuildID, PID: m.PID}, Started: cmp.Or(m.Started, assumed)}
}
