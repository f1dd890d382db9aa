package engine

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
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

const (
	// flushEvery bounds what a kill -9 loses, leaving a second for the write.
	flushEvery    = 9 * time.Second
	progressEvery = 250 * time.Millisecond
)

// measurement is one run of the instruments on one process, from its start to
// its last flush.
type measurement struct {
	engine   *Engine
	target   *target
	indexer  *indexer
	index    *static.Index // nil unless a user named a function
	observer Observer
	duration time.Duration
	sampler  *sampler.Sampler // nil if nothing is sampled
	requestCounter

	// storing is held through a flush, and taken before mu.
	storing  sync.Mutex
	stored   time.Time
	sequence int64          // of the last flush that was made
	queued   []*store.Flush // those that are not stored yet
	spooled  bool           // the last one found the store busy, and waits in its spool

	// mu guards what follows once the measurement has begun. In record, only the
	// end and the counts change after that.
	mu sync.Mutex
	observed
	logged   string // the last warning, for a continuous one
	ended    bool
	logs     []*endpoint.Log // kept only if not nil
	unstored []store.Period
	// unfinished means that the last of those was cut short, and is to go on.
	unfinished bool
	session    *uprobe.Session // nil if nothing is timed
	tripped    map[string]bool // the functions of that which went over the budget

	routed        chan struct{} // closed once requests can be named
	stopIndexing  context.CancelFunc
	stopEmbedding context.CancelFunc
	indexed       chan struct{}
	indexNotes    []string
	indexErr      error
}

// newMeasurement opens the target of req, and takes its service, source and duration.
func (e *Engine) newMeasurement(ctx context.Context, kind string, find finder, req AttachRequest) (*measurement, error) {
	t, err := e.openTarget(ctx, find, req.Target)
	if err != nil {
		return nil, err
	}
	m := &measurement{
		engine: e, target: t, observer: ObserverOf(ctx), duration: req.Duration, routed: make(chan struct{}),
	}
	m.record = store.Measurement{Key: rand.Text(), Kind: kind, Service: req.Service, Host: e.host, PID: t.Process.PID, Started: startedAt(t.Process)}
	if m.indexer, err = e.newIndexer(t.Binary, req.Source, cmp.Or(req.Service, t.service)); err != nil {
		t.close()
		return nil, err
	}
	m.build, m.own, m.native = m.indexer.build, e.own(m.indexer.build), t.Go == nil
	m.record.BuildID, m.indexer.ownKnown = m.build.ID, m.setOwn
	m.guessOwn()
	return m, nil
}

func (m *measurement) startSampling(cpuHz int) (err error) {
	wallHz := max(cpuHz/2, 1)
	if m.record.CPUHz = cpuHz; m.target.noLayout == nil {
		m.record.WallHz = wallHz
	}
	m.sampler, err = sampler.Start(m.target.Image, sampler.Options{Layout: m.target.layout, CPUHz: cpuHz, WallHz: wallHz, Labelled: m.requests != nil})
	m.sampled = err == nil
	return err
}

func (e *Engine) budget() float64 { return float64(e.config.Probes.BudgetPct) / 100 }

// begin records the measurement, whose instruments are running already, and
// starts to index behind it.
func (m *measurement) begin(ctx context.Context) error {
	if m.observer.Running != nil {
		m.observer.Running()
	}
	e := m.engine
	m.record.From = time.Now()
	m.stored, m.record.To = m.record.From, m.record.From
	first, err := m.register(ctx)
	if err != nil {
		return err
	}
	if files := e.store.SetAside(); files != nil {
		m.warn("%d earlier writes could not be stored, and were set aside as %s; delete them to end this note", len(files), some(files))
	}
	e.mu.Lock()
	e.live = append(e.live, m)
	e.mu.Unlock()
	e.report(first)
	if m.observer.Attached != nil {
		m.observer.Attached(m.record.Service, m.record.PID)
	}
	ctx, m.stopIndexing = context.WithCancel(context.WithoutCancel(ctx))
	embedding, stopEmbedding := context.WithCancel(ctx)
	m.indexed, m.stopEmbedding = make(chan struct{}), stopEmbedding
	go m.indexBehind(ctx, embedding)
	return nil
}

