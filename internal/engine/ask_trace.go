package engine

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/uprobe"
)

// traceRound traces as many suspects as a session takes, and returns the rest.
func (a *asking) traceRound(ctx context.Context) (_ *discovery.Origin, kinds map[[2]string]Error, rest []string, err error) {
	e := a.engine
	m, err := e.newMeasurement(ctx, "trace", e.serviceProcess, AttachRequest{Target: a.target, Service: a.req.Service, Duration: a.duration, Source: Source{None: true}})
	if err != nil {
		return nil, nil, nil, err
	}
	defer m.close()
	if m.target.layout == nil {
		return nil, nil, nil, cmp.Or(m.target.noLayout, errors.New("only Go functions have errors that probe can read"))
	}
	var functions []uprobe.Function
	if err := m.target.Guard(func() error { functions = m.fallible(a.suspects); return nil }); err != nil {
		return nil, nil, nil, err
	}
	if len(functions) == 0 {
		return nil, nil, nil, errors.New("no function there returns an error that can be read")
	}
	for _, f := range functions[min(len(functions), uprobe.MaxFunctions):] {
		rest = append(rest, f.Name)
	}
	functions, _ = cut(functions, uprobe.MaxFunctions)
	m.unasked, m.logs = true, []*endpoint.Log{}
	if err := m.startSession(functions, uprobe.Options{Failures: true}); err != nil {
		return nil, nil, nil, err
	}
	if a.subject.Endpoint != "" {
		m.startRequests(true)
	}
	if err := m.begin(ctx); err != nil {
		return nil, nil, nil, err
	}
	m.run(ctx, m.session.Done(), nil)
	if err := m.finish(ctx); err != nil {
		return nil, nil, nil, err
	}
	failures, _, err := m.session.Failures()
	if err != nil {
		return nil, nil, nil, err
	}
	attempts, kinds := m.attempts(a.subject.Endpoint, functions, failures)
	origin, found := discovery.FindOrigin(attempts)
	if !found {
		a.reply.warn("%d functions were traced for %v, and none returned an error that goes with the failures", len(functions), a.duration)
		return nil, nil, nil, nil
	}
	return &origin, kinds, rest, nil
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

// attempts sorts failures into an endpoint's requests or, if there is none, into
// the outermost calls that failed. It also returns the errors by function and kind.
func (m *measurement) attempts(name string, functions []uprobe.Function, failures []uprobe.Failure) ([]discovery.Attempt, map[[2]string]Error) {
	type key struct {
		goroutine uint64
		start     int64
	}
	found, kinds := map[key]*discovery.Attempt{}, map[[2]string]Error{}
	for _, log := range m.logs {
		for request := range log.All() {
			if request.Endpoint == name && request.End != math.MaxInt64 {
				found[key{request.Goroutine, request.Start}] = &discovery.Attempt{Failed: request.Failed}
			}
		}
	}
	outermost := map[uint64]int64{} // the start of each goroutine's, going back in time
	for _, f := range slices.Backward(failures) {
		var attempt *discovery.Attempt
		for _, log := range m.logs {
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
			attempt.Failures, kinds[[2]string{failure.Function, failure.Kind}] = append(attempt.Failures, failure), errorOf(f.Error)
		}
	}
	var attempts []discovery.Attempt
	for _, attempt := range found {
		attempts = append(attempts, *attempt)
	}
	return attempts, kinds
}
