package measure

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/uprobe"
)

// ErrorQuery asks which of some functions fail in the requests that do.
type ErrorQuery struct {
	Suspects []string      `json:"suspects"`
	Endpoint string        `json:"endpoint"` // empty for work outside requests
	Duration time.Duration `json:"duration_ns"`
}

// FindErrors traces as many suspects as a session takes, in the process that name means.
func (r *Runner) FindErrors(ctx context.Context, s Subject, name, service string, query ErrorQuery) (*report.ErrorsFound, error) {
	m, err := r.open(ctx, s, options{"trace", name, service, noSource, Bounded(query.Duration)})
	if err != nil {
		return nil, err
	}
	defer m.close()
	if m.target.Layout == nil {
		return nil, cmp.Or(m.target.NoLayout, errors.New("only Go functions have errors that probe can read"))
	}
	var functions []uprobe.Function
	if err := m.target.Guard(func() error { functions = m.fallible(query.Suspects); return nil }); err != nil {
		return nil, err
	}
	if len(functions) == 0 {
		return nil, errors.New("no function there returns an error that can be read")
	}
	found := &report.ErrorsFound{Kinds: map[string]map[string]api.Error{}, Traced: min(len(functions), uprobe.MaxFunctions)}
	for _, f := range functions[found.Traced:] {
		found.Rest = append(found.Rest, f.Name)
	}
	functions = functions[:found.Traced]
	m.run.Unasked = true
	if err := m.timer.start(functions, uprobe.Options{Failures: true}); err != nil {
		return nil, err
	}
	if query.Endpoint != "" {
		m.startRequests(true)
	}
	if m.requests != nil {
		m.requests.keepLogs = true
	}
	if err := m.begin(ctx); err != nil {
		return nil, err
	}
	m.measureUntil(ctx, m.timer.session.Done(), nil)
	m.finish(ctx)
	failures, _, err := m.timer.session.Failures()
	if err != nil {
		return nil, err
	}
	var logs []*endpoint.Log
	if m.requests != nil {
		logs = m.requests.logs
	}
	sortFailures(logs, query.Endpoint, functions, failures, found)
	return found, nil
}

// fallible returns those of some functions whose errors can be read.
func (m *measurement) fallible(names []string) (functions []uprobe.Function) {
	var all []*dwarf.Func
	for _, name := range names {
		all = append(all, bodies(m.target.Binary, name)...)
	}
	for i, readable := range uprobe.ReturnsError(m.target.Binary, all...) {
		if fn := all[i]; readable && fn.Flags&dwarf.FuncWrapper == 0 {
			functions = append(functions, uprobe.Function{Name: fn.Name, Bodies: []*dwarf.Func{fn}})
		}
	}
	return functions
}

// sortFailures sorts failures into an endpoint's requests or, if there is none, into
// the outermost calls that failed. It adds those to into, with an example of each error.
func sortFailures(logs []*endpoint.Log, name string, functions []uprobe.Function, failures []uprobe.Failure, into *report.ErrorsFound) {
	type key struct {
		goroutine uint64
		start     int64
	}
	found := map[key]*discovery.Attempt{}
	for _, log := range logs {
		for request := range log.All() {
			if request.Endpoint == name && request.End != math.MaxInt64 {
				found[key{request.Goroutine, request.Start}] = &discovery.Attempt{Failed: request.Failed}
			}
		}
	}
	outermost := map[uint64]int64{} // the start of each goroutine's, going back in time
	for _, f := range slices.Backward(failures) {
		var attempt *discovery.Attempt
		for _, log := range logs {
			for _, goroutine := range []uint64{f.Goroutine, f.Parent} {
				if request, ok := log.At(goroutine, f.End); ok {
					attempt = cmp.Or(attempt, found[key{request.Goroutine, request.Start}])
				}
			}
		}
		if name == "" {
			if start, ok := outermost[f.Goroutine]; !ok || f.Start < start {
				outermost[f.Goroutine], found[key{f.Goroutine, f.Start}] = f.Start, &discovery.Attempt{Failed: true}
			}
			attempt = found[key{f.Goroutine, outermost[f.Goroutine]}]
		}
		if attempt != nil {
			failure := discovery.Failure{Function: functions[f.Function].Name, Kind: f.Error.Type, Start: f.Start, End: f.End}
			if f.Error.IsSentinel {
				failure.Kind = cmp.Or(f.Error.Sentinel, f.Error.Text, f.Error.Type)
			}
			attempt.Failures = append(attempt.Failures, failure)
			into.Note(failure.Function, failure.Kind, report.ErrorOf(f.Error))
		}
	}
	for _, attempt := range found {
		into.Attempts = append(into.Attempts, *attempt)
	}
}

// Bounded limits a measurement that another host asked for, which may not be
// there to stop it.
func Bounded(d time.Duration) time.Duration {
	if d <= 0 || d > api.MaxMeasuring {
		return api.MaxMeasuring
	}
	return d
}
