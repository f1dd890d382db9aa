package measure

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

// measurement is one run of the instruments on one process, from its start to its last flush.
type measurement struct {
	runner   *Runner
	permit   access.Permit
	target   *target.Target
	observer api.Observer
	duration time.Duration

	sampler  *sampler.Sampler // nil if nothing is sampled
	requests *requestCounter  // nil if no requests are counted
	index    backgroundIndex
	watched  *target.Watched // its entry in the watchlist, if it is continuous

	// storing is held through a flush, and taken before mu.
	storing sync.Mutex
	queue   *flush.Queue
	stored  time.Time // when the last flush ended

	// mu guards what follows once the measurement has begun.
	mu  sync.Mutex
	run report.Run
	// record is the run's. Only its end and its counts change once the measurement has begun.
	record     *store.Measurement
	timer      timer
	buffer     flush.Buffer
	ended      bool
	lastLogged string // a continuous measurement's last warning
}

// options are what every kind of measurement takes.
type options struct {
	kind            string
	target, service string
	source          indexer.Source
	duration        time.Duration // 0 if there is no set end
}

var noSource = indexer.Source{Source: api.Source{None: true}}

// open finds the process, and starts no instrument yet. The caller must close the measurement.
func (r *Runner) open(ctx context.Context, s Subject, opts options) (*measurement, error) {
	// Measuring takes this right, also within an operation that needs less.
	permit := s.Permit.For(access.Probe)
	t, err := r.Finder.Open(ctx, permit, s.Locate, opts.target)
	if err != nil {
		return nil, err
	}
	var job *indexer.Job
	if err = t.ReadLayout(); err == nil {
		job, err = r.Indexer.NewJob(t.Binary, opts.source, cmp.Or(opts.service, t.Service))
	}
	if err != nil {
		t.Release()
		return nil, err
	}
	m := &measurement{
		runner: r, permit: permit, target: t, observer: api.ObserverOf(ctx), duration: opts.duration,
		index: backgroundIndex{job: job, routed: make(chan struct{})}, queue: r.Writer.NewQueue(permit),
		run: report.Run{Build: job.Build, Own: indexer.Own(r.Config, job.GuessOwn()), Native: t.Go == nil},
	}
	m.record = &m.run.Measurement
	*m.record = store.Measurement{
		Key: rand.Text(), Kind: opts.kind, Service: opts.service, BuildID: job.Build.ID,
		Host: r.Finder.Host, PID: t.Process.PID, Started: t.StartedAt(),
	}
	m.timer = timer{target: t, run: &m.run, budget: r.budget(), totals: r.Totals}
	job.OwnKnown = m.setOwn
	return m, nil
}

// budget is the part of a processor that probes may take from a target.
func (r *Runner) budget() float64 { return float64(r.Config.Probes.BudgetPct) / 100 }

func (m *measurement) continuous() bool { return m.record.Kind == store.Continuous }

// setOwn tells a measurement its build's own code, unless that is empty.
func (m *measurement) setOwn(ownCode string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ownCode != "" && ownCode != m.run.Build.OwnCode {
		m.run.Build.OwnCode = ownCode
		m.run.Own = indexer.Own(m.runner.Config, m.run.Build)
	}
}

func (m *measurement) startSampling(cpuHz int) (err error) {
	wallHz := max(cpuHz/2, 1)
	m.record.CPUHz = cpuHz
	if m.target.NoLayout == nil {
		m.record.WallHz = wallHz
	}
	m.sampler, err = sampler.Start(m.target.Image, sampler.Options{Layout: m.target.Layout, CPUHz: cpuHz, WallHz: wallHz, Labelled: m.requests != nil})
	m.run.Sampled = err == nil
	return err
}

// begin records the measurement, whose instruments are running already, and starts to
// index behind it.
func (m *measurement) begin(ctx context.Context) error {
	if m.observer.Running != nil {
		m.observer.Running()
	}
	r, now := m.runner, time.Now()
	m.record.From, m.record.To, m.stored = now, now, now
	first, err := m.register(ctx)
	if err != nil {
		return err
	}
	if files := r.Store.SetAside(); files != nil {
		m.warn("%d earlier writes could not be stored, and were set aside as %s; delete them to end this note", len(files), present.ListFirst(files))
	}
	record := *m.record // which a query's refresh may change from here on
	r.live.Add(m)
	if m.continuous() {
		m.watched = &target.Watched{
			Service: record.Service, BuildID: record.BuildID, PID: record.PID, Owner: m.target.Owner, Since: now, Process: m.target.Process,
		}
		r.Finder.Watchlist.Add(m.watched)
	}
	r.Writer.Report(m.permit, first)
	m.observer.TellAttached(record.Service, record.PID)
	m.index.start(ctx, r.Indexer, record, m.requests)
	return nil
}

