package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// stopReason is why a context was cancelled, in words for a result.
type stopReason string

func (r stopReason) Error() string { return string(r) }

// finish stops the instruments, stores the rest and waits for the index. A failure goes
// into the notes, so that what was measured can still be reported.
func (m *measurement) finish(ctx context.Context) {
	if err := m.halt(ctx); err != nil {
		m.fail(err)
		m.stopIndexing() // the index could not be stored either
		<-m.indexed
		return
	}
	m.awaitIndex(ctx)
	m.notes.Warnings = append(m.notes.Warnings, m.indexNotes...)
	if errors.As(m.indexErr, new(*panics.Error)) || errors.Is(m.indexErr, store.ErrBusy) {
		m.warn("indexing failed: %v", m.indexErr) // through no fault of the request
	} else if m.indexErr != nil {
		m.fail(fmt.Errorf("the measurement is stored, but indexing failed: %w", m.indexErr))
	}
}

func (m *measurement) fail(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.notes.Fail(err)
}

// halt stops the instruments and stores the rest.
func (m *measurement) halt(ctx context.Context) error {
	var stopErr error
	if m.sampler != nil {
		stopErr = m.sampler.Stop()
	}
	if m.requests != nil {
		m.requests.Stop()
	}
	if m.session != nil {
		why := uprobe.Stop{Cause: uprobe.Expired}
		if ctx.Err() != nil {
			reason, _ := errors.AsType[stopReason](context.Cause(ctx))
			why = uprobe.Stop{Cause: uprobe.Requested, Reason: cmp.Or(string(reason), "interrupted")}
		} else if !m.target.Process.Alive() {
			why = uprobe.Stop{Cause: uprobe.TargetEnded, Reason: "the process ended"}
		}
		m.session.Stop(why)
	}
	m.mu.Lock()
	m.ended, m.departed, m.record.To = true, !m.target.Process.Alive(), time.Now()
	m.mu.Unlock()
	if ctx.Err() != nil {
		m.stopIndexing()
	}
	<-m.routed
	storeErr := m.lastFlush(context.WithoutCancel(ctx))
	if !m.target.Process.Alive() {
		m.warn("pid %d ended after %.1f s", m.record.PID, m.record.To.Sub(m.record.From).Seconds())
	}
	if m.record.Lost > 0 {
		m.warn("%d of %d CPU samples were lost, because probe could not keep up; lower --hz", m.record.Lost, m.record.Taken)
	}
	if m.sampler != nil {
		if stats, _ := m.sampler.Stats(); stats.LostWaits > 0 {
			m.warn("%d waits of its threads were not followed, because probe could not keep up; waiting time is too low", stats.LostWaits)
		}
	}
	if m.requests != nil {
		for _, warning := range m.requests.Warnings() {
			m.warn("%s", warning)
		}
	}
	return errors.Join(stopErr, storeErr)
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
	if m.spooled {
		m.warn("another process holds the store, so the measurement waits in %s; the next command stores it", m.engine.store.SpoolPath())
	}
	return nil
}

// awaitIndex waits for the indexing, of which the end of ctx skips the source.
func (m *measurement) awaitIndex(ctx context.Context) {
	defer context.AfterFunc(ctx, m.stopIndexing)()
	m.stopEmbedding() // which can take minutes, and the report does not need
	if !isClosed(m.indexed) {
		m.observer.indexing()
	}
	<-m.indexed
}

func (m *measurement) close() {
	e := m.engine
	e.mu.Lock()
	e.live = slices.DeleteFunc(e.live, func(other *measurement) bool { return other == m })
	e.mu.Unlock()
	m.storing.Lock() // waits for a query's refresh
	defer m.storing.Unlock()
	m.mu.Lock()
	m.ended = true
	m.mu.Unlock()
	if m.session != nil {
		m.session.Close()
	}
	if m.sampler != nil {
		m.sampler.Close()
	}
	if m.requests != nil {
		m.requests.Stop()
	}
	if m.indexed != nil {
		m.stopIndexing()
		<-m.indexed
	}
	if m.requests != nil {
		m.requests.Close()
	}
	m.target.close()
}
