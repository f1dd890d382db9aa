package duckdb

import (
	"database/sql/driver"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// putTimings stores cumulative snapshots. Each replaces all that the measurement
// holds of the same function.
func (tx *Tx) putTimings(id int64, timings []callgraph.Timing) {
	if len(timings) == 0 {
		return
	}
	latest := make(map[string]callgraph.Timing)
	for _, t := range timings {
		latest[store.Storable(t.Function)] = t
	}
	args, timings := []any{id}, nil
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		args, timings = append(args, name), append(timings, latest[name])
	}
	tx.deleteTimings("measurement_id = ? AND function_name IN (?"+strings.Repeat(", ?", len(timings)-1)+")", args...)
	tx.addTimings(id, timings)
}

func (tx *Tx) deleteTimings(where string, args ...any) {
	tx.exec("DELETE FROM timed_callees WHERE timing_id IN (SELECT timing_id FROM timings WHERE "+where+")", args...)
	tx.exec("DELETE FROM timings WHERE "+where, args...)
}

// addTimings adds periods to a measurement, beside those that it has.
func (tx *Tx) addTimings(id int64, timings []callgraph.Timing) {
	if len(timings) == 0 {
		return
	}
	tx.buildOf(id)
	last := tx.number("SELECT max(timing_id) FROM timings")
	var callees [][]driver.Value
	tx.appendRows("timings", len(timings), func(i int, buf []driver.Value) []driver.Value {
		t, key := &timings[i], last+1+int64(i)
		for ordinal, c := range t.Callees {
			values := []driver.Value{key, int32(ordinal), c.Function, c.Calls, c.Within, c.Nanos, c.Inlined, c.Samples, c.Margin}
			callees = append(callees, appendHistogram(values, c.Time))
		}
		buf = append(buf, key, id, t.Function, t.From.UTC(), t.To.UTC(), int64(t.Measured),
			t.Calls, t.Unfinished, t.InFlight, t.Lost, int64(t.Max), t.Checked, t.Errors)
		var forShares callgraph.Histogram
		if len(t.Time) > 0 {
			forShares = t.Latency
		}
		return appendHistogram(appendHistogram(appendLatency(buf, t.Latency, t.Max), forShares), t.Time)
	})
	tx.appendRows("timed_callees", len(callees), func(i int, _ []driver.Value) []driver.Value { return callees[i] })
}

func (tx *Tx) Timings(scope store.Scope) ([]store.TimingPeriod, error) {
	scope = tx.narrow(scope)
	where, args := scopeCondition(scope, "t")
	var timings []store.TimingPeriod
	position := make(map[int64]int)
	tx.eachTiming(where, args, func(key int64, t store.TimingPeriod) {
		position[key] = len(timings)
		timings = append(timings, t)
	})
	if len(timings) == 0 {
		return nil, tx.err()
	}
	tx.eachCallee(where, args, func(key int64, c callgraph.TimedCallee) {
		t := &timings[position[key]]
		t.Callees = append(t.Callees, c)
	})
	return timings, tx.err()
}

func (tx *Tx) TimingHistory(scope store.Scope) (periods []store.TimingPeriod, err error) {
	scope = tx.narrowService(scope)
	where, args := scopeCondition(scope, "t")
	tx.eachTiming(where, args, func(_ int64, t store.TimingPeriod) {
		t.Time = nil
		periods = append(periods, t)
	})
	return periods, tx.err()
}

// eachTiming reads the timings t, of measurements m, that meet a condition.
func (tx *Tx) eachTiming(where string, args []any, fn func(key int64, t store.TimingPeriod)) {
	tx.each(`SELECT timing_id, `+originColumns+`, function_name, t.from_time, t.to_time, measured_ns,
		calls, unfinished, in_flight, lost, max_ns, checked, errors, latency, time_buckets, time_ns
		FROM timings t JOIN measurements m USING (measurement_id) JOIN builds USING (build_key) WHERE `+where+`
		ORDER BY t.from_time, measurement_id, function_name, timing_id`, args, func(r *row) {
		fn(r.int(), store.TimingPeriod{Origin: r.origin(), Timing: callgraph.Timing{
			Function: r.text(), From: r.time(), To: r.time(), Measured: time.Duration(r.int()),
			Calls: r.int(), Unfinished: r.int(), InFlight: r.int(), Lost: r.int(), Max: time.Duration(r.int()),
			Checked: r.int(), Errors: r.int(), Latency: r.latency(), Time: r.histogram(),
		}})
	})
}

// eachCallee reads the callees of the timings that eachTiming would.
func (tx *Tx) eachCallee(where string, args []any, fn func(key int64, c callgraph.TimedCallee)) {
	tx.each(`SELECT timing_id, callee_name, c.calls, calls_within, total_ns,
		is_inlined, samples, margin_ns, c.time_buckets, c.time_ns
		FROM timed_callees c JOIN timings t USING (timing_id)
		JOIN measurements m USING (measurement_id) WHERE `+where+` ORDER BY timing_id, ordinal`, args, func(r *row) {
		fn(r.int(), callgraph.TimedCallee{
			Function: r.text(), Calls: r.int(), Within: r.int(), Nanos: r.int(),
			Inlined: next[bool](r), Samples: r.int(), Margin: r.int(), Time: r.histogram(),
		})
	})
}

// putSlowCalls replaces a measurement's slow calls, unless none is given.
func (tx *Tx) putSlowCalls(id int64, calls []store.SlowCall) {
	if len(calls) == 0 {
		return
	}
	tx.buildOf(id)
	tx.exec("DELETE FROM slow_calls WHERE measurement_id = ?", id)
	tx.appendRows("slow_calls", len(calls), func(i int, buf []driver.Value) []driver.Value {
		c := &calls[i]
		// Text and integers always encode.
		callers, _ := json.Marshal(append([]store.CallSite{}, c.Callers...))
		callees, _ := json.Marshal(append([]store.CalleeTime{}, c.Callees...))
		return append(buf, id, c.Function, c.Start.UTC(), int64(c.Duration), c.Goroutine, c.ErrorType, string(callers), string(callees))
	})
}

func (tx *Tx) SlowCalls(scope store.Scope, function string, limit int) (calls []store.SlowCall, err error) {
	scope = tx.narrow(scope)
	where, args := scopeCondition(scope, "c")
	// Two traces at once see the same call, a few microseconds apart; both are kept.
	tx.each(`SELECT start_time, duration_ns, goroutine, error_type, callers, callees
		FROM (SELECT *, start_time AS from_time, start_time AS to_time FROM slow_calls) c JOIN measurements m USING (measurement_id)
		WHERE `+where+" AND function_name = ? ORDER BY duration_ns DESC, start_time LIMIT ?", append(args, store.Storable(function), int64(limit)), func(r *row) {
		c := store.SlowCall{Function: function, Start: r.time(), Duration: time.Duration(r.int()), Goroutine: next[uint64](r), ErrorType: r.text()}
		r.decode(&c.Callers)
		r.decode(&c.Callees)
		calls = append(calls, c)
	})
	return calls, tx.err()
}