func (m *measurement) claim() indexer.Claim {
	return indexer.ClaimOf(m.target, m.permit, m.record.Service, m.index.job.Build)
}

// register stores the measurement's record, and returns its first flush. If the store is
// busy, that flush waits in the spool, and the service keeps its usual name.
func (m *measurement) register(ctx context.Context) (*store.Flush, error) {
	r, claim := m.runner, m.claim()
	// Only the store knows who owns that name. So a caller whose right depends on the
	// owner has to wait for the store.
	mayDefer := m.permit.Allows(claim.Usual(), access.Nobody)
	if mayDefer {
		ctx = store.Impatient(ctx)
	}
	err := r.Store.Write(ctx, func(tx store.Writer) (err error) {
		if m.record.Service, _, err = r.Indexer.Register(tx, claim); err != nil {
			return err
		}
		if m.index.job.Stored, _, err = tx.Build(m.record.BuildID); err != nil {
			return err
		}
		m.record.ID, err = tx.BeginMeasurement(*m.record)
		return err
	})
	if !mayDefer || !errors.Is(err, store.ErrBusy) {
		m.run.SessionID = fmt.Sprintf("trace-%d", m.record.ID)
		return m.queue.Next(*m.record, m.run.Build), err
	}
	m.record.Service, m.run.SessionID = claim.Usual(), fmt.Sprintf("trace-%.8s", m.record.Key)
	first := m.queue.Next(*m.record, m.run.Build)
	return first, r.Store.Spool(store.Deferred{Flush: first, Owner: &claim.Owner})
}

// full receives when the sampler holds so much that it must be flushed early.
func (m *measurement) full() <-chan struct{} {
	if m.sampler == nil {
		return nil
	}
	return m.sampler.Full()
}

// measureUntil goes on until the duration is over, ctx ends or ended is closed. It calls
// warmedUp, if not nil, once there are some samples to go by.
func (m *measurement) measureUntil(ctx context.Context, ended <-chan struct{}, warmedUp func()) {
	var warm, tick <-chan time.Time
	deadline := m.record.From.Add(m.duration)
	if m.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline) // which also ends a flush's wait for the store
		defer cancel()
	}
	if warmedUp != nil {
		warm = time.After(warmUp)
	}
	if m.observer.Progress != nil {
		tick = time.Tick(api.ProgressEvery)
	}
	warned := false
	// What cannot be written now is kept for the next try.
	flushNow := func() {
		if err := m.flush(ctx); err != nil && ctx.Err() == nil && !warned {
			m.warnOfFlush(err)
			warned = true
		}
	}
	for flushes := time.NewTicker(target.FlushedWithin); ; {
		select {
		case <-ctx.Done():
			return
		case <-ended:
			return
		case <-warm:
			warmedUp()
		case <-tick:
			m.observer.Progress(m.progress())
		case <-m.full():
			flushNow()
			flushes.Reset(target.FlushedWithin)
			debug.FreeOSMemory() // or the heap would grow to twice its size during that flush
		case <-flushes.C:
			// Near the end, the last flush is soon enough.
			if m.duration == 0 || time.Until(deadline) > time.Second {
				flushNow()
			}
		}
	}
}

func (m *measurement) warn(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.run.Notes.Warn(format, args...)
}

func (m *measurement) progress() api.Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := api.Progress{Elapsed: time.Since(m.record.From), Duration: m.duration}
	// An error here will show again at the next flush.
	if m.sampler != nil {
		stats, _ := m.sampler.Stats()
		p.CPUSamples, p.Goroutines = stats.Taken, stats.Goroutines
	}
	if m.timer.session != nil && !m.run.Unasked {
		results, _ := m.timer.session.Progress()
		for i := range results {
			p.Timings = append(p.Timings, m.run.Summarise(&results[i]))
		}
	}
	return p
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
