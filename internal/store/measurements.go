package store

import (
	"fmt"
	"time"
)

// Measurement is one run of attach or trace against one process, or one stretch
// that the daemon spent on it.
type Measurement struct {
	ID                     int64
	Service, Host, BuildID string
	Kind                   string // "attach", "trace" or "serve"
	PID                    int
	From, To               time.Time
	CPUHz, WallHz          int
	Taken, Lost            int64 // samples
}

// Scope selects measured data. A zero field selects everything, except that
// Profile and Timings never blend services or builds: they keep to those of the
// newest measurement that the scope selects. Traffic and TimingHistory keep to
// its service.
type Scope struct {
	Service, BuildID string
	// From and To select the measurements, flushes and timings that overlap
	// the period between them. None of those is cut to fit.
	From, To    time.Time
	Measurement int64
}

// where returns the scope as a condition on measurements m, and on the period
// of the table with the given alias.
func (s Scope) where(period string) (condition string, args []any) {
	condition = "true"
	and := func(given bool, term string, values ...any) {
		if given {
			condition += " AND " + term
			args = append(args, values...)
		}
	}
	and(s.Service != "", "m.service_name = ?", s.Service)
	and(s.BuildID != "", "m.build_key IN (SELECT build_key FROM builds WHERE build_id = ?)", s.BuildID)
	and(s.Measurement != 0, "m.measurement_id = ?", s.Measurement)
	// The second test admits a period of no length.
	and(!s.From.IsZero(), fmt.Sprintf("(%[1]s.to_time > ? OR %[1]s.from_time >= ?)", period), s.From, s.From)
	and(!s.To.IsZero(), period+".from_time < ?", s.To)
	return condition, args
}

const newestMeasurementFirst = "m.from_time DESC, m.measurement_id DESC"

// narrow limits a scope to one service and one build.
func (tx *Tx) narrow(s Scope) (Scope, error) {
	if s.Measurement != 0 || s.Service != "" && s.BuildID != "" {
		return s, nil
	}
	where, args := s.where("m")
	s.Measurement = -1 // selects nothing
	err := tx.each("SELECT service_name, build_id FROM measurements m JOIN builds USING (build_key) WHERE "+
		where+" ORDER BY "+newestMeasurementFirst+" LIMIT 1", args,
		func(r *row) { s.Service, s.BuildID, s.Measurement = r.text(), r.text(), 0 })
	return s, err
}

// narrowService limits a scope to one service, and leaves its builds open.
func (tx *Tx) narrowService(s Scope) (Scope, error) {
	if s.Service != "" {
		return s, nil
	}
	narrowed, err := tx.narrow(s)
	narrowed.BuildID = s.BuildID
	return narrowed, err
}

// BeginMeasurement records m, whose build must be stored, and returns the ID
// that it was given. To is raised to From if it is earlier.
func (tx *Tx) BeginMeasurement(m Measurement) (id int64, err error) {
	key, _, err := tx.findBuild(m.BuildID)
	if err != nil {
		return 0, err
	}
	if key == 0 {
		return 0, tx.fail(fmt.Errorf("build %q is not stored", m.BuildID))
	}
	last, err := tx.number("SELECT max(measurement_id) FROM measurements")
	if err != nil {
		return 0, err
	}
	if m.To.Before(m.From) {
		m.To = m.From
	}
	return last + 1, tx.exec("INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		last+1, m.Service, m.Host, key, m.Kind, m.PID, m.From, m.To, m.CPUHz, m.WallHz, m.Taken, m.Lost)
}

// UpdateMeasurement sets the end of a measurement and its totals so far.
func (tx *Tx) UpdateMeasurement(id int64, to time.Time, taken, lost int64) error {
	updated, err := tx.number("UPDATE measurements SET to_time = ?, samples_taken = ?, samples_lost = ? WHERE measurement_id = ?",
		to, taken, lost, id)
	if err == nil && updated == 0 {
		return tx.noMeasurement(id)
	}
	return err
}

// buildOf returns the key of a measurement's build.
func (tx *Tx) buildOf(id int64) (int32, error) {
	key, err := tx.number("SELECT build_key::BIGINT FROM measurements WHERE measurement_id = ?", id)
	if err == nil && key == 0 {
		return 0, tx.noMeasurement(id)
	}
	return int32(key), err
}

func (tx *Tx) noMeasurement(id int64) error {
	return tx.fail(fmt.Errorf("measurement %d is not stored; was the store removed while it ran?", id))
}

// Measurements returns the measurements in scope, the one that began last first.
func (tx *Tx) Measurements(scope Scope) ([]Measurement, error) {
	var all []Measurement
	where, args := scope.where("m")
	err := tx.each(`SELECT measurement_id, service_name, host, build_id, kind, pid, from_time, to_time,
		cpu_hz, wall_hz, samples_taken, samples_lost
		FROM measurements m JOIN builds USING (build_key) WHERE `+where+` ORDER BY `+newestMeasurementFirst, args, func(r *row) {
		all = append(all, Measurement{
			ID: r.int(), Service: r.text(), Host: r.text(), BuildID: r.text(), Kind: r.text(), PID: int(r.int()),
			From: r.time(), To: r.time(), CPUHz: int(r.int()), WallHz: int(r.int()), Taken: r.int(), Lost: r.int(),
		})
	})
	return all, err
}
