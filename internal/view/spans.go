package view

import (
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
)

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
