package duckdb

import (
	"database/sql/driver"
	"encoding/json"
	"time"

	"github.com/probe/probe/internal/store"
)

// PutSlowCalls replaces a measurement's slow calls, unless none is given.
func (tx *Tx) PutSlowCalls(id int64, calls []store.SlowCall) error {
	if len(calls) == 0 {
		return nil
	}
	if _, err := tx.buildOf(id); err != nil {
		return err
	}
	if err := tx.exec("DELETE FROM slow_calls WHERE measurement_id = ?", id); err != nil {
		return err
	}
	return tx.appendRows("slow_calls", len(calls), func(i int, buf []driver.Value) []driver.Value {
		c := &calls[i]
		// Text and integers always encode.
		callers, _ := json.Marshal(append([]store.CallSite{}, c.Callers...))
		callees, _ := json.Marshal(append([]store.CalleeTime{}, c.Callees...))
		return append(buf, id, c.Function, c.Start.UTC(), int64(c.Duration), c.Goroutine, c.ErrorType, string(callers), string(callees))
	})
}

func (tx *Tx) SlowCalls(scope store.Scope, function string, limit int) (calls []store.SlowCall, err error) {
	if scope, err = tx.narrow(scope); err != nil {
		return nil, err
	}
	where, args := scopeCondition(scope, "c")
	// Two traces at once see the same call, a few microseconds apart; both are kept.
	err = tx.each(`SELECT start_time, duration_ns, goroutine, error_type, callers, callees
		FROM (SELECT *, start_time AS from_time, start_time AS to_time FROM slow_calls) c JOIN measurements m USING (measurement_id)
		WHERE `+where+" AND function_name = ? ORDER BY duration_ns DESC, start_time LIMIT ?", append(args, store.Storable(function), int64(limit)), func(r *row) {
		c := store.SlowCall{Function: function, Start: r.time(), Duration: time.Duration(r.int()), Goroutine: next[uint64](r), ErrorType: r.text()}
		r.decode(&c.Callers)
		r.decode(&c.Callees)
		calls = append(calls, c)
	})
	return calls, err
}
