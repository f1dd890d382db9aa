package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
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

// startTiming probes the functions that a user named.
func (m *measurement) startTiming(ctx context.Context, names []string, opts uprobe.Options) error {
	if m.target.NoLayout != nil {
		return fmt.Errorf("cannot time functions: %w", m.target.NoLayout)
	}
	var functions []uprobe.Function
	for _, name := range names {
		match, err := m.resolve(ctx, name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(functions, func(f uprobe.Function) bool { return f.Name == match.Name }) {
			continue
		}
		f, err := m.probeable(match)
		if err != nil {
			return err
		}
		functions = append(functions, f)
	}
	return m.timer.start(functions, opts)
}

// resolved is a function that a user named, in the index of the file that has it.
type resolved struct {
	discovery.Match
	index  *static.Index
	module *process.Module // nil for the executable
}

// resolve finds a function that a user named in the target's index, or else in
// its libraries.
func (m *measurement) resolve(ctx context.Context, name string) (_ resolved, err error) {
	if m.index.machine == nil {
		if m.index.machine, err = m.index.job.MachineIndex(ctx); err != nil {
			return resolved{}, err
		}
	}
	index := m.index.machine
	match, err := discovery.Resolve(index.Functions, m.run.Own.Package, name)
	_, unknown := errors.AsType[*discovery.UnknownError](err)
	if imported := err == nil && index.Functions[match.Functions[0]].Flags&static.Imported != 0; imported || unknown {
		if r, found := inLibraries(m.target, cmp.Or(match.Name, name), m.run.Own); found {
			return r, nil
		} else if imported {
			return resolved{}, fmt.Errorf("%s is in a library that pid %d has not loaded, or that cannot be read", match.Name, m.record.PID)
		}
	}
	return resolved{Match: match, index: index}, err
}

// inLibraries finds a function in the libraries that the target has loaded. An
// exact name comes first, which may also be an alias or a mangled one.
func inLibraries(t *target.Target, typed string, own discovery.Own) (resolved, bool) {
	libraries := slices.DeleteFunc(t.Modules(), func(m *process.Module) bool { return m.Binary == nil || m.Executable })
	for _, exact := range []bool{true, false} {
		for _, library := range libraries {
			r := resolved{index: &static.Index{}, module: library}
			err := library.Guard(func() (err error) {
				name := typed
				if bodies := library.Lookup(typed); len(bodies) > 0 {
					name = bodies[0].Name
				} else if exact {
					return &discovery.UnknownError{}
				}
				for _, f := range library.Funcs() {
					offset, _ := library.Binary.Offset(f.Entry)
					r.index.Functions = append(r.index.Functions, static.Function{Name: f.Name, Offset: offset, Flags: static.Native})
				}
				slices.SortStableFunc(r.index.Functions, func(a, b static.Function) int { return strings.Compare(a.Name, b.Name) })
				r.index.Functions = slices.CompactFunc(r.index.Functions, func(a, b static.Function) bool { return a.Name == b.Name })
				r.Match, err = discovery.Resolve(r.index.Functions, own.Package, name)
				return err
			})
			if err == nil {
				return r, true
			}
		}
	}
	return resolved{}, false
}

// probeable finds a function's code, and says which calls timing it will miss.
func (m *measurement) probeable(r resolved) (uprobe.Function, error) {
	index, match, bin := r.index, r.Match, m.target.Binary
	if r.module != nil {
		bin = r.module.Binary
	}
	m.run.Timed = append(m.run.Timed, report.NewTimedFunction(index, match))
	var inlinedIn []string
	for _, edge := range index.Edges {
		caller := index.Functions[edge.Caller].Name
		if edge.Kind == static.Inline && slices.Contains(match.Functions, edge.Callee) && !slices.Contains(inlinedIn, caller) {
			inlinedIn = append(inlinedIn, caller)
		}
	}

	var names []string
	for _, id := range match.Functions {
		names = append(names, index.Functions[id].Name)
	}
	f := uprobe.Function{Name: match.Name, Bodies: bodies(bin, names...), Module: r.module}
	switch {
	case len(f.Bodies) == 0:
		return f, advice.Errorf("cannot time %s: it exists only inlined into its callers; %v instead: %s",
			match.Name, advice.TraceOne, present.ListFirst(callersWithBodies(index, match.Functions)))
	case len(inlinedIn) > 0:
		m.run.Notes.Warn("%s is also inlined, and timing misses the calls made there: in %s", match.Name, present.ListFirst(inlinedIn))
	}
	return f, nil
}

// bodies returns the code of functions. A wrapper calls a body, so it is timed
// only if there is none.
func bodies(bin *dwarf.Binary, names ...string) []*dwarf.Func {
	var all []*dwarf.Func
	for _, name := range names {
		all = append(all, bin.Lookup(name)...)
	}
	isWrapper := func(f *dwarf.Func) bool { return f.Flags&dwarf.FuncWrapper != 0 }
	if real := slices.DeleteFunc(slices.Clone(all), isWrapper); len(real) > 0 {
		return real
	}
	return all
}

// callersWithBodies follows inlining upward to the functions that can be timed.
func callersWithBodies(index *static.Index, functions []int32) (names []string) {
	seen := map[int32]bool{}
	for level := functions; len(level) > 0; {
		var next []int32
		for _, edge := range index.Edges {
			if edge.Kind != static.Inline || seen[edge.Caller] || !slices.Contains(level, edge.Callee) {
				continue
			}
			seen[edge.Caller] = true
			if caller := index.Functions[edge.Caller]; caller.Offset != 0 {
				names = append(names, caller.Name)
			} else {
				next = append(next, edge.Caller)
			}
		}
		level = next
	}
	return names
}
