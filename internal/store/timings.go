package store

import (
	"database/sql/driver"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// PutTimings stores cumulative snapshots. Each replaces the one before it of
// the same function in the same measurement.
func (tx *Tx) PutTimings(id int64, timings []callgraph.Timing) error {
	if len(timings) == 0 {
		return nil
	}
	if _, err := tx.buildOf(id); err != nil {
		return err
	}
	latest := make(map[string]*callgraph.Timing)
	for i := range timings {
		latest[storable(timings[i].Function)] = &timings[i]
	}
	names := slices.Sorted(maps.Keys(latest))
	args := []any{id}
	for _, name := range names {
		args = append(args, name)
	}
	for _, table := range []string{"timings", "timed_callees"} {
		if err := tx.exec("DELETE FROM "+table+" WHERE measurement_id = ? AND function_name IN (?"+strings.Repeat(", ?", len(names)-1)+")", args...); err != nil {
			return err
		}
	}

	var callees [][]driver.Value
	err := tx.appendRows("timings", len(names), func(i int, buf []driver.Value) []driver.Value {
		t := latest[names[i]]
		for ordinal, c := range t.Callees {
			values := []driver.Value{id, t.Function, int32(ordinal), c.Function, c.Calls, c.Within, c.Nanos, c.Inlined, c.Samples, c.Margin}
			callees = append(callees, appendHistogram(values, c.Time))
		}
		buf = append(buf, id, t.Function, t.From.UTC(), t.To.UTC(), int64(t.Measured),
			t.Calls, t.Unfinished, t.InFlight, t.Lost, int64(t.Max), t.Checked, t.Errors)
		return appendHistogram(appendHistogram(buf, t.Latency), t.Time)
	})
	if err != nil {
		return err
	}
	return tx.appendRows("timed_callees", len(callees), func(i int, _ []driver.Value) []driver.Value { return callees[i] })
}

// Timings returns the timings in scope, unmerged, the one that began first first.
func (tx *Tx) Timings(scope Scope) ([]callgraph.Timing, error) {
	scope, err := tx.narrow(scope)
	if err != nil {
		return nil, err
	}
	where, args := scope.where("t")
	type key struct {
		measurement int64
		function    string
	}
	var timings []callgraph.Timing
	position := make(map[key]int)
	err = tx.each(`SELECT measurement_id, function_name, t.from_time, t.to_time, measured_ns,
		calls, unfinished, in_flight, lost, max_ns, checked, errors, latency_buckets, latency_calls, time_buckets, time_ns
		FROM timings t JOIN measurements m USING (measurement_id) WHERE `+where+`
		ORDER BY t.from_time, measurement_id, function_name`, args, func(r *row) {
		k := key{r.int(), r.text()}
		position[k] = len(timings)
		timings = append(timings, callgraph.Timing{
			Function: k.function, From: r.time(), To: r.time(), Measured: time.Duration(r.int()),
			Calls: r.int(), Unfinished: r.int(), InFlight: r.int(), Lost: r.int(), Max: time.Duration(r.int()),
			Checked: r.int(), Errors: r.int(), Latency: r.histogram(), Time: r.histogram(),
		})
	})
	if err != nil || len(timings) == 0 {
		return nil, err
	}
	err = tx.each(`SELECT measurement_id, function_name, callee_name, c.calls, calls_within, total_ns,
		is_inlined, samples, margin_ns, c.time_buckets, c.time_ns
		FROM timed_callees c JOIN timings t USING (measurement_id, function_name)
		JOIN measurements m USING (measurement_id) WHERE `+where+` ORDER BY ordinal`, args, func(r *row) {
		t := &timings[position[key{r.int(), r.text()}]]
		t.Callees = append(t.Callees, callgraph.TimedCallee{
			Function: r.text(), Calls: r.int(), Within: r.int(), Nanos: r.int(),
			Inlined: next[bool](r), Samples: r.int(), Margin: r.int(), Time: r.histogram(),
		})
	})
	return timings, err
}

// appendHistogram appends the two columns of h.
func appendHistogram(buf []driver.Value, h callgraph.Histogram) []driver.Value {
	buckets, numbers := make([]any, len(h)), make([]any, len(h))
	for i, b := range slices.Sorted(maps.Keys(h)) {
		buckets[i], numbers[i] = int64(b), h[b]
	}
	return append(buf, buckets, numbers)
}

func (r *row) histogram() callgraph.Histogram {
	buckets, numbers := r.ints(), r.ints()
	if len(buckets) != len(numbers) {
		r.err = fmt.Errorf("%w: a histogram has %d buckets and %d numbers", ErrDamaged, len(buckets), len(numbers))
		return nil
	}
	if len(buckets) == 0 {
		return nil
	}
	h := make(callgraph.Histogram, len(buckets))
	for i, b := range buckets {
		h[callgraph.Bucket(b)] = numbers[i]
	}
	return h
}
