package clickhouse

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (b *batch) addTiming(f *attempt, t *callgraph.Timing) {
	start := b.addPeriod(f, timingPeriod, t.From, t.To, t.Measured, t.Lost)
	start(timings).timing(t)
	for place := range t.Callees {
		start(callees).text(t.Function).callee(&t.Callees[place], place)
	}
}

// putTiming stores a cumulative timing.
func (b *batch) putTiming(f *attempt, t *callgraph.Timing) {
	content := new(rows).timing(t).length(len(t.Callees))
	for place := range t.Callees {
		content.callee(&t.Callees[place], place)
	}
	b.putSnapshot(f, timingSnapshot, t.Function, t.From, t.To, content)
}

func (w *rows) timing(t *callgraph.Timing) *rows {
	return w.text(t.Function).int(int64(t.Measured), lengthOf(t.From, t.To), t.Calls, t.Unfinished, t.Lost, t.Checked, t.Errors, t.InFlight, int64(t.Max)).
		histogram(t.Latency).histogram(t.Time)
}

func (r *row) timing(from, to time.Time) (t callgraph.Timing, spanned time.Duration) {
	function, measured, spanned := r.text(), r.duration(), r.duration()
	return callgraph.Timing{
		Function: function, From: from, To: to, Measured: measured, Calls: r.int(), Unfinished: r.int(), Lost: r.int(),
		Checked: r.int(), Errors: r.int(), InFlight: r.int(), Max: r.duration(), Latency: r.histogram(), Time: r.histogram(),
	}, spanned
}

func (w *rows) callee(c *callgraph.TimedCallee, place int) {
	w.text(c.Function).int(c.Calls, c.Within, c.Nanos, c.Samples, c.Margin).bool(c.Inlined).int(int64(place)).histogram(c.Time)
}

func (r *row) callee() callgraph.TimedCallee {
	c := callgraph.TimedCallee{Function: r.text(), Calls: r.int(), Within: r.int(), Nanos: r.int(), Samples: r.int(), Margin: r.int(), Inlined: r.bool()}
	r.int() // place
	c.Time = r.histogram()
	return c
}

func (s *session) Timings(scope store.Scope) ([]store.TimingPeriod, error) {
	scope, found := s.narrow(scope)
	if !found {
		return nil, s.err()
	}
	return s.timings(scope, true), s.err()
}

func (s *session) TimingHistory(scope store.Scope) ([]store.TimingPeriod, error) {
	scope, found := s.narrowService(scope)
	if !found {
		return nil, s.err()
	}
	all := s.timings(scope, false)
	for i := range all {
		all[i].Time, all[i].Callees = nil, nil
	}
	return all, s.err()
}

func (s *session) timings(scope store.Scope, withCallees bool) []store.TimingPeriod {
	all := s.periodicTimings(scope, withCallees)
	// Cumulative timings are few, and are never merged.
	snapshots := s.snapshots(scope, timingSnapshot)
	for _, snap := range snapshots {
		if snap.inScope {
			t, _ := snap.timing(snap.from, snap.to)
			t.Callees = array(&snap.row, snap.callee)
			all = append(all, store.TimingPeriod{Origin: snap.Origin, Timing: t})
		}
	}
	slices.SortStableFunc(all, func(a, b store.TimingPeriod) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Measurement, b.Measurement), cmp.Compare(a.Function, b.Function),
			cmp.Compare(a.BuildID, b.BuildID), a.To.Compare(b.To))
	})
	s.checkSnapshots(snapshots)
	return all
}

func (s *session) periodicTimings(scope store.Scope, withCallees bool) (all []store.TimingPeriod) {
	h := s.openHistory(scope, timingPeriod)
	if h == nil {
		return nil
	}
	type timingKey struct {
		periodKey
		function string
	}
	position := map[timingKey]int{}
	h.read(timings, "1", "", func(key periodKey, from, to time.Time, r *row) {
		t, spanned := r.timing(from, to)
		position[timingKey{key, t.Function}] = len(all)
		all = append(all, store.TimingPeriod{Origin: h.origin(key, spanned), Timing: t})
	})
	if !withCallees {
		return all
	}
	h.read(callees, "1", "place", func(key periodKey, _, _ time.Time, r *row) {
		i, found := position[timingKey{key, r.text()}]
		if c := r.callee(); found {
			all[i].Callees = append(all[i].Callees, c)
		}
	})
	return all
}
