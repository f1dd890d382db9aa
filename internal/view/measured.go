package view

import (
	"math"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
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
