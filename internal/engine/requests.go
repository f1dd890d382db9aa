package engine

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

// requestCounter is the part of a measurement that counts requests.
type requestCounter struct {
	requests *endpoint.Monitor // nil if no requests are counted
	// watched means that the daemon's watch stores the same requests. It keeps them all,
	// because the daemon's totals and its colony's are made from what it stores.
	watched bool
	// unclaimed is what no other measurement stores, of the period that is being collected.
	unclaimed *callgraph.Traffic
}

// startRequests counts requests, if the target serves any. The rest of a
// measurement is worth having without them, so a failure is only a warning.
func (m *measurement) startRequests(asked bool) {
	if m.target.layout == nil {
		return
	}
	opts := endpoint.Options{Layout: m.target.layout, Budget: m.engine.budget(), Asked: asked}
	if m.watched = m.hasWatch(); !m.watched {
		opts.Store = m.destination()
	}
	monitor, err := endpoint.Start(m.target.Image, opts)
	if err == nil {
		m.requests, m.counted, m.traffic = monitor, true, make([]store.TrafficPeriod, 1)
	} else if !errors.Is(err, endpoint.ErrNoServer) && m.target.Process.Alive() {
		m.notes.warn("requests were not counted: %v", err)
	}
}

// collectRequests takes the requests from their monitor. Until the routes are known,
// they wait there.
func (m *measurement) collectRequests() (*callgraph.Traffic, *endpoint.Log, error) {
	if m.requests == nil || !isClosed(m.routed) {
		return nil, nil, nil
	}
	p, err := m.requests.Flush()
	if err != nil {
		return nil, nil, err
	}
	if m.unclaimed = p.Unclaimed; m.logs != nil {
		m.logs = append(m.logs, p.Log)
	}
	return p.Traffic, p.Log, nil
}

// keepRequests adds requests to the report, and returns those that are to be stored.
// Either argument may be nil.
func (m *measurement) keepRequests(traffic *callgraph.Traffic, profile *callgraph.Profile) *callgraph.Traffic {
	if traffic == nil {
		return nil
	}
	if profile != nil {
		m.indexer.handlers.Find(traffic, profile, m.own)
	}
	for i := range m.unclaimed.Endpoints {
		if e := &m.unclaimed.Endpoints[i]; traffic.Endpoint(e.Name) != nil {
			e.Handler = traffic.Endpoint(e.Name).Handler
		}
	}
	if m.record.Kind != store.Continuous {
		m.traffic[0].Merge(traffic)
	}
	if m.watched {
		return nil
	}
	return m.unclaimed
}

// hasWatch reports whether the daemon counts the requests of the same process and service.
func (m *measurement) hasWatch() bool {
	return m.record.Kind != store.Continuous && slices.ContainsFunc(m.engine.measurements(), func(other *measurement) bool {
		return other.record.Kind == store.Continuous && other.requests != nil && other.record.PID == m.record.PID &&
			cmp.Or(m.record.Service, other.record.Service) == other.record.Service
	})
}

// destination names the store and the service, in the same way for every run of probe.
func (m *measurement) destination() string {
	path := m.engine.storePath
	if absolute, err := filepath.Abs(path); err == nil && m.engine.store.IsFile() {
		path = absolute
	}
	// The file itself may be made while runs that began together are starting.
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	c := m.target.claim(m.record.Service, m.indexer.build, access.Probe)
	return path + "\x00" + cmp.Or(c.name, c.usual, c.file)
}
