package measure

import (
	"cmp"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
	"github.com/probe/probe/internal/uprobe"
)

const (
	// warmUp is how long attach samples before it picks functions to time.
	warmUp = 1500 * time.Millisecond
	// maxUnasked is how many it picks.
	maxUnasked = 6
)

// timer is the instrument that times functions. It keeps its results in the run.
type timer struct {
	target *target.Target
	run    *report.Run
	budget float64
	totals *flush.Totals

	session    *uprobe.Session // nil if nothing is timed
	overBudget map[string]bool // the session's functions that went over the budget
}

func (t *timer) continuous() bool { return t.run.Measurement.Kind == store.Continuous }

func (t *timer) start(functions []uprobe.Function, opts uprobe.Options) (err error) {
	opts.Layout, opts.Budget = t.target.Layout, t.budget
	t.overBudget = map[string]bool{}
	t.session, err = uprobe.Start(t.target.Image, functions, opts)
	return err
}

// timeBusiest probes the service's own functions on the paths that have done most work so
// far. Nobody asked for that, so its failure is only a warning.
func (m *measurement) timeBusiest() {
	err := m.collect()
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		err = m.target.Guard(m.timer.startBusiest)
	}
	if err != nil && m.target.Process.Alive() {
		m.run.Notes.Warn("no functions were timed: %v", err)
	}
}

func (t *timer) startBusiest() error {
	t.run.Unasked = true
	if functions := t.busiest(); len(functions) > 0 {
		return t.start(functions, uprobe.Options{Unasked: true, Endless: t.continuous()})
	}
	return nil
}

func (t *timer) busiest() (functions []uprobe.Function) {
	for _, path := range discovery.Summarise(t.run.Samples.Profile(), t.run.Own).Paths {
		steps := slices.SortedStableFunc(path.All(), func(a, b *discovery.Step) int { return cmp.Compare(b.Wall.Duration(), a.Wall.Duration()) })
		for _, step := range steps {
			name := step.Frame.Function
			chosen := slices.ContainsFunc(functions, func(f uprobe.Function) bool { return f.Name == name })
			if chosen || len(functions) == maxUnasked || !step.Own || step.Frame.Inlined || step.Frame.Module != "" {
				continue
			}
			code := bodies(t.target.Binary, name)
			if len(code) > 0 && !slices.ContainsFunc(code, func(f *dwarf.Func) bool { return uprobe.Timeable(t.target.Binary, f) != nil }) {
				functions = append(functions, uprobe.Function{Name: name, Bodies: code})
			}
		}
	}
	return functions
}

// collect brings the run's results up to date. For a continuous measurement it
// returns what they have gained.
func (t *timer) collect() (gained []callgraph.Timing, err error) {
	earlier := t.run.Results
	if t.run.Results, err = t.session.Results(); err != nil {
		t.run.Results = earlier
		return nil, err
	}
	for _, r := range t.run.Results {
		if r.Stop.Cause == uprobe.OverBudget && !t.overBudget[r.Function] {
			t.overBudget[r.Function] = true
			t.totals.AddTrip(t.run.Measurement.Service)
		}
	}
	if !t.run.Unasked {
		for i := range t.run.Timed {
			t.run.Results[i].Fill(t.run.Samples.Profile(), t.run.Timed[i].Matches)
		}
		return nil, nil
	}
	if i := slices.IndexFunc(t.run.Results, wasRemoved); i >= 0 && !slices.ContainsFunc(earlier, wasRemoved) {
		t.run.Notes.Warn("timing ended at %s: %s", t.run.Results[i].To.Format(time.TimeOnly), t.run.Results[i].Stop.Reason)
	}
	// A function that was dropped was timed for a moment, at the probes' own
	// pace, and one with no calls is a loop that began long ago.
	t.run.Results = slices.DeleteFunc(t.run.Results, func(r uprobe.Result) bool { return r.Stop.Cause == uprobe.OverBudget || r.Calls == 0 })
	if !t.continuous() {
		return nil, nil
	}
	for _, r := range t.run.Results {
		if i := slices.IndexFunc(earlier, func(old uprobe.Result) bool { return old.Function == r.Function }); i >= 0 {
			r.Timing = r.Since(&earlier[i].Timing)
		}
		if r.Measured > 0 {
			gained = append(gained, r.Timing)
		}
	}
	return gained, nil
}

func wasRemoved(r uprobe.Result) bool { return r.Stop.Cause == uprobe.Removed }

// distortsSamples reports whether the samples were taken while probes on call sites
// took much of a function's time. Stored, they would spoil those of other runs.
func (t *timer) distortsSamples() bool {
	return slices.ContainsFunc(t.run.Results, func(r uprobe.Result) bool { return r.Distorted() })
}

// storable returns what may be stored of the results so far.
func (t *timer) storable() (timings []callgraph.Timing, slow []store.SlowCall) {
	for _, r := range t.run.Results {
		if r.Slowed() {
			continue
		}
		timing := r.Undistorted()
		timings = append(timings, timing)
		if len(timing.Latency) > 0 {
			for _, outlier := range r.Outliers {
				slow = append(slow, report.SlowCallOf(r.Function, outlier))
			}
		}
	}
	return timings, slow
}
