package view

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
)

// confine keeps a read to the view's service and host. Every read of measurements passes
// through it, but for SpanCalls.
func (v *View) confine(scope store.Scope) store.Scope {
	scope.Service, scope.Host = v.Service, v.Host
	return scope
}

// Measurements returns the measurements in a scope, the newest first.
func (v *View) Measurements(scope store.Scope) ([]store.Measurement, error) {
	return v.tx.Measurements(v.confine(scope))
}

// SlowCalls returns the slowest stored calls of a function.
func (v *View) SlowCalls(scope store.Scope, function string, limit int) ([]store.SlowCall, error) {
	return v.tx.SlowCalls(v.confine(scope), function, limit)
}

// Profile merges the samples in a scope.
func (v *View) Profile(scope store.Scope) (*callgraph.Profile, error) {
	p, err := v.tx.Profile(v.confine(scope))
	if err != nil {
		return nil, err
	}
	var total float64
	for i := range p.Samples {
		for _, ns := range p.Samples[i].Nanos {
			total += math.Abs(float64(ns))
		}
	}
	if total >= math.MaxInt64 {
		return nil, advice.Errorf("the goroutines' time in that window adds up to over 292 years, which is the limit; give %va %v",
			advice.Optional("a later %v, or ", advice.Since), advice.Host)
	}
	return p, nil
}

// PresentProfile returns the build's samples from a time to the selection's end.
func (v *View) PresentProfile(since time.Time) (*callgraph.Profile, error) {
	// A flush that ends at that time, as the store rounds it, is of the past.
	const rounding = time.Second / 2
	scope := store.Scope{BuildID: v.Build.ID, From: since.Add(rounding), To: v.Until}
	p, err := v.Profile(scope)
	if err != nil || p.Measured > 0 {
		return p, err
	}
	// The present itself may have been shorter than that.
	scope.From = since.Add(time.Millisecond)
	brief, err := v.Profile(scope)
	if err != nil || brief.From.After(since.Add(-rounding)) {
		return brief, err
	}
	return p, nil
}

// Measured returns the samples and timings from which edges are taken.
func (v *View) Measured() (*callgraph.Profile, []callgraph.Timing, error) {
	if graph := v.Config().Discovery().CallGraph; !graph.Enabled || !graph.DynamicAnalysis {
		v.Notes.Warn("measurements are left out, as colony.discovery.call_graph is configured")
		return &callgraph.Profile{}, nil, nil
	}
	scope, err := v.Scope()
	if err != nil {
		return nil, nil, err
	}
	profile, err := v.Profile(scope)
	if err != nil {
		return nil, nil, err
	}
	timings, err := v.Timings(scope)
	return profile, timings, err
}

// Timings returns the functions' timings in a scope, with no call counted twice.
func (v *View) Timings(scope store.Scope) ([]callgraph.Timing, error) {
	periods, err := v.tx.Timings(v.confine(scope))
	periods = sideBySide(countedOnce(periods))
	timings := make([]callgraph.Timing, len(periods))
	for i, p := range periods {
		timings[i] = p.Timing
	}
	return timings, err
}

// TimingHistory is Timings period by period, without callees.
func (v *View) TimingHistory(scope store.Scope) ([]store.TimingPeriod, error) {
	periods, err := v.tx.TimingHistory(v.confine(scope))
	return sideBySide(countedOnce(periods)), err
}

// sideBySide divides the measured time of each timing by the number of processes
// that were timed at once. Merged, they then give the whole service's rate of calls.
func sideBySide(periods []store.TimingPeriod) []store.TimingPeriod {
	overlaps := map[string]*store.Overlap{}
	for _, p := range periods {
		if overlaps[p.Function] == nil {
			overlaps[p.Function] = new(store.Overlap)
		}
		overlaps[p.Function].Add(p.Origin, p.From, p.To)
	}
	for i := range periods {
		p := &periods[i]
		p.Measured = time.Duration(float64(p.Measured) / overlaps[p.Function].Processes())
	}
	return periods
}

// Traffic returns the requests in a scope. It takes them from spans only for the time in
// which no probe saw one. A span belongs to the build that the service was then known to run.
func (v *View) Traffic(scope store.Scope) ([]store.TrafficPeriod, error) {
	if !v.HasSpans() || scope.Measurement != 0 {
		return v.tx.Traffic(v.confine(scope))
	}
	wanted := scope.BuildID
	scope.BuildID = ""
	periods, err := v.tx.Traffic(v.confine(scope))
	periods = withoutCountedTwice(periods)
	for i := range periods {
		if p := &periods[i]; store.IsOfSpans(p.BuildID) && !store.IsOfSpans(wanted) {
			p.BuildID = v.buildAt(p.To)
		}
	}
	return slices.DeleteFunc(periods, func(p store.TrafficPeriod) bool { return wanted != "" && p.BuildID != wanted }), err
}

