package measure

import (
	"errors"
	"time"

	"github.com/probe/probe/internal/callgraph"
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
