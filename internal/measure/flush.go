package measure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/store"
)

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
