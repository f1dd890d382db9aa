package measure

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

// requestCounter is the instrument that counts HTTP and gRPC requests.
type requestCounter struct {
	monitor *endpoint.Monitor
	// watched means that the daemon's watch stores the same requests. It keeps them all,
	// because the daemon's totals and its colony's are made from what it stores.
	watched bool
	// logs has every period's log of requests, if keepLogs is set.
	keepLogs bool
	logs     []*endpoint.Log
}

// startRequests counts requests, if the target serves any. asked gives their probes the whole
// budget. The rest of a measurement is worth having without them, so a failure is only a warning.
func (m *measurement) startRequests(asked bool) {
	if m.target.Layout == nil {
		return
	}
	opts := endpoint.Options{Layout: m.target.Layout, Budget: m.runner.budget(), Asked: asked}
	watched := m.hasWatch()
	if !watched {
		opts.Store = m.destination()
	}
	monitor, err := endpoint.Start(m.target.Image, opts)
	if err == nil {
		m.requests = &requestCounter{monitor: monitor, watched: watched}
		m.run.Counted, m.run.Traffic = true, make([]store.TrafficPeriod, 1)
	} else if !errors.Is(err, endpoint.ErrNoServer) && m.target.Process.Alive() {
		m.run.Notes.Warn("requests were not counted: %v", err)
	}
}

// take ends a period. Its Unclaimed is what this measurement is to store, and may be nil.
func (c *requestCounter) take() (endpoint.Period, error) {
	p, err := c.monitor.Flush()
	if err != nil {
		return endpoint.Period{}, err
	}
	if c.keepLogs {
		c.logs = append(c.logs, p.Log)
	}
	if c.watched {
		p.Unclaimed = nil
	}
	return *p, nil
}

// nameHandlers gives each endpoint its handler, from the period's samples if there are any.
func nameHandlers(counted endpoint.Period, handlers discovery.Handlers, profile *callgraph.Profile, own discovery.Own) {
	if profile != nil {
		handlers.Find(counted.Traffic, profile, own)
	}
	if counted.Unclaimed == nil {
		return
	}
	for i, e := range counted.Unclaimed.Endpoints {
		if named := counted.Traffic.Endpoint(e.Name); named != nil {
			counted.Unclaimed.Endpoints[i].Handler = named.Handler
		}
	}
}

// hasWatch reports whether the daemon counts the requests of the same process and service.
func (m *measurement) hasWatch() bool {
	return !m.continuous() && slices.ContainsFunc(m.runner.live.All(), func(other *measurement) bool {
		return other.continuous() && other.requests != nil && other.record.PID == m.record.PID &&
			cmp.Or(m.record.Service, other.record.Service) == other.record.Service
	})
}

// destination names the store and the service, in the same way for every run of probe.
func (m *measurement) destination() string {
	path := m.runner.StorePath
	if absolute, err := filepath.Abs(path); err == nil && m.runner.Store.IsFile() {
		path = absolute
	}
	// The file itself may be made while runs that began together are starting.
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		path = filepath.Join(dir, filepath.Base(path))
	}
	return path + "\x00" + m.claim().Usual()
}
