package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/store"
)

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