// register stores the measurement's record, and returns its first flush. If the store is
// busy, that flush waits in the spool, and the service keeps its usual name.
func (m *measurement) register(ctx context.Context) (*store.Flush, error) {
	e, c := m.engine, m.target.claim(m.record.Service, m.indexer.build, access.Probe)
	usual := cmp.Or(c.name, c.usual, c.file)
	// Only the store knows whose that name is, so one who may not use every user's must wait.
	mayDefer := e.allows(access.Probe, usual, access.Nobody)
	if mayDefer {
		ctx = store.Impatient(ctx)
	}
	err := e.store.Write(ctx, func(tx store.Writer) (err error) {
		if m.record.Service, _, err = e.register(tx, c); err != nil {
			return err
		}
		if m.indexer.stored, _, err = tx.Build(m.record.BuildID); err != nil {
			return err
		}
		m.record.ID, err = tx.BeginMeasurement(m.record)
		return err
	})
	if !mayDefer || !e.canSpool(err) {
		m.id = fmt.Sprintf("trace-%d", m.record.ID)
		return m.nextFlush(), err
	}
	m.record.Service, m.id = usual, fmt.Sprintf("trace-%.8s", m.record.Key)
	first := m.nextFlush()
	return first, e.store.Spool(store.Deferred{Flush: first, Owner: &c.owner})
}

// full receives when the sampler holds so much that it must be flushed early.
func (m *measurement) full() <-chan struct{} {
	if m.sampler == nil {
		return nil
	}
	return m.sampler.Full()
}

// run measures until the duration is over, ctx ends or ended is closed. It calls
// warmedUp, if not nil, once there are some samples to go by.
func (m *measurement) run(ctx context.Context, ended <-chan struct{}, warmedUp func()) {
	var end, warm, tick <-chan time.Time
	deadline := m.record.From.Add(m.duration)
	if m.duration > 0 {
		end = time.After(time.Until(deadline))
	}
	if warmedUp != nil {
		warm = time.After(warmUp)
	}
	if m.observer.Progress != nil {
		tick = time.Tick(progressEvery)
	}
	warned := false
	// What cannot be written now is kept for the next try.
	flushNow := func() {
		if err := m.flushBefore(ctx, deadline); err != nil && !warned {
			m.warnOfFlush(err)
			warned = true
		}
	}
	for flush := time.NewTicker(flushEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-ended:
			return
		case <-end:
			return
		case <-warm:
			warmedUp()
		case <-tick:
			m.observer.Progress(m.progress())
		case <-m.full():
			flushNow()
			flush.Reset(flushEvery)
			debug.FreeOSMemory() // or the heap would grow to twice its size during that flush
		case <-flush.C:
			// Near the end, the last flush is soon enough.
			if m.duration == 0 || time.Until(deadline) > time.Second {
				flushNow()
			}
		}
	}
}

func (m *measurement) warnOfFlush(err error) {
	if errors.As(err, new(collectError)) {
		m.warn("a part of the measurement could not be read, and the rest is stored: %v", err)
	} else {
		m.warn("storing was delayed: %v", err)
	}
}

func (m *measurement) warn(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notes.warn(format, args...)
}

func (m *measurement) progress() Progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := Progress{Elapsed: time.Since(m.record.From), Duration: m.duration}
	// An error here will show again at the next flush.
	if m.sampler != nil {
		stats, _ := m.sampler.Stats()
		p.CPUSamples, p.Goroutines = stats.Taken, stats.Goroutines
	}
	if m.session != nil && !m.unasked {
		results, _ := m.session.Progress()
		for i := range results {
			p.Timings = append(p.Timings, m.summarise(&results[i]))
		}
	}
	return p
}
