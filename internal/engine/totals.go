package engine

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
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

// totals keeps counters for Prometheus, which the store's periods are not.
type totals struct {
	mu       sync.Mutex
	services map[string]*serviceTotals
	swept    time.Time
}

type serviceTotals struct {
	ServiceTotals
	endpoints, functions map[seriesKey]*Series
	grew                 time.Time
}

type seriesKey struct {
	name      string
	fromSpans bool
}

// update calls fn with a service's totals.
func (t *totals) update(service string, fn func(*serviceTotals)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.swept) > time.Hour {
		t.swept = now
		idle := func(_ seriesKey, s *Series) bool { return now.Sub(s.grew) > keepSeries }
		maps.DeleteFunc(t.services, func(_ string, s *serviceTotals) bool {
			maps.DeleteFunc(s.endpoints, idle)
			maps.DeleteFunc(s.functions, idle)
			return now.Sub(s.grew) > keepSeries
		})
	}
	// Prometheus takes only UTF-8.
	if service = store.Storable(service); t.services[service] == nil {
		if t.services == nil {
			t.services = map[string]*serviceTotals{}
		}
		t.services[service] = &serviceTotals{ServiceTotals: ServiceTotals{Service: service}, endpoints: map[seriesKey]*Series{}, functions: map[seriesKey]*Series{}}
	}
	t.services[service].grew = now
	fn(t.services[service])
}

func (t *totals) addSamples(service string, taken, lost int64) {
	t.update(service, func(s *serviceTotals) {
		s.Local, s.Samples, s.LostSamples = true, s.Samples+taken, s.LostSamples+lost
	})
}

func (t *totals) addTrip(service string) {
	t.update(service, func(s *serviceTotals) { s.Local, s.BudgetTrips = true, s.BudgetTrips+1 })
}

// add adds a period of a measurement that lasts as long as its daemon. An attach
// beside that would count the same calls again.
func (t *totals) add(m *store.Measurement, p *store.Period) {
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

func grow(all map[seriesKey]*Series, key seriesKey, latency callgraph.Histogram, seconds float64, errors int64, checked bool) {
	s := all[key]
	if s == nil && len(all) >= maxSeries {
		return
	} else if s == nil {
		// A function's name is part of one string with all those of its process.
		key.name = strings.Clone(key.name)
		s = &Series{Name: key.name, FromSpans: key.fromSpans}
		all[key] = s
	}
	for bucket, n := range latency {
		if i, _ := slices.BinarySearch(LatencyBounds[:], bucket.Mid()); i < len(s.Buckets) {
			s.Buckets[i] += uint64(n)
		}
		s.Calls += uint64(n)
	}
	s.Seconds, s.Errors, s.Checked, s.grew = s.Seconds+seconds, s.Errors+uint64(max(errors, 0)), s.Checked || checked, time.Now()
}

// Totals returns the counters of the services that the caller may read.
func (e *Engine) Totals() (all []ServiceTotals) {
	owners := map[string]int{}
	for _, m := range e.measurements() {
		if m.record.Kind != store.Continuous {
			continue
		}
		if owner, seen := owners[m.record.Service]; seen && owner != m.target.owner {
			owners[m.record.Service] = access.Nobody
		} else if !seen {
			owners[m.record.Service] = m.target.owner
		}
		if e.allows(access.Read, m.record.Service, m.target.owner) {
			m.catchUp()
		}
	}
	e.totals.mu.Lock()
	defer e.totals.mu.Unlock()
	for name, s := range e.totals.services {
		owner, local := owners[name]
		if !local || len(e.agentsOf(name, "")) > 0 {
			owner = access.Nobody
		}
		if e.allows(access.Read, name, owner) {
			out := s.ServiceTotals
			out.Endpoints, out.Functions = copySeries(s.endpoints), copySeries(s.functions)
			all = append(all, out)
		}
	}
	slices.SortFunc(all, func(a, b ServiceTotals) int { return cmp.Compare(a.Service, b.Service) })
	return all
}

func copySeries(all map[seriesKey]*Series) (out []Series) {
	for _, s := range all {
		out = append(out, *s)
	}
	return out
}

// catchUp brings the totals up to date, without the cost of a flush.
func (m *measurement) catchUp() {
	m.storing.Lock()
	defer m.storing.Unlock()
	m.mu.Lock()
	stale := !m.ended && time.Since(m.record.To) > freshEnough
	m.mu.Unlock()
	if stale {
		_ = m.collectPart(true) // the next flush meets the same error
	}
}
