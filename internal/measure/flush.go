package measure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/store"
)

// collect takes what the instruments have measured, as one period.
func (m *measurement) collect() error { return m.collectPart(false) }

// collectPart is collect. If the period is left open, the next one adds to it.
func (m *measurement) collectPart(leaveOpen bool) (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended {
		m.record.To = time.Now()
	}
	// What one instrument gives is kept, whichever other fails.
	var p store.Period
	var counted endpoint.Period
	// Until the routes are known, the requests wait in their monitor.
	if m.requests != nil && isClosed(m.index.routed) {
		counted, err = m.requests.take()
	}
	if m.sampler != nil {
		// Naming the samples reads the target's tables.
		err = errors.Join(err, panics.Catch(func() (err error) {
			p.Profile, err = m.collectSamples(counted.Log)
			return err
		}))
	}
	if counted.Traffic != nil {
		nameHandlers(counted, m.index.handlers, p.Profile, m.run.Own)
		p.Traffic = counted.Unclaimed
		if !m.continuous() {
			m.run.Traffic[0].Merge(counted.Traffic)
		}
	}
	if m.timer.session != nil {
		var failed error
		p.Timings, failed = m.timer.collect()
		err = errors.Join(err, failed)
		if m.timer.distortsSamples() {
			p.Profile = nil
		}
	}
	if m.continuous() {
		m.runner.Totals.Add(m.record, &p)
	}
	m.buffer.Add(p, leaveOpen)
	return err
}

// collectSamples labels them with the requests in log, which may be nil.
func (m *measurement) collectSamples(log *endpoint.Log) (*callgraph.Profile, error) {
	profile, err := m.sampler.FlushLabelled(func(goroutine uint64, at int64) (callgraph.Label, bool) {
		request, ok := log.At(goroutine, at)
		return callgraph.Label{Endpoint: request.Endpoint, Slow: request.Slow}, ok
	})
	if err != nil {
		return nil, err
	}
	m.run.Samples.Append(profile)
	stats, err := m.sampler.Stats()
	if err == nil {
		m.runner.Totals.AddSamples(m.record.Service, stats.Taken-m.record.Taken, stats.Lost-m.record.Lost)
		m.record.Taken, m.record.Lost = stats.Taken, stats.Lost
	}
	return profile, err
}

// collectIfOlder collects between flushes, unless that was last done within age, or the
// measurement has ended.
func (m *measurement) collectIfOlder(age time.Duration, leaveOpen bool) {
	m.storing.Lock()
	defer m.storing.Unlock()
	m.mu.Lock()
	due := !m.ended && time.Since(m.record.To) >= age
	m.mu.Unlock()
	if due {
		_ = m.collectPart(leaveOpen) // the next flush meets the same error
	}
}

// cutWatch ends the current period of the daemon's watch of the same process, if there is
// one. The watch stores the requests, and its periods would otherwise reach far outside m.
func (m *measurement) cutWatch() {
	for _, other := range m.runner.live.All() {
		if other.continuous() && other.record.PID == m.record.PID {
			// The watch may be waiting for the store, which must not prolong m.
			go other.collectIfOlder(0, false)
		}
	}
}

// collectError is an instrument's failure in a flush that stored all the rest.
type collectError struct{ error }

func (e collectError) Unwrap() error { return e.error }

func (m *measurement) warnOfFlush(err error) {
	if errors.As(err, new(collectError)) {
		m.warn("a part of the measurement could not be read, and the rest is stored: %v", err)
	} else {
		m.warn("storing was delayed: %v", err)
	}
}

func (m *measurement) flush(ctx context.Context) error {
	m.storing.Lock()
	defer m.storing.Unlock()
	return m.flushLocked(ctx)
}

func (m *measurement) flushIfStale(ctx context.Context) error {
	// Until the routes are known, a flush would lack the requests.
	select {
	case <-m.index.routed:
	case <-ctx.Done():
	case <-time.After(RefreshPatience):
	}
	m.storing.Lock()
	defer m.storing.Unlock()
	m.mu.Lock()
	stale := !m.ended && time.Since(m.stored) > FreshEnough
	m.mu.Unlock()
	if !stale {
		return nil
	}
	return m.flushLocked(ctx)
}

// flushLocked collects, and stores all that has been collected. The caller holds m.storing.
// Storing is done without m.mu, because a store that keeps a writer waiting must not hold
// up the results.
func (m *measurement) flushLocked(ctx context.Context) error {
	lost := func(err error) { m.warn("a part of the measurement could not be stored, and is lost: %v", err) }
	collectErr := m.collect()
	// A database on a network may have stored what it seemed to refuse, so that is tried
	// again as it was.
	if err := m.queue.Store(ctx, lost); err != nil {
		return err
	}
	m.queueFlushes()
	if err := m.queue.Store(ctx, lost); err != nil {
		return err
	}
	m.stored = time.Now()
	if collectErr != nil {
		return collectError{collectErr}
	}
	return nil
}

// queueFlushes makes flushes of all that has been collected.
func (m *measurement) queueFlushes() {
	m.mu.Lock()
	defer m.mu.Unlock()
	var last *store.Flush
	for _, periods := range store.Split(m.buffer.Take()) {
		last = m.queue.Next(*m.record, m.run.Build)
		last.Periods = periods
		m.queue.Add(last)
	}
	// Each table that a flush touches adds to its cost, and this one only tilts search.
	if m.ended || m.continuous() {
		last.Busy = discovery.Busiest(m.run.Samples.Profile(), m.run.Own)
	}
	if !m.continuous() {
		last.Timings, last.SlowCalls = m.timer.storable()
	}
}

// lastFlush fails only if what was collected is neither stored nor spooled.
func (m *measurement) lastFlush(ctx context.Context) error {
	m.storing.Lock()
	defer m.storing.Unlock()
	if err := m.flushLocked(ctx); errors.As(err, new(collectError)) {
		m.warnOfFlush(err)
	} else if err != nil {
		return fmt.Errorf("the end of the measurement is not stored: %w", err)
	}
	if m.queue.Spooled {
		m.warn("another process holds the store, so the measurement waits in %s; the next command stores it", m.runner.Store.SpoolPath())
	}
	return nil
}
