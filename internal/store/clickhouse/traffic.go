package clickhouse

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func (b *batch) addTraffic(f *attempt, t *callgraph.Traffic) {
	start := b.addPeriod(f, trafficPeriod, t.From, t.To, t.Measured, t.Lost)
	for i := range t.Endpoints {
		e := &t.Endpoints[i]
		start(endpoints).text(e.Name).int(e.Errors, int64(e.Total), e.Unobserved, e.Variance, e.Surplus, e.InFlight, int64(e.Max)).text(e.Handler).histogram(e.Latency)
		for status, n := range e.Statuses {
			start(outcomes).text(e.Name).bool(false).text(status, "", "").int(0, n, 0)
		}
		for place, p := range e.Panics {
			start(outcomes).text(e.Name).bool(true).text(p.Type, p.Function, p.File).int(int64(p.Line), p.Count, int64(place))
		}
	}
}

func (s *session) Traffic(scope store.Scope) ([]store.TrafficPeriod, error) {
	scope, found := s.narrowService(scope)
	if !found {
		return nil, s.err()
	}
	h := s.openHistory(scope, trafficPeriod)
	if h == nil {
		return nil, s.err()
	}
	type endpointKey struct {
		periodKey
		name string
	}
	all, served, ended := map[periodKey]store.TrafficPeriod{}, map[periodKey][]callgraph.Endpoint{}, map[endpointKey]callgraph.Endpoint{}
	concurrently(func() {
		h.read(periods, fmt.Sprintf("kind = %d", trafficPeriod), "", func(key periodKey, from, to time.Time, r *row) {
			p := r.period()
			all[key] = store.TrafficPeriod{Origin: h.origin(key, p.spanned), Traffic: callgraph.Traffic{From: from, To: to, Measured: p.measured, Lost: p.lost}}
		})
	}, func() {
		h.read(endpoints, "1", "", func(key periodKey, _, _ time.Time, r *row) {
			served[key] = append(served[key], callgraph.Endpoint{
				Name: r.text(), Errors: r.int(), Total: r.duration(), Unobserved: r.int(), Variance: r.int(), Surplus: r.int(),
				InFlight: r.int(), Max: r.duration(), Handler: r.text(), Latency: r.histogram(),
			})
		})
	}, func() {
		h.read(outcomes, "1", "place", func(period periodKey, _, _ time.Time, r *row) {
			key, isPanic := endpointKey{period, r.text()}, r.bool()
			p := callgraph.Panic{Type: r.text(), Function: r.text(), File: r.text(), Line: int(r.int()), Count: r.int()}
			r.int() // place
			e := ended[key]
			if isPanic {
				e.Panics = append(e.Panics, p)
			} else if e.Statuses == nil {
				e.Statuses = map[string]int64{p.Type: p.Count}
			} else {
				e.Statuses[p.Type] += p.Count
			}
			ended[key] = e
		})
	})
	var result []store.TrafficPeriod
	for _, key := range slices.SortedFunc(maps.Keys(all), func(a, b periodKey) int {
		return cmp.Or(all[a].From.Compare(all[b].From), cmp.Compare(a.major, b.major), cmp.Compare(a.minor, b.minor), cmp.Compare(a.build, b.build))
	}) {
		p := all[key]
		p.Endpoints = served[key]
		slices.SortFunc(p.Endpoints, func(a, b callgraph.Endpoint) int { return cmp.Compare(a.Name, b.Name) })
		for i := range p.Endpoints {
			e := &p.Endpoints[i]
			outcome := ended[endpointKey{key, e.Name}]
			e.Statuses, e.Panics = outcome.Statuses, outcome.Panics
		}
		result = append(result, p)
	}
	return result, s.err()
}
