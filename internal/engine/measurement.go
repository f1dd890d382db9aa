package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

const (
	// flushEvery bounds what a kill -9 loses, leaving a second for the write.
	flushEvery    = 9 * time.Second
	progressEvery = 250 * time.Millisecond
)

// measurement is one run of attach or trace, from its start to its last flush.
type measurement struct {
	engine   *Engine
	target   *target
	indexer  *indexer
	observer Observer
	notes    *Notes

	record   store.Measurement
	duration time.Duration
	ended    bool

	sampler  *sampler.Sampler // nil if nothing is sampled
	all      callgraph.Builder
	unstored callgraph.Builder

	session *uprobe.Session // nil if nothing is timed
	timed   []timedFunction
	unasked bool
	results []uprobe.Result

	stopIndexing  context.CancelFunc
	stopEmbedding context.CancelFunc
	indexed       chan struct{}
	indexNotes    []string
	indexErr      error
}

func (e *Engine) newMeasurement(kind, name string, source Source, duration time.Duration, observer Observer, notes *Notes) (*measurement, error) {
	t, err := openTarget(name)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	return &measurement{
		engine: e, target: t, indexer: e.newIndexer(t.Binary, source), observer: observer, notes: notes, duration: duration,
		record: store.Measurement{Kind: kind, Host: host, BuildID: t.BuildID, PID: t.Process.PID},
	}, nil
}

func (m *measurement) startSampling(cpuHz, wallHz int) (err error) {
	m.record.CPUHz = cpuHz
	if m.target.layout != nil {
		m.record.WallHz = wallHz
	}
	m.sampler, err = sampler.Start(m.target.Image, sampler.Options{Layout: m.target.layout, CPUHz: cpuHz, WallHz: wallHz})
	return err
}

// begin records the measurement, whose instruments are running already, and
// starts to index behind it.
func (m *measurement) begin(ctx context.Context, service string) error {
	if m.observer.Running != nil {
		m.observer.Running()
	}
	m.record.From = time.Now()
	err := m.engine.store.Write(ctx, func(tx *store.Tx) (err error) {
		if m.record.Service, _, err = register(tx, service, m.indexer.build); err != nil {
			return err
		}
		if m.indexer.stored, _, err = tx.Build(m.record.BuildID); err != nil {
			return err
		}
		m.record.ID, err = tx.BeginMeasurement(m.record)
		return err
	})
	if err != nil {
		return err
	}
	if m.observer.Attached != nil {
		m.observer.Attached(m.record.Service, m.record.PID)
	}
	ctx, m.stopIndexing = context.WithCancel(ctx)
	embedding, stopEmbedding := context.WithCancel(ctx)
	m.indexed, m.stopEmbedding = make(chan struct{}), stopEmbedding
	go func() {
		defer close(m.indexed)
		m.indexNotes, m.indexErr = m.indexer.update(ctx)
		if !m.indexer.stored.Indexed {
			debug.FreeOSMemory()
		}
		if m.indexErr == nil {
			_, warnings := m.engine.embed(embedding, m.record.BuildID)
			m.indexNotes = append(m.indexNotes, warnings...)
		}
	}()
	return nil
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
	for flush := time.Tick(flushEvery); ; {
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
		case <-flush:
			if m.duration > 0 && time.Until(deadline) <= time.Second {
				continue // the last flush is soon enough
			}
			// What cannot be written now is kept for the next try.
			if err := m.flushBefore(ctx, deadline); err != nil && !warned {
				m.notes.warn("storing was delayed: %v", err)
				warned = true
			}
		}
	}
}

// flushBefore is flush, but gives up waiting for the store when it is time to stop.
func (m *measurement) flushBefore(ctx context.Context, deadline time.Time) error {
	if m.duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	if err := m.flush(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

func (m *measurement) progress() Progress {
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

// collect takes what the instruments have measured.
func (m *measurement) collect() error {
	m.record.To = time.Now()
	if m.sampler != nil {
		p, err := m.sampler.Flush()
		if err != nil {
			return err
		}
		m.all.Append(p)
		m.unstored.Append(p)
		stats, err := m.sampler.Stats()
		if err != nil {
			return err
		}
		m.record.Taken, m.record.Lost = stats.Taken, stats.Lost
	}
	if m.session != nil {
		return m.collectTimings()
	}
	return nil
}

func (m *measurement) flush(ctx context.Context) error {
	if err := m.collect(); err != nil {
		return err
	}
	return m.store(ctx)
}

func (m *measurement) store(ctx context.Context) error {
	// Each table that a flush touches adds to its cost, and this one only tilts search.
	var busy map[string]float64
	if m.ended {
		busy = discovery.Busiest(m.all.Profile(), m.engine.own(m.indexer.build))
	}
	err := m.engine.store.Write(ctx, func(tx *store.Tx) error {
		var timings []callgraph.Timing
		for _, r := range m.results {
			timings = append(timings, r.Timing)
		}
		if p := m.unstored.Profile(); p.Measured > 0 {
			if err := tx.AddProfile(m.record.ID, p); err != nil {
				return err
			}
		}
		if err := errors.Join(tx.PutTimings(m.record.ID, timings), tx.PutBusy(m.record.ID, busy)); err != nil {
			return err
		}
		return tx.UpdateMeasurement(m.record.ID, m.record.To, m.record.Taken, m.record.Lost)
	})
	if err == nil {
		m.unstored = callgraph.Builder{}
	}
	return err
}

// finish stops the instruments, stores the rest and waits for the index.
func (m *measurement) finish(ctx context.Context) error {
	m.ended = true
	var stopErr error
	if m.sampler != nil {
		stopErr = m.sampler.Stop()
	}
	if m.session != nil {
		why := uprobe.Stop{Cause: uprobe.Expired}
		if ctx.Err() != nil {
			why = uprobe.Stop{Cause: uprobe.Requested, Reason: "interrupted"}
		} else if !m.target.Process.Alive() {
			why = uprobe.Stop{Cause: uprobe.TargetEnded, Reason: "the process ended"}
		}
		m.session.Stop(why)
	}
	if err := m.flush(context.WithoutCancel(ctx)); err != nil {
		return errors.Join(stopErr, err)
	}
	if !m.target.Process.Alive() {
		m.notes.warn("pid %d ended after %.1f s", m.record.PID, m.record.To.Sub(m.record.From).Seconds())
	}
	if m.record.Lost > 0 {
		m.notes.warn("%d of %d CPU samples were lost, because probe could not keep up; lower --hz", m.record.Lost, m.record.Taken)
	}
	m.stopEmbedding() // which can take minutes, and the report does not need
	select {
	case <-m.indexed:
	default:
		if m.observer.Indexing != nil {
			m.observer.Indexing()
		}
		<-m.indexed
	}
	m.notes.Warnings = append(m.notes.Warnings, m.indexNotes...)
	if m.indexErr != nil {
		return errors.Join(stopErr, fmt.Errorf("the measurement is stored, but indexing failed: %w", m.indexErr))
	}
	return stopErr
}

func (m *measurement) close() {
	if m.session != nil {
		m.session.Close()
	}
	if m.sampler != nil {
		m.sampler.Close()
	}
	if m.indexed != nil {
		m.stopIndexing()
		<-m.indexed
	}
	m.target.close()
}

func (m *measurement) period() Period { return Period{m.record.BuildID, m.record.From, m.record.To} }
