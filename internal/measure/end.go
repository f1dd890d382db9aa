package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// StopReason is why a context was cancelled, in words for a result.
type StopReason string

func (r StopReason) Error() string { return string(r) }

// finish stops the instruments, stores the rest and waits for the index. A failure goes
// into the notes, so that what was measured can still be reported. After halt no other
// goroutine touches the notes.
func (m *measurement) finish(ctx context.Context) {
	if err := m.halt(ctx); err != nil {
		m.run.Notes.Fail(err)
		m.index.abandon() // it could not be stored either
		return
	}
	m.index.await(ctx, m.observer)
	m.run.Notes.AddWarnings(m.index.notes)
	if err := m.index.err; errors.As(err, new(*panics.Error)) || errors.Is(err, store.ErrBusy) {
		m.warn("indexing failed: %v", err) // through no fault of the request
	} else if err != nil {
		m.run.Notes.Fail(fmt.Errorf("the measurement is stored, but indexing failed: %w", err))
	}
}

// halt stops the instruments and stores the rest.
func (m *measurement) halt(ctx context.Context) error {
	var stopErr error
	if m.sampler != nil {
		stopErr = m.sampler.Stop()
	}
	if m.requests != nil {
		m.requests.monitor.Stop()
	}
	if m.timer.session != nil {
		why := uprobe.Stop{Cause: uprobe.Expired}
		if ctx.Err() != nil {
			reason, _ := errors.AsType[StopReason](context.Cause(ctx))
			why = uprobe.Stop{Cause: uprobe.Requested, Reason: cmp.Or(string(reason), "interrupted")}
		} else if !m.target.Process.Alive() {
			why = uprobe.Stop{Cause: uprobe.TargetEnded, Reason: "the process ended"}
		}
		m.timer.session.Stop(why)
	}
	m.mu.Lock()
	m.ended, m.run.Exited, m.record.To = true, !m.target.Process.Alive(), time.Now()
	m.mu.Unlock()
	m.runner.Finder.Watchlist.Remove(m.watched)
	if ctx.Err() != nil {
		m.index.stop()
	}
	<-m.index.routed
	storeErr := m.lastFlush(context.WithoutCancel(ctx))
	if !m.target.Process.Alive() {
		m.warn("pid %d ended after %.1f s", m.record.PID, m.record.To.Sub(m.record.From).Seconds())
	}
	if m.record.Lost > 0 {
		m.warn("%d of %d CPU samples were lost, because probe could not keep up%v", m.record.Lost, m.record.Taken, advice.Optional("; lower %v", advice.Hz))
	}
	if m.sampler != nil {
		if stats, _ := m.sampler.Stats(); stats.LostWaits > 0 {
			m.warn("%d waits of its threads were not followed, because probe could not keep up; waiting time is too low", stats.LostWaits)
		}
	}
	if m.requests != nil {
		for _, warning := range m.requests.monitor.Warnings() {
			m.warn("%s", warning)
		}
	}
	return errors.Join(stopErr, storeErr)
}

func (m *measurement) close() {
	m.runner.live.Remove(m)
	m.runner.Finder.Watchlist.Remove(m.watched)
	m.storing.Lock() // waits for a query's refresh
	defer m.storing.Unlock()
	m.mu.Lock()
	m.ended = true
	m.mu.Unlock()
	if m.timer.session != nil {
		m.timer.session.Close()
	}
	if m.sampler != nil {
		m.sampler.Close()
	}
	if m.requests != nil {
		m.requests.monitor.Stop()
	}
	m.index.abandon() // which uses the monitor until it ends
	if m.requests != nil {
		m.requests.monitor.Close()
	}
	m.target.Release()
}
