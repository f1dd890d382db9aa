package callgraph

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// Traffic is the requests that a server answered over one period.
type Traffic struct {
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Measured is the time that the counts stand for, so a rate is a count divided by
	// it. It is less than To-From if nothing is known of the rest.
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
	Errors   int64 `json:"errors,omitzero"`
	InFlight int64 `json:"in_flight,omitzero"` // requests that had not ended when the period did
	// Surplus is how many more requests began than ended. Rates are of those that began,
	// or a short measurement would understate the rate of slow ones.
	Surplus int64   `json:"surplus,omitzero"`
	Panics  []Panic `json:"panics,omitzero"`

	// Where only a sample of the requests was seen, the figures above are estimates
	// for all of them. Unobserved is how many of those in Latency were not seen, and
	// Variance is the sampling variance of their number. Both add up over periods.
	Unobserved int64 `json:"unobserved,omitzero"`
	Variance   int64 `json:"variance,omitzero"`
}

const (
	// Aborted is the status of a request whose handler panicked and sent none.
	Aborted = "aborted"
	// Unseen is the status of a request that is known to have ended, but not how.
	Unseen = "unseen"
)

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
	t.To = Later(t.To, later.To)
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
	e.Surplus += later.Surplus
	e.Unobserved += later.Unobserved
	e.Variance += later.Variance
	for status, n := range later.Statuses {
		put(&e.Statuses, status, e.Statuses[status]+n)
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

// Begun returns the number of requests that began.
func (e *Endpoint) Begun() int64 { return max(e.Latency.Total()+e.Surplus, 0) }

// Checked returns the number of requests whose outcome is known, of which Errors is a part.
func (e *Endpoint) Checked() int64 { return e.Latency.Total() - e.Statuses[Unseen] }

// Estimated reports whether the counts were scaled up from a sample.
func (e *Endpoint) Estimated() bool { return e.Unobserved > 0 || e.Variance > 0 }

// Margin returns the 95% margin of the number of requests.
func (e *Endpoint) Margin() float64 { return 1.96 * math.Sqrt(float64(e.Variance)) }

// Observed returns the endpoint scaled down to the number of requests that were really seen. A test
// of significance must not count the estimated ones.
func (e *Endpoint) Observed() *Endpoint {
	total := e.Latency.Total()
	if e.Unobserved <= 0 || total == 0 {
		return e
	}
	part := float64(max(total-e.Unobserved, 1)) / float64(total)
	scale := func(n int64) int64 { return int64(math.Round(float64(n) * part)) }
	seen := *e
	seen.Latency, seen.Statuses = scaleCounts(e.Latency, part), scaleCounts(e.Statuses, part)
	seen.Total, seen.Errors = time.Duration(scale(int64(e.Total))), scale(e.Errors)
	seen.Surplus, seen.Unobserved, seen.Variance = scale(e.Surplus), 0, 0
	return &seen
}

// RoundCounts rounds weighted counts to whole ones.
func RoundCounts[K cmp.Ordered](weights map[K]float64) map[K]int64 { return scaleCounts(weights, 1) }

// scaleCounts multiplies counts by a factor. It rounds their running sum, in the order of the keys,
// so that the total, each percentile and a thin tail stay where they were.
func scaleCounts[K cmp.Ordered, N int64 | float64](counts map[K]N, factor float64) map[K]int64 {
	scaled := make(map[K]int64, len(counts))
	var sum N
	var given int64
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		sum += counts[key]
		if n := int64(math.Round(float64(sum)*factor)) - given; n > 0 {
			scaled[key], given = n, given+n
		}
	}
	return scaled
}
