package store

import (
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// TrafficPeriod is one stored period of traffic, with where it came from.
type TrafficPeriod struct {
	Origin
	callgraph.Traffic
}

// baselineWindow is how far back the baseline in endpoint_metrics reaches.
const baselineWindow = 24 * time.Hour

// AddTraffic adds one period to a measurement, even one without a request.
func (tx *Tx) AddTraffic(id int64, t *callgraph.Traffic) error {
	if _, err := tx.buildOf(id); err != nil {
		return err
	}
	baselines, err := tx.baselines(id, t)
	if err != nil {
		return err
	}
	key, err := tx.number("SELECT max(traffic_id) FROM traffic")
	if err != nil {
		return err
	}
	key++
	err = tx.appendRows("traffic", 1, func(_ int, buf []driver.Value) []driver.Value {
		return append(buf, key, id, t.From.UTC(), t.To.UTC(), int64(t.Measured), t.Lost)
	})
	if err != nil {
		return err
	}
	return tx.appendRows("endpoint_traffic", len(t.Endpoints), func(i int, buf []driver.Value) []driver.Value {
		e := &t.Endpoints[i]
		statuses, panics := outcomes(e)
		buf = append(buf, key, e.Name, e.Handler, e.Latency.Total(), e.Errors, e.InFlight, int64(e.Total), int64(e.Max), statuses, panics)
		return append(appendLatency(buf, e.Latency, e.Max), baselines[Storable(e.Name)].p95())
	})
}

// outcomes returns an endpoint's statuses and panics as JSON.
func outcomes(e *callgraph.Endpoint) (statuses, panics string) {
	counts := make(map[string]int64, len(e.Statuses))
	for status, n := range e.Statuses {
		counts[Storable(status)] += n
	}
	list := make([]callgraph.Panic, len(e.Panics))
	for i, p := range e.Panics {
		p.Function, p.File, p.Type = Storable(p.Function), Storable(p.File), Storable(p.Type)
		list[i] = p
	}
	// Text and integers always encode.
	object, _ := json.Marshal(counts)
	array, _ := json.Marshal(list)
	return string(object), string(array)
}

// baseline is the merged latency of an endpoint's earlier periods.
type baseline struct {
	calls   [callgraph.NumBuckets]int64
	longest time.Duration
}

func (b *baseline) p95() driver.Value {
	h := callgraph.Histogram{}
	for bucket, n := range b.calls {
		if n > 0 {
			h[callgraph.Bucket(bucket)] = n
		}
	}
	return percentile(h, b.longest, 0.95)
}

// baselines merges, for each endpoint of t, the service's periods on the same host
// that ended in the day before t began. A view that did so for each row would take seconds.
func (tx *Tx) baselines(id int64, t *callgraph.Traffic) (map[string]*baseline, error) {
	if len(t.Endpoints) == 0 {
		return nil, nil
	}
	all := make(map[string]*baseline, len(t.Endpoints))
	for i := range t.Endpoints {
		all[Storable(t.Endpoints[i].Name)] = new(baseline)
	}
	err := tx.each(`SELECT endpoint, max_ns, latency FROM endpoint_traffic WHERE traffic_id IN (
		SELECT traffic_id FROM traffic t JOIN measurements m USING (measurement_id)
		JOIN measurements own ON own.measurement_id = ? AND own.service_name = m.service_name AND own.host = m.host
			AND (own.kind = 'spans') = (m.kind = 'spans')
		WHERE t.to_time > ? AND t.to_time <= ?)`,
		[]any{id, t.From.Add(-baselineWindow), t.From}, func(r *row) {
			if b := all[r.text()]; b != nil {
				b.longest = max(b.longest, time.Duration(r.int()))
				r.unpack(func(bucket callgraph.Bucket, n int64) { b.calls[bucket] += n })
			}
		})
	return all, err
}

// Traffic returns the periods in scope, the oldest first. If the scope names no
// build, it takes in all of the service's. SpanBuild is among those, and its
// periods may count requests that the others count too.
func (tx *Tx) Traffic(scope Scope) ([]TrafficPeriod, error) {
	scope, err := tx.narrowService(scope)
	if err != nil {
		return nil, err
	}
	return tx.traffic(scope.where("t"))
}

// traffic reads the periods t, of measurements m, that meet a condition.
func (tx *Tx) traffic(where string, args []any) ([]TrafficPeriod, error) {
	from := " FROM traffic t JOIN measurements m USING (measurement_id) JOIN builds USING (build_key) WHERE " + where
	var periods []TrafficPeriod
	position := make(map[int64]int)
	err := tx.each("SELECT traffic_id, "+originColumns+", t.from_time, t.to_time, measured_ns, lost"+from+
		" ORDER BY t.from_time, traffic_id", args, func(r *row) {
		position[r.int()] = len(periods)
		periods = append(periods, TrafficPeriod{Origin: r.origin(), Traffic: callgraph.Traffic{
			From: r.time(), To: r.time(), Measured: time.Duration(r.int()), Lost: r.int(),
		}})
	})
	if err != nil || len(periods) == 0 {
		return nil, err
	}
	err = tx.each(`SELECT traffic_id, endpoint, handler, errors, in_flight, total_ns, max_ns, latency, statuses, panics
		FROM endpoint_traffic WHERE traffic_id IN (SELECT traffic_id`+from+")", args, func(r *row) {
		t := &periods[position[r.int()]]
		e := callgraph.Endpoint{
			Name: r.text(), Handler: r.text(), Errors: r.int(), InFlight: r.int(),
			Total: time.Duration(r.int()), Max: time.Duration(r.int()), Latency: r.latency(),
		}
		r.decode(&e.Statuses)
		r.decode(&e.Panics)
		t.Endpoints = append(t.Endpoints, e)
	})
	for i := range periods {
		slices.SortFunc(periods[i].Endpoints, func(a, b callgraph.Endpoint) int { return strings.Compare(a.Name, b.Name) })
	}
	return periods, err
}

// decode reads a column of JSON. An empty list or object leaves value as it is.
func (r *row) decode(value any) {
	if text := r.text(); text != "[]" && text != "{}" {
		if err := json.Unmarshal([]byte(text), value); err != nil {
			r.err = fmt.Errorf("%w: column %d: %w", ErrDamaged, r.column, err)
		}
	}
}
