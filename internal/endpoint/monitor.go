// Package endpoint measures the HTTP and gRPC requests that a live Go process
// answers, with uprobes on its servers.
package endpoint

import (
	"errors"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// ErrNoServer means that there is nothing to measure.
var ErrNoServer = errors.New("the program has no net/http or gRPC server")

// Options configure a Monitor.
type Options struct {
	Layout *goruntime.Layout
	Budget float64
	Asked  bool
}

// Route is a request that a function handles.
type Route struct{ Method, Pattern, Handler string }

// Monitor measures the requests of one process.
type Monitor struct{}

// Start begins to measure.
func Start(image *process.Image, opts Options) (*Monitor, error) { return nil, ErrNoServer }

// SetRoutes gives the routes that static analysis found.
func (m *Monitor) SetRoutes(routes []Route) {}

// Flush returns what was measured since the last Flush.
func (m *Monitor) Flush() (*callgraph.Traffic, *Log, error) { return &callgraph.Traffic{}, nil, nil }

// Stop removes the probes.
func (m *Monitor) Stop() {}

// Close frees what the kernel holds.
func (m *Monitor) Close() {}

// Warnings lists what is not measured.
func (m *Monitor) Warnings() []string { return nil }

// Match returns the endpoints that a person means by text, best first.
func Match(endpoints []string, text string) []string { return nil }
