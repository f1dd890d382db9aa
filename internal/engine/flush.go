package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

const (
	// A query reads measurements that are at most this stale.
	freshEnough = time.Second
	// maxUnstored bounds the periods that wait for a store that cannot be written.
	maxUnstored = 120
)

// period is what was collected at one time, and is not stored yet.
type period struct {
	profile *callgraph.Profile
	traffic *callgraph.Traffic
	timings []callgraph.Timing // of a continuous measurement only
}

// collect takes what the instruments have measured.
func (m *measurement) collect() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.ended {
		m.record.To = time.Now()
	}
	var p period
	var log *endpoint.Log
	// Until the routes are known, requests wait where they are.
	if m.requests != nil && isClosed(m.routed) {
		if p.traffic, log, err = m.requests.Flush(); err != nil {
			return err
		}
		if m.logs != nil {
			m.logs = append(m.logs, log)
		}
	}
	if m.sampler != nil {
		p.profile, err = m.sampler.FlushLabelled(func(goroutine uint64, at int64) (callgraph.Label, bool) {
			request, ok := log.At(goroutine, at)
			return callgraph.Label{Endpoint: request.Endpoint, Slow: request.Slow}, ok
		})
		if err != nil {
			return err
		}
		m.all.Append(p.profile)
		stats, err := m.sampler.Stats()
		if err != nil {
			return err
		}
		m.record.Taken, m.record.Lost = stats.Taken, stats.Lost
	}
	if p.traffic != nil {
		if p.profile != nil {
			discovery.FindHandlers(p.traffic, p.profile, m.own())
		}
		if m.record.Kind != continuous {
			m.traffic.Merge(p.traffic)
		}
	}
	if m.session != nil {
		p.timings, err = m.collectTimings()
	}
	m.keep(p)
	return err
}

// keep queues a period for the store.
func (m *measurement) keep(p period) {
	if len(m.unstored) < maxUnstored {
		m.unstored = append(m.unstored, p)
		return
	}
	// Merging loses only detail in time.
	last := &m.unstored[len(m.unstored)-1]
	if p.profile != nil {
		var both callgraph.Builder
		both.Append(last.profile)
		both.Append(p.profile)
		last.profile = both.Profile()
	}
	if last.traffic == nil {
		last.traffic = p.traffic
	} else if p.traffic != nil {
		last.traffic.Merge(p.traffic)
	}
	for _, t := range p.timings {
		if i := slices.IndexFunc(last.timings, func(old callgraph.Timing) bool { return old.Function == t.Function }); i >= 0 {
			last.timings[i].Merge(&t)
		} else {
			last.timings = append(last.timings, t)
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

func (m *measurement) flush(ctx context.Context) error {
	m.storing.Lock()
	defer m.storing.Unlock()
	return m.flushLocked(ctx)
}

func (m *measurement) flushLocked(ctx context.Context) error {
	if err := m.collect(); err != nil {
		return err
	}
	// The store can keep a writer waiting, which must not hold up the results.
	m.mu.Lock()
	record, periods := m.record, m.unstored
	m.unstored = nil
	// Each table that a flush touches adds to its cost, and this one only tilts search.
	var busy map[string]float64
	if m.ended || record.Kind == continuous {
		busy = discovery.Busiest(m.all.Profile(), m.own())
	}
	var timings []callgraph.Timing
	var slow []store.SlowCall
	if record.Kind != continuous {
		for _, r := range m.results {
			timings, slow = append(timings, r.Timing), append(slow, slowCalls(&r)...)
		}
	}
	m.mu.Unlock()

	err := m.engine.store.Write(ctx, func(tx *store.Tx) error {
		for _, p := range periods {
			if err := p.store(tx, record.ID); err != nil {
				return err
			}
		}
		if err := errors.Join(tx.PutTimings(record.ID, timings), tx.PutSlowCalls(record.ID, slow), tx.PutBusy(record.ID, busy)); err != nil {
			return err
		}
		return tx.UpdateMeasurement(record.ID, record.To, record.Taken, record.Lost)
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.unstored = append(periods, m.unstored...)
		return err
	}
	m.stored = time.Now()
	return nil
}

func (p *period) store(tx *store.Tx, id int64) error {
	if p.profile != nil && p.profile.Measured > 0 {
		if err := tx.AddProfile(id, p.profile); err != nil {
			return err
		}
	}
	if p.traffic != nil && (p.traffic.Measured > 0 || len(p.traffic.Endpoints) > 0) {
		if err := tx.AddTraffic(id, p.traffic); err != nil {
			return err
		}
	}
	return tx.AddTimings(id, p.timings)
}

// measurements returns those that run in this process.
func (e *Engine) measurements() []*measurement {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.live)
}

// refresh stores what is being measured of a service, or of any if that is not
// the name of one. Flushes can then be rare, and queries still see the present.
func (e *Engine) refresh(ctx context.Context, service string) {
	live := e.measurements()
	named := slices.ContainsFunc(live, func(m *measurement) bool { return m.record.Service == service })
	for _, m := range live {
		if named && m.record.Service != service || !e.allows(access.Read, m.record.Service, m.target.owner) {
			continue
		}
		m.storing.Lock()
		m.mu.Lock()
		stale := !m.ended && time.Since(m.stored) > freshEnough
		m.mu.Unlock()
		if stale {
			_ = m.flushLocked(ctx) // the measurement's own next flush reports a lasting failure
		}
		m.storing.Unlock()
	}
}
