package flush

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// LatencyBounds are the upper bounds of the buckets of a Series.
var LatencyBounds = [...]time.Duration{
	10 * time.Microsecond, 100 * time.Microsecond, 500 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond,
	500 * time.Millisecond, time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, time.Minute,
}

const (
	// A series that has not grown for this long is dropped.
	keepSeries = 24 * time.Hour
	// maxSeries bounds the endpoints, and the functions, of a service.
	maxSeries = 2000
)

// Series is the calls of an endpoint or a function since the daemon started.
type Series struct {
	Name      string
	FromSpans bool
	// Buckets counts the calls by the first of LatencyBounds that they were within.
	Buckets       [len(LatencyBounds)]uint64
	Calls, Errors uint64
	Checked       bool // errors were looked for
	Seconds       float64
	grew          time.Time
}

// ServiceTotals is what the daemon has counted of a service since it started.
type ServiceTotals struct {
	Service              string
	Endpoints, Functions []Series
	// Watched is how long its requests could have been counted, and Counted how
	// long they were. Both are summed over its processes.
	Watched, Counted time.Duration
	// The rest is of this host alone, if the service was measured there.
	Local                             bool
	Samples, LostSamples, BudgetTrips int64
}

// Totals keeps counters for Prometheus, which the store's periods are not.
type Totals struct {
	mu       sync.Mutex
	services map[string]*serviceTotals
	swept    time.Time
}

type serviceTotals struct {
	ServiceTotals
	endpoints, functions map[seriesKey]Series
	grew                 time.Time
}

type seriesKey struct {
	name      string
	fromSpans bool
}

// update calls fn with a service's totals.
func (t *Totals) update(service string, fn func(*serviceTotals)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.swept) > time.Hour {
		t.swept = now
		idle := func(_ seriesKey, s Series) bool { return now.Sub(s.grew) > keepSeries }
		maps.DeleteFunc(t.services, func(_ string, s *serviceTotals) bool {
			maps.DeleteFunc(s.endpoints, idle)
			maps.DeleteFunc(s.functions, idle)
			return now.Sub(s.grew) > keepSeries
		})
	}
	// Prometheus takes only UTF-8.
	service = store.Storable(service)
	if t.services[service] == nil {
		if t.services == nil {
			t.services = map[string]*serviceTotals{}
		}
		t.services[service] = &serviceTotals{ServiceTotals: ServiceTotals{Service: service}, endpoints: map[seriesKey]Series{}, functions: map[seriesKey]Series{}}
	}
	t.services[service].grew = now
	fn(t.services[service])
}

// AddSamples counts CPU samples that were taken and lost on this host.
func (t *Totals) AddSamples(service string, taken, lost int64) {
	t.update(service, func(s *serviceTotals) {
		s.Local, s.Samples, s.LostSamples = true, s.Samples+taken, s.LostSamples+lost
	})
}

// AddTrip counts a function whose timing the budget has stopped.
func (t *Totals) AddTrip(service string) {
	t.update(service, func(s *serviceTotals) { s.Local, s.BudgetTrips = true, s.BudgetTrips+1 })
}

// Add adds a period of a measurement that lasts as long as its daemon. An attach
// beside that would count the same calls again.
func (t *Totals) Add(m *store.Measurement, p *store.Period) {
	t.update(m.Service, func(s *serviceTotals) {
		fromSpans := m.Kind == store.Spans
		if p.Traffic != nil {
			if !fromSpans {
				s.Watched, s.Counted = s.Watched+p.Traffic.To.Sub(p.Traffic.From), s.Counted+p.Traffic.Measured
			}
			for _, e := range p.Traffic.Endpoints {
				grow(s.endpoints, seriesKey{store.Storable(e.Name), fromSpans}, e.Latency, e.Total.Seconds(), e.Errors, true)
			}
		}
		for _, f := range p.Timings {
			var seconds float64
			for bucket, n := range f.Latency {
				seconds += bucket.Mid().Seconds() * float64(n)
			}
			grow(s.functions, seriesKey{name: store.Storable(f.Function)}, f.Latency, seconds, f.Errors, f.Checked > 0)
		}
	})
}

func grow(all map[seriesKey]Series, key seriesKey, latency callgraph.Histogram, seconds float64, errors int64, checked bool) {
	s, known := all[key]
	if !known && len(all) >= maxSeries {
		return
	} else if !known {
		// A function's name is part of one string with all those of its process.
		s = Series{Name: strings.Clone(key.name), FromSpans: key.fromSpans}
	}
	for bucket, n := range latency {
		if i, _ := slices.BinarySearch(LatencyBounds[:], bucket.Mid()); i < len(s.Buckets) {
			s.Buckets[i] += uint64(n)
		}
		s.Calls += uint64(n)
	}
	s.Seconds, s.Errors, s.Checked, s.grew = s.Seconds+seconds, s.Errors+uint64(max(errors, 0)), s.Checked || checked, time.Now()
	all[seriesKey{s.Name, s.FromSpans}] = s
}

// Of returns the counters of the services that visible accepts, in the order of their names.
func (t *Totals) Of(visible func(service string) bool) (all []ServiceTotals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.services)) {
		if s := t.services[name]; visible(name) {
			out := s.ServiceTotals
			out.Endpoints, out.Functions = slices.Collect(maps.Values(s.endpoints)), slices.Collect(maps.Values(s.functions))
			all = append(all, out)
		}
	}
	return all
}
