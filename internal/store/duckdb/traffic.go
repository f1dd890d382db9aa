package duckdb

import (
	"cmp"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// addTraffic adds periods to a measurement, even those without a request.
func (tx *Tx) addTraffic(id int64, periods ...*callgraph.Traffic) {
	if len(periods) == 0 {
		return
	}
	tx.buildOf(id)
	before := tx.number("SELECT max(traffic_id) FROM traffic")
	for some := range slices.Chunk(periods, baselinesAtOnce) {
		tx.appendTraffic(id, before+1, some)
		before += int64(len(some))
	}
}

func (tx *Tx) appendTraffic(id, firstKey int64, periods []*callgraph.Traffic) {
	baselines := tx.baselines(id, periods)
	var endpoints [][]driver.Value
	tx.appendRows("traffic", len(periods), func(i int, buf []driver.Value) []driver.Value {
		t, key := periods[i], firstKey+int64(i)
		for j := range t.Endpoints {
			e := &t.Endpoints[j]
			statuses, panics := outcomes(e)
			values := []driver.Value{key, e.Name, e.Handler, e.Latency.Total(), e.Errors, e.InFlight, int64(e.Total), int64(e.Max), statuses, panics}
			values = append(appendLatency(values, e.Latency, e.Max), baselines[i][store.Storable(e.Name)].p95())
			endpoints = append(endpoints, append(values, e.Surplus, e.Unobserved, e.Variance, e.Statuses[callgraph.Unseen]))
		}
		return append(buf, key, id, t.From.UTC(), t.To.UTC(), int64(t.Measured), t.Lost)
	})
	tx.appendRows("endpoint_traffic", len(endpoints), func(i int, _ []driver.Value) []driver.Value { return endpoints[i] })
}

// outcomes returns an endpoint's statuses and panics as JSON.
func outcomes(e *callgraph.Endpoint) (statuses, panics string) {
	counts := make(map[string]int64, len(e.Statuses))
	for status, n := range e.Statuses {
		counts[store.Storable(status)] += n
	}
	list := make([]callgraph.Panic, len(e.Panics))
	for i, p := range e.Panics {
		p.Function, p.File, p.Type = store.Storable(p.Function), store.Storable(p.File), store.Storable(p.Type)
		list[i] = p
	}
	// Text and integers always encode.
	object, _ := json.Marshal(counts)
	array, _ := json.Marshal(list)
	return string(object), string(array)
}

func (tx *Tx) Traffic(scope store.Scope) ([]store.TrafficPeriod, error) {
	scope = tx.narrowService(scope)
	return tx.traffic(scopeCondition(scope, "t")), tx.err()
}

// traffic reads the periods t, of measurements m, that meet a condition.
func (tx *Tx) traffic(where string, args []any) []store.TrafficPeriod {
	from := " FROM traffic t JOIN measurements m USING (measurement_id) JOIN builds USING (build_key) WHERE " + where
	var periods []store.TrafficPeriod
	position := make(map[int64]int)
	tx.each("SELECT traffic_id, "+originColumns+", t.from_time, t.to_time, measured_ns, lost"+from+
		" ORDER BY t.from_time, traffic_id", args, func(r *row) {
		position[r.int()] = len(periods)
		periods = append(periods, store.TrafficPeriod{Origin: r.origin(), Traffic: callgraph.Traffic{
			From: r.time(), To: r.time(), Measured: time.Duration(r.int()), Lost: r.int(),
		}})
	})
	if len(periods) == 0 {
		return nil
	}
	tx.each(`SELECT traffic_id, endpoint, handler, errors, in_flight, total_ns, max_ns, latency,
		surplus, unobserved, variance, statuses, panics
		FROM endpoint_traffic WHERE traffic_id IN (SELECT traffic_id`+from+")", args, func(r *row) {
		t := &periods[position[r.int()]]
		e := callgraph.Endpoint{
			Name: r.text(), Handler: r.text(), Errors: r.int(), InFlight: r.int(),
			Total: time.Duration(r.int()), Max: time.Duration(r.int()), Latency: r.latency(),
			Surplus: r.int(), Unobserved: r.int(), Variance: r.int(),
		}
		r.decode(&e.Statuses)
		r.decode(&e.Panics)
		t.Endpoints = append(t.Endpoints, e)
	})
	for i := range periods {
		slices.SortFunc(periods[i].Endpoints, func(a, b callgraph.Endpoint) int { return strings.Compare(a.Name, b.Name) })
	}
	return periods
}

// decode reads a column of JSON. An empty list or object leaves value as it is.
func (r *row) decode(value any) {
	if text := r.text(); text != "[]" && text != "{}" {
		if err := json.Unmarshal([]byte(text), value); err != nil {
			r.err = fmt.Errorf("%w: column %d: %w", store.ErrDamaged, r.column, err)
		}
	}
}

func (tx *Tx) addLinks(id int64, links []callgraph.Link) {
	tx.appendRows("links", len(links), func(i int, buf []driver.Value) []driver.Value {
		l := &links[i]
		return append(buf, id, l.ID, l.Served, l.End.UTC(), int64(l.Duration), int64(callgraph.BucketOf(l.Duration)), l.Endpoint, l.Function, l.Failed, l.Weight)
	})
}

func (tx *Tx) RemoteCalls(scope store.Scope) ([]callgraph.RemoteCall, error) {
	var parts []callgraph.RemoteCall
	tx.each(`SELECT caller_endpoint, caller_function, callee_service, callee_endpoint, bucket, sum(weight)::BIGINT, count(*),
		sum(weight::DOUBLE * duration_ns), sum(weight::DOUBLE * served_ns), max(duration_ns), sum(if(failed, weight, 0))::BIGINT, max(end_time)
		FROM linked_calls($2::TIMESTAMP) WHERE caller_service = $1 AND end_time < $3 GROUP BY ALL`,
		[]any{scope.Service, scope.From, cmp.Or(scope.To, endOfTime)}, func(r *row) {
			parts = append(parts, callgraph.RemoteCall{
				CallerService: scope.Service, CallerEndpoint: r.text(), CallerFunction: r.text(), CalleeService: r.text(), CalleeEndpoint: r.text(),
				Latency: callgraph.Histogram{callgraph.Bucket(r.int()): r.int()}, Matched: r.int(), Total: time.Duration(next[float64](r)), Served: time.Duration(next[float64](r)),
				Max: time.Duration(r.int()), Errors: r.int(), LastSeen: r.time(),
			})
		})
	return store.MergeRemoteCalls(parts), tx.err()
}

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
