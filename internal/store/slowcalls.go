package store

import (
	"database/sql/driver"
	"encoding/json"
	"time"
)

// SlowCall is one of a function's slowest calls. It has no place for a value from
// the target's memory, because the right to read is not the right to capture.
type SlowCall struct {
	Function  string        `json:"function,omitzero"`
	Start     time.Time     `json:"start,omitzero"`
	Duration  time.Duration `json:"duration_ns,omitzero"`
	Goroutine uint64        `json:"goroutine,omitzero"`
	ErrorType string        `json:"error_type,omitzero"`
	Callers   []CallSite    `json:"callers,omitzero"` // innermost first
	Callees   []CalleeTime  `json:"callees,omitzero"` // longest first
}

// CallSite is a caller, at the line of its call.
type CallSite struct {
	Function string `json:"function_name"`
	File     string `json:"file_path"`
	Line     int    `json:"line_number"`
}

// CalleeTime is what one call spent in one callee.
type CalleeTime struct {
	Function string        `json:"function_name"`
	Inlined  bool          `json:"is_inlined"`
	Calls    int64         `json:"calls"`
	Duration time.Duration `json:"duration_ns"`
}

// PutSlowCalls replaces a measurement's slow calls, unless none is given.
func (tx *Tx) PutSlowCalls(id int64, calls []SlowCall) error {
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
		callers, _ := json.Marshal(append([]CallSite{}, c.Callers...))
		callees, _ := json.Marshal(append([]CalleeTime{}, c.Callees...))
		return append(buf, id, c.Function, c.Start.UTC(), int64(c.Duration), c.Goroutine, c.ErrorType, string(callers), string(callees))
	})
}

// SlowCalls returns the slowest of a function's calls that began in scope, the
// slowest first.
func (tx *Tx) SlowCalls(scope Scope, function string, limit int) (calls []SlowCall, err error) {
	if scope, err = tx.narrow(scope); err != nil {
		return nil, err
	}
	where, args := scope.where("c")
	// Two traces at once see the same call, a few microseconds apart; both are kept.
	err = tx.each(`SELECT start_time, duration_ns, goroutine, error_type, callers, callees
		FROM (SELECT *, start_time AS from_time, start_time AS to_time FROM slow_calls) c JOIN measurements m USING (measurement_id)
		WHERE `+where+" AND function_name = ? ORDER BY duration_ns DESC, start_time LIMIT ?", append(args, Storable(function), int64(limit)), func(r *row) {
		c := SlowCall{Function: function, Start: r.time(), Duration: time.Duration(r.int()), Goroutine: next[uint64](r), ErrorType: r.text()}
		r.decode(&c.Callers)
		r.decode(&c.Callees)
		calls = append(calls, c)
	})
	return calls, err
}
