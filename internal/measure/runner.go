// Package measure runs probe's instruments on one process of this host: the samplers, the
// timing of functions and the counting of requests. It flushes what they find to the store
// as it goes, and returns the whole as a report.Run.
package measure

import (
	"cmp"
	"context"
	"runtime/debug"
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

// Trace times functions until the request's duration is over. The end of ctx, of the process
// or of the probe budget ends it early, which is no error.
func (r *Runner) Trace(ctx context.Context, s Subject, req api.TraceRequest) (*report.Run, error) {
	m, err := r.startTrace(ctx, s, req)
	if err != nil {
		return nil, err
	}
	defer m.close()
	m.measureUntil(ctx, m.timer.session.Done(), nil)
	m.finish(ctx)
	return new(m.run), nil // a copy, so that the rest of m can be freed
}

func (r *Runner) startTrace(ctx context.Context, s Subject, req api.TraceRequest) (*measurement, error) {
	m, err := r.open(ctx, s, options{"trace", req.Target, req.Service, noSource, req.Duration})
	if err != nil {
		return nil, err
	}
	// The measurement's clock ends the session; its own limit is the backstop.
	err = m.startTiming(ctx, req.Functions, req.Options())
	if err == nil && req.Callees {
		// Samples fill in the inlined callees, and say what each callee waits for.
		err = m.startSampling(sampler.DefaultCPUHz)
	}
	if err == nil {
		err = m.begin(ctx)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// Tracer is a trace whose caller drives it, as a debug session does.
type Tracer struct{ m *measurement }

// StartTracer places the probes. The caller must then call Trace and Release.
func (r *Runner) StartTracer(ctx context.Context, s Subject, req api.SessionRequest) (Tracer, error) {
	m, err := r.startTrace(ctx, s, api.TraceRequest{Target: req.Service, Functions: []string{req.Function}, TimingOptions: req.TimingOptions})
	if err == nil {
		m.observer = api.Observer{} // whose call is about to return
	}
	return Tracer{m}, err
}

// Owner returns the user whose process is traced.
func (t Tracer) Owner() int { return t.m.target.Owner }

// Inspect calls fn with what has been found so far.
func (t Tracer) Inspect(fn func(*report.Run)) (err error) {
	m := t.m
	m.mu.Lock()
	ended := m.ended
	m.mu.Unlock()
	if !ended {
		err = m.collect()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fn(&m.run)
	return err
}

// Progress returns the counts so far.
func (t Tracer) Progress() api.Progress { return t.m.progress() }

// Trace returns once the probes are gone and the results stored. The end of ctx hastens that.
func (t Tracer) Trace(ctx context.Context) error {
	t.m.measureUntil(ctx, t.m.timer.session.Done(), nil)
	return t.m.halt(ctx)
}

// Release waits for the index, and closes the target.
func (t Tracer) Release(ctx context.Context) {
	t.m.index.await(ctx, api.Observer{})
	t.m.close()
}

const (
	// Until it has an anomaly window of history, a service is recorded in periods
	// this short, so that a change soon after the start can still be placed.
	earlyPeriod = 10 * time.Second
	// repickEvery is how often the functions that are timed are chosen anew.
	repickEvery = time.Hour
)

// Watch measures a process for the daemon, until it or ctx ends. Its warnings go to the log.
func (r *Runner) Watch(ctx context.Context, locate target.Locator, w config.Watch, log func(format string, args ...any)) error {
	source := indexer.Source{Source: api.Source{Dir: w.Source, None: w.Source == ""}, Configured: true}
	m, err := r.open(ctx, Subject{access.Unrestricted, locate}, options{kind: store.Continuous, service: w.Service, source: source})
	if err != nil {
		return err
	}
	defer m.close()
	probes := !bool(w.NoUprobes) && m.target.NoLayout == nil
	if probes {
		m.startRequests(false)
	}
	if err := m.startSampling(int(r.Config.Serve.Hz)); err != nil {
		return err
	}
	if err := m.begin(ctx); err != nil {
		return err
	}
	log("watching %s (pid %d, build %.12s)", m.record.Service, m.record.PID, m.record.BuildID)
	m.runContinuously(ctx, probes, log)
	err = m.halt(ctx)
	m.logWarnings(log)
	return err
}

func (m *measurement) runContinuously(ctx context.Context, probes bool, log func(format string, args ...any)) {
	interval := time.Duration(m.runner.Config.Serve.FlushInterval)
	window := time.Duration(m.runner.Config.Discovery().AutoContext.AnomalyWindow)
	indexed, picked, flushed := m.index.done, m.record.From, m.record.From
	flushNow := func() {
		if err := m.flush(ctx); err != nil && ctx.Err() == nil {
			m.warnOfFlush(err)
		}
	}
	for next := time.After(min(earlyPeriod, interval)); ; {
		select {
		case <-ctx.Done():
			return
		case <-m.sampler.Done():
			return
		case <-indexed:
			indexed = nil
			for _, warning := range m.index.notes.Warnings {
				m.warn("%s", warning)
			}
			if m.index.err != nil {
				m.warn("indexing failed: %v", m.index.err)
			}
		case <-m.full():
			flushNow()
			debug.FreeOSMemory()
		case <-next:
			period := interval
			if time.Since(m.record.From) < window {
				period = min(earlyPeriod, interval)
			}
			next = time.After(period)
			due := time.Since(flushed) > interval-period/2
			// Timing that has ended by itself is tried again after a window, with a flush.
			retry := due && time.Since(picked) > window
			if probes && (m.needsTiming(retry) || time.Since(picked) > repickEvery) {
				m.retime()
				picked = time.Now()
			} else if !due {
				_ = m.collect() // the next flush meets the same error
				m.mu.Lock()
				due = m.buffer.Large()
				m.mu.Unlock()
			}
			if due {
				flushNow()
				m.mu.Lock()
				m.run.Samples, flushed = callgraph.Digest{}, time.Now()
				m.mu.Unlock()
			}
		}
		m.logWarnings(log)
	}
}

// retime chooses the functions to time again.
func (m *measurement) retime() {
	if old := m.timer.session; old != nil {
		_ = m.collect()
		m.mu.Lock()
		m.timer.session, m.run.Results = nil, nil
		m.mu.Unlock()
		old.Close()
	}
	m.timeBusiest()
}

// needsTiming reports whether there are no probes on functions yet, or they were taken
// away. With retry, it is also true if their session has ended.
func (m *measurement) needsTiming(retry bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.timer.session == nil || slices.ContainsFunc(m.run.Results, wasRemoved) || retry && isClosed(m.timer.session.Done())
}

// logWarnings moves the warnings to the log, but for one that only repeats the last.
func (m *measurement) logWarnings(log func(format string, args ...any)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, warning := range m.run.Notes.Warnings {
		if warning != m.lastLogged {
			log("%s: %s", m.record.Service, warning)
		}
		m.lastLogged = warning
	}
	m.run.Notes = api.Notes{}
}
