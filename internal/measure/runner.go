// Package measure runs probe's instruments on one process of this host: the samplers, the
// timing of functions and the counting of requests. It flushes what they find to the store
// as it goes, and returns the whole as a report.Run.
package measure

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/symbols"
	"github.com/probe/probe/internal/target"
	"github.com/probe/probe/internal/uprobe"
)

// Runner starts measurements, and knows those that are running.
type Runner struct {
	Store store.Database
	// StorePath names the store in the same way for every run of probe.
	StorePath string
	Config    config.Config
	Finder    *target.Finder
	Indexer   *indexer.Indexer
	Writer    *flush.Writer
	Totals    *flush.Totals

	live concurrent.List[*measurement]
}

// Subject says whose request a measurement is, and how its process is found.
type Subject struct {
	Permit access.Permit
	Locate target.Locator
}

const (
	// FreshEnough is how old the stored measurements that a query reads may be.
	FreshEnough = time.Second
	// RefreshPatience is how long a query waits for what would make them fresh.
	RefreshPatience = 3 * time.Second
)

// Refresh stores what is being measured of a service, or of any if that is not the name of
// one. Flushes can then be rare, and queries still see the present.
func (r *Runner) Refresh(ctx context.Context, permit access.Permit, service string) {
	live := r.live.All()
	named := slices.ContainsFunc(live, func(m *measurement) bool { return m.record.Service == service })
	// Flushes that are made together share a transaction.
	var flushing sync.WaitGroup
	defer flushing.Wait()
	for _, m := range live {
		if named && m.record.Service != service || !permit.Allows(m.record.Service, m.target.Owner) {
			continue
		}
		flushing.Go(func() {
			// The measurement's own next flush reports a lasting failure.
			_ = panics.Catch(func() error { return m.flushIfStale(ctx) })
		})
	}
}

// CatchUp brings the totals of the watched processes up to date, without the cost of a flush.
func (r *Runner) CatchUp(permit access.Permit) {
	for _, m := range r.live.All() {
		if m.continuous() && permit.Allows(m.record.Service, m.target.Owner) {
			m.collectIfOlder(FreshEnough, true)
		}
	}
}

// AttachOptions are the parts of an attach that no caller chooses.
type AttachOptions struct {
	// WantRequests gives the probes on requests the whole budget.
	WantRequests bool
	// Run is the key of the colony's run that this is part of, if any.
	Run string
}

// Attach samples and times a process until the request's duration is over. The end of ctx
// or of the process ends it early, which is no error.
func (r *Runner) Attach(ctx context.Context, s Subject, req api.AttachRequest, opts AttachOptions) (*report.Run, error) {
	m, err := r.open(ctx, s, options{"attach", req.Target, req.Service, indexer.Source{Source: req.Source}, req.Duration})
	if err != nil {
		return nil, err
	}
	defer m.close()
	m.record.Run = opts.Run
	if err := m.index.job.CheckGivenSource(); err != nil {
		return nil, err
	}
	if req.Focus != "" {
		match, err := m.resolve(ctx, req.Focus)
		if err != nil {
			return nil, err
		}
		m.run.Focus = new(report.NewTimedFunction(match.index, match.Match))
	}

	var warmedUp func()
	switch {
	case len(req.Functions) > 0:
		if err := m.startTiming(ctx, req.Functions, uprobe.Options{}); err != nil {
			return nil, err
		}
	case m.target.NoLayout != nil:
		m.run.Notes.Warn("%v; so there are CPU samples alone, without waiting time, timing or requests", m.target.NoLayout)
	case !req.NoUprobes && (req.Duration == 0 || req.Duration > warmUp+time.Second/2):
		warmedUp = m.timeBusiest
	}
	if !req.NoUprobes {
		m.startRequests(opts.WantRequests)
	}
	if err := m.startSampling(cmp.Or(req.Hz, sampler.DefaultCPUHz)); err != nil {
		return nil, err
	}
	if err := m.begin(ctx); err != nil {
		return nil, err
	}
	m.cutWatch()
	m.measureUntil(ctx, m.sampler.Done(), warmedUp)
	m.cutWatch()
	m.finish(ctx)
	m.noteInterpreter()
	m.run.Notes.Warnings = slices.Concat(m.run.Notes.Warnings, m.target.Warnings(), m.target.LibraryWarnings())
	if m.timer.session != nil && m.record.To.Sub(m.record.From) > uprobe.MaxDuration {
		m.run.Notes.Warn("timing ended after %.0f s, the limit of one session", uprobe.MaxDuration.Seconds())
	}
	return new(m.run), nil // a copy, so that the rest of m can be freed
}

// noteInterpreter says what the frames of an interpreter or a JIT are.
func (m *measurement) noteInterpreter() {
	p := m.target.Process
	compiles := slices.ContainsFunc(m.run.Samples.Profile().Frames, func(f callgraph.Frame) bool { return f.Module == callgraph.JITModule })
	if !compiles && !p.Interpreted() {
		return
	}
	switch path, found, problem := symbols.New(m.target.Image).PerfMap(); {
	case problem != "":
		m.warn("code that %s compiled as it ran has no names: %s", m.record.Service, problem)
	case found:
		m.warn("code that %s compiled as it ran is named from %s; the other frames are the runtime's own", m.record.Service, path)
	default:
		m.warn("%s runs a script or compiles code as it goes, so the frames are the runtime's own. A perf map file would name the rest, "+
			"as `node --perf-basic-prof` and `python -X perf` write one; if it started a program, give that one's pid", m.record.Service)
	}
}
