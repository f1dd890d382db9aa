package measure

import (
	"context"
	"runtime/debug"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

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