// HasSpans reports whether spans of the service are stored.
func (v *View) HasSpans() bool {
	return len(v.builds) > 0 && store.IsOfSpans(v.builds[len(v.builds)-1].ID)
}

// buildAt returns the newest build that had been seen by some time, or else the oldest.
func (v *View) buildAt(t time.Time) string {
	binaries := v.builds[:max(len(v.builds)-1, 1)]
	if i := slices.IndexFunc(binaries, func(b store.BuildRecord) bool { return b.FirstSeen.Before(t) }); i >= 0 {
		return binaries[i].ID
	}
	return binaries[len(binaries)-1].ID
}

// withoutCountedTwice applies the rule of the store's view counted_twice to some
// periods, which are given oldest first.
func withoutCountedTwice(periods []store.TrafficPeriod) []store.TrafficPeriod {
	var starts, reaches []time.Time // of the probed periods
	var reach time.Time
	for _, p := range periods {
		if !store.IsOfSpans(p.BuildID) && slices.ContainsFunc(p.Endpoints, func(e callgraph.Endpoint) bool { return e.Latency.Total() > 0 }) {
			reach = callgraph.Later(reach, p.To)
			starts, reaches = append(starts, p.From), append(reaches, reach)
		}
	}
	return slices.DeleteFunc(periods, func(p store.TrafficPeriod) bool {
		before, _ := slices.BinarySearchFunc(starts, p.To, time.Time.Compare)
		return store.IsOfSpans(p.BuildID) && before > 0 && reaches[before-1].After(p.From)
	})
}

// SpanCalls returns the service's calls to others since some time, and the requests that the
// same spans saw. This read takes in all hosts: spans are stored under the host that received
// them, and the two ends of a call seldom share one.
func (v *View) SpanCalls(since time.Time) ([]callgraph.RemoteCall, *report.Traffic, error) {
	scope := store.Scope{From: since, To: v.Until, Service: v.Service}
	calls, err := v.tx.RemoteCalls(scope)
	if err != nil {
		return nil, nil, err
	}
	scope.BuildID = store.SpanBuild.ID
	periods, err := v.tx.Traffic(scope)
	return calls, report.MergeTraffic(periods), err
}

// countedOnce takes out of each period the calls that another measurement also timed,
// in the same process and function. The periods are given oldest first.
//
// Of two that overlap, the one with callees stays whole, or else the shorter. The other
// gives up as many calls as that one counted in their common time. This is exact if
// one measurement spans the other. The view function_metrics subtracts in the same way.
func countedOnce(periods []store.TimingPeriod) []store.TimingPeriod {
	length := func(i int) time.Duration { return periods[i].To.Sub(periods[i].From) }
	detail := func(i int) int { return min(len(periods[i].Time), 1) }
	type subject struct {
		host, function string
		pid            int
	}
	open, yieldsTo := map[subject][]int{}, map[int][]int{}
	for i := range periods {
		p := &periods[i]
		s := subject{p.Host, p.Function, p.PID}
		open[s] = slices.DeleteFunc(open[s], func(j int) bool { return !periods[j].To.After(p.From) })
		for _, j := range open[s] {
			switch {
			case periods[j].Measurement == p.Measurement || length(i) <= 0:
			case cmp.Or(cmp.Compare(detail(j), detail(i)), cmp.Compare(length(i), length(j))) >= 0:
				yieldsTo[i] = append(yieldsTo[i], j)
			default:
				yieldsTo[j] = append(yieldsTo[j], i)
			}
		}
		open[s] = append(open[s], i)
	}
	if len(yieldsTo) == 0 {
		return periods
	}

	var left []store.TimingPeriod
	for i, p := range periods {
		var common time.Duration
		var calls float64
		reached := p.From
		for _, j := range yieldsTo[i] { // which are oldest first too
			other := &periods[j]
			if part := callgraph.Earlier(p.To, other.To).Sub(callgraph.Later(reached, other.From)); part > 0 {
				common, calls = common+part, calls+float64(other.Calls)*float64(part)/float64(length(j))
				reached = other.To
			}
		}
		if common > 0 {
			if common >= length(i) {
				continue
			}
			p.Timing = p.Scaled(max(1-calls/float64(max(p.Calls, 1)), 0))
			p.Measured = max(p.Measured-common, 0)
		}
		left = append(left, p)
	}
	return left
}
