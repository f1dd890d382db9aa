package colony

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const checkout = "POST /checkout"

// builds has the functions of each build that a fakeHost can run.
var builds = map[string][]string{
	"v1": {"main.checkout", "main.main", "main.pay"},
	"v2": {"main.audit", "main.checkout", "main.main", "main.refund", "main.ship"},
}

func functionsOf(service, build string) *ingest.FunctionsReport {
	r := &ingest.FunctionsReport{Service: service, Index: static.Index{Build: static.Build{ID: build}}}
	for _, name := range builds[build] {
		r.Functions = append(r.Functions, static.Function{Name: name, Package: "main"})
	}
	return r
}

// fakeHost runs one process of shop. A trace on it lasts until it is stopped.
type fakeHost struct {
	name, build     string
	began           time.Time
	pid             atomic.Int64
	uploads         atomic.Int64
	traces, tracing atomic.Int64

	mu       sync.Mutex
	sequence int64
}

func newHost(name, build string) *fakeHost {
	return &fakeHost{name: name, build: build, began: time.Now().Add(-10 * time.Minute)}
}

func (h *fakeHost) Host() string { return h.name }

func (h *fakeHost) Watched() []fleet.Instance {
	return []fleet.Instance{{Service: "shop", BuildID: h.build, PID: int(h.pid.Load()), Since: h.began}}
}

func (h *fakeHost) Functions(_ context.Context, service, build string, whole bool) (*ingest.FunctionsReport, error) {
	r := functionsOf(service, build)
	if whole {
		h.uploads.Add(1)
	} else {
		r.Functions = nil
	}
	return r, nil
}

func (h *fakeHost) Perform(ctx context.Context, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error) {
	if task.Trace != nil {
		h.traces.Add(1)
		h.tracing.Add(1)
		defer h.tracing.Add(-1)
		began(&report.Outcome{})
		<-ctx.Done()
	}
	return &report.Outcome{SessionID: h.name}, nil
}

// flush returns the process's next second, with so many requests to each endpoint.
func (h *fakeHost) flush(requests int64, endpoints ...string) *store.Flush {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sequence++
	to := h.began.Add(time.Duration(h.sequence) * time.Second)
	traffic := &callgraph.Traffic{From: to.Add(-time.Second), To: to, Measured: time.Second}
	if endpoints == nil {
		endpoints = []string{checkout}
	}
	for _, name := range endpoints {
		traffic.Endpoints = append(traffic.Endpoints, callgraph.Endpoint{
			Name: name, Latency: callgraph.Histogram{callgraph.BucketOf(time.Millisecond): requests},
			Total: time.Duration(requests) * time.Millisecond, Max: time.Millisecond,
		})
	}
	slices.SortFunc(traffic.Endpoints, func(a, b callgraph.Endpoint) int { return strings.Compare(a.Name, b.Name) })
	return &store.Flush{
		Measurement: store.Measurement{Key: h.name + h.build, Service: "shop", Host: h.name, BuildID: h.build, Kind: store.Continuous, PID: 7, From: h.began, To: to},
		Build:       static.Build{ID: h.build}, Sequence: h.sequence, Periods: []store.Period{{Traffic: traffic}},
	}
}
