package duckdb

import (
	"fmt"

	"github.com/probe/probe/internal/store"
)

const originColumns = "build_id, measurement_id, host, pid"

func (r *row) origin() store.Origin {
	return store.Origin{BuildID: r.text(), Measurement: r.int(), Host: r.text(), PID: int(r.int())}
}

// scopeCondition returns a scope as a condition on measurements m, and on the period
// of the table with the given alias.
func scopeCondition(s store.Scope, period string) (condition string, args []any) {
	condition = "true"
	and := func(given bool, term string, values ...any) {
		if given {
			condition += " AND " + term
			args = append(args, values...)
		}
	}
	and(s.Service != "", "m.service_name = ?", s.Service)
	and(s.BuildID != "", "m.build_key IN (SELECT build_key FROM builds WHERE build_id = ?)", s.BuildID)
	and(s.Host != "", "m.host = ?", s.Host)
	and(s.Measurement != 0, "m.measurement_id = ?", s.Measurement)
	and(s.Among != store.IDSet{}, "m.measurement_id IN ("+s.Among.String()+")")
	// The second comparison admits a period of zero length.
	and(!s.From.IsZero(), fmt.Sprintf("(%[1]s.to_time > ? OR %[1]s.from_time >= ?)", period), s.From, s.From)
	and(!s.To.IsZero(), period+".from_time < ?", s.To)
	return condition, args
}

const newestMeasurementFirst = "m.from_time DESC, m.measurement_id DESC"

// narrow limits a scope to one service and one build.
func (tx *Tx) narrow(s store.Scope) store.Scope {
	if s.Measurement != 0 || s.Service != "" && s.BuildID != "" {
		return s
	}
	where, args := scopeCondition(s, "m")
	s.Measurement = -1 // selects nothing
	tx.each("SELECT service_name, build_id FROM measurements m JOIN builds USING (build_key) WHERE "+
		where+" ORDER BY kind = 'spans', "+newestMeasurementFirst+" LIMIT 1", args,
		func(r *row) { s.Service, s.BuildID, s.Measurement = r.text(), r.text(), 0 })
	return s
}

// narrowService limits a scope to one service, and leaves its builds open.
func (tx *Tx) narrowService(s store.Scope) store.Scope {
	if s.Service != "" {
		return s
	}
	narrowed := tx.narrow(s)
	narrowed.BuildID = s.BuildID
	return narrowed
}

func (tx *Tx) BeginMeasurement(m store.Measurement) (id int64, err error) {
	key, _ := tx.findBuild(m.BuildID)
	if key == 0 {
		return 0, tx.fail(fmt.Errorf("build %q is not stored", m.BuildID))
	}
	last := tx.number("SELECT max(measurement_id) FROM measurements")
	if m.To.Before(m.From) {
		m.To = m.From
	}
	var started any
	if !m.Started.IsZero() {
		started = m.Started
	}
	tx.exec(`INSERT INTO measurements (measurement_id, service_name, host, build_key, kind, pid, from_time, to_time,
		cpu_hz, wall_hz, samples_taken, samples_lost, measurement_key, last_sequence, run_key, process_started)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?, ?::TIMESTAMP)`,
		last+1, m.Service, m.Host, key, m.Kind, m.PID, m.From, m.To, m.CPUHz, m.WallHz, m.Taken, m.Lost, m.Key, m.Run, started)
	return last + 1, tx.err()
}

// buildOf returns the key of a measurement's build. It fails the transaction if the
// measurement is not stored.
func (tx *Tx) buildOf(id int64) int32 {
	key := tx.number("SELECT build_key::BIGINT FROM measurements WHERE measurement_id = ?", id)
	if key == 0 {
		tx.check(fmt.Errorf("measurement %d is not stored; was the store removed while it ran?", id))
	}
	return int32(key)
}

func (tx *Tx) Measurements(scope store.Scope) ([]store.Measurement, error) {
	var all []store.Measurement
	where, args := scopeCondition(scope, "m")
	if scope.BuildID == "" {
		where += " AND kind <> 'spans'"
	}
	tx.each(`SELECT measurement_id, measurement_key, service_name, host, build_id, kind, pid, from_time, to_time,
		cpu_hz, wall_hz, samples_taken, samples_lost, run_key, process_started
		FROM measurements m JOIN builds USING (build_key) WHERE `+where+` ORDER BY `+newestMeasurementFirst, args, func(r *row) {
		all = append(all, store.Measurement{
			ID: r.int(), Key: r.text(), Service: r.text(), Host: r.text(), BuildID: r.text(), Kind: r.text(), PID: int(r.int()),
			From: r.time(), To: r.time(), CPUHz: int(r.int()), WallHz: int(r.int()), Taken: r.int(), Lost: r.int(),
			Run: r.text(), Started: r.time(),
		})
	})
	return all, tx.err()
}
