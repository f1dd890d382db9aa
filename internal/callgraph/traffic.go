package callgraph

import (
	"cmp"
	"slices"
	"time"
)

// Traffic is the requests that a server answered over one period.
type Traffic struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Measured is the time in which requests were counted. It is less than To-From
	// where heavy traffic was measured in windows.
	Measured  time.Duration `json:"measured_ns,omitzero"`
	Lost      int64         `json:"lost,omitzero"`      // requests that could not be recorded
	Endpoints []Endpoint    `json:"endpoints,omitzero"` // sorted by name
}

// Endpoint is what was measured of one route.
type Endpoint struct {
	Name    string `json:"name,omitzero"`    // such as "POST /api/checkout", or "gRPC /shop.Cart/Add"
	Handler string `json:"handler,omitzero"` // a linker name; empty if unknown

	Latency Histogram     `json:"latency,omitzero"` // of the requests that ended
	Total   time.Duration `json:"total_ns,omitzero"`
	Max     time.Duration `json:"max_ns,omitzero"`
	// Statuses counts those requests by HTTP status, by the name of their gRPC
	// code, or under Aborted.
	Statuses map[string]int64 `json:"statuses,omitzero"`
	// Errors counts those that the server failed: a 5xx status or its gRPC
	// equivalent, or a panic.
	Errors   int64   `json:"errors,omitzero"`
	InFlight int64   `json:"in_flight,omitzero"` // requests that had not ended when the period did
	Panics   []Panic `json:"panics,omitzero"`
}

// Aborted is the status of a request whose handler panicked and sent none.
const Aborted = "aborted"

// Panic counts the panics, recovered or not, that began at one line.
type Panic struct {
	Function string `json:"function,omitzero"` // the innermost one outside the runtime
	File     string `json:"file,omitzero"`
	Line     int    `json:"line,omitzero"`
	Type     string `json:"type,omitzero"` // of the panic's value
	Count    int64  `json:"count,omitzero"`
}

// Endpoint returns the named endpoint, or nil.
func (t *Traffic) Endpoint(name string) *Endpoint {
	if i, found := t.search(name); found {
		return &t.Endpoints[i]
	}
	return nil
}

func (t *Traffic) search(name string) (int, bool) {
	return slices.BinarySearchFunc(t.Endpoints, name, func(e Endpoint, name string) int { return cmp.Compare(e.Name, name) })
}

// Merge adds the traffic of a later period.
func (t *Traffic) Merge(later *Traffic) {
	if t.From.IsZero() {
		t.From = later.From
	}
	if later.To.After(t.To) {
		t.To = later.To
	}
	t.Measured += later.Measured
	t.Lost += later.Lost
	for i := range t.Endpoints {
		t.Endpoints[i].InFlight = 0
	}
	for _, e := range later.Endpoints {
		t.Add(e)
	}
}

// Add adds more requests of the same period.
func (t *Traffic) Add(e Endpoint) {
	i, found := t.search(e.Name)
	if !found {
		t.Endpoints = slices.Insert(t.Endpoints, i, Endpoint{Name: e.Name})
	}
	t.Endpoints[i].merge(&e)
}

func (e *Endpoint) merge(later *Endpoint) {
	e.Handler = cmp.Or(later.Handler, e.Handler)
	e.Latency = e.Latency.Plus(later.Latency)
	e.Total += later.Total
	e.Max = max(e.Max, later.Max)
	e.Errors += later.Errors
	e.InFlight += later.InFlight
	for status, n := range later.Statuses {
		if e.Statuses == nil {
			e.Statuses = map[string]int64{}
		}
		e.Statuses[status] += n
	}
	for _, p := range later.Panics {
		e.AddPanic(p)
	}
}

// AddPanic counts more panics.
func (e *Endpoint) AddPanic(p Panic) {
	i := slices.IndexFunc(e.Panics, func(old Panic) bool {
		old.Count = p.Count
		return old == p
	})
	if i < 0 {
		e.Panics = append(e.Panics, p)
	} else {
		e.Panics[i].Count += p.Count
	}
}

// Percentile returns the duration within which a fraction q of the requests
// ended, or false if none has.
func (e *Endpoint) Percentile(q float64) (time.Duration, bool) {
	return e.Latency.percentile(q, e.Max)
}
