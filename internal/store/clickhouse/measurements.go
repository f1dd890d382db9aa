package clickhouse

import (
	"fmt"

	"github.com/probe/probe/internal/store"
)

func (w *rows) measurement(m *store.Measurement, version int64, p *progress) *rows {
	var started int64
	if !m.Started.IsZero() {
		started = m.Started.UnixMicro()
	}
	return w.int(keyOf(m.Service), keyOf(m.BuildID), keyOf(m.Service, m.Key), version).
		text(m.Key, m.Service, m.Host, m.BuildID, m.Kind).int(int64(m.PID)).time(m.From, m.To).
		int(int64(m.CPUHz), int64(m.WallHz), m.Taken, m.Lost).text(m.Run).int(started, p.began, p.settled, p.tried, p.triedSince)
}

func (s *session) BeginMeasurement(m store.Measurement) (id int64, err error) {
	s.needBuild(m.BuildID)
	id = keyOf(m.Service, m.Key)
	stored := s.numbers(fmt.Sprintf("SELECT version FROM measurements WHERE service = %d AND measurement = %d LIMIT 1", keyOf(m.Service), id))
	if len(stored) > 0 {
		return id, s.err()
	}
	if m.To.Before(m.From) {
		m.To = m.From
	}
	version := s.ids.next()
	s.insert((&rows{table: "measurements"}).measurement(&m, version, &progress{began: version}))
	return id, s.err()
}

func (s *session) Measurements(scope store.Scope) ([]store.Measurement, error) {
	where := "1"
	if scope.BuildID == "" {
		where = "kind != " + quote(store.Spans)
	}
	return s.measurements(scope, where, ""), s.err()
}

// measurements returns those in scope that meet a condition: the newest first, and
// those of spans last.
func (s *session) measurements(scope store.Scope, where, limit string) (all []store.Measurement) {
	b := s.boundsOf(scope)
	// A measurement only grows, so if any version of it is in scope then its newest is.
	s.each(fmt.Sprintf(`SELECT measurement, measurement_key, service_name, host, build_id, kind, pid, from_time, to_time,
		cpu_hz, wall_hz, samples_taken, samples_lost, run_key, process_started FROM measurements WHERE %s AND %s AND %s
		ORDER BY kind = %s, from_time DESC, began DESC, version DESC LIMIT 1 BY measurement %s`,
		serviceCondition(scope)+sourceTerms(scope), b.where(), where, quote(store.Spans), limit), func(r *row) {
		m := store.Measurement{
			ID: r.int(), Key: r.text(), Service: r.text(), Host: r.text(), BuildID: r.text(), Kind: r.text(), PID: int(r.int()),
			From: r.time(), To: r.time(), CPUHz: int(r.int()), WallHz: int(r.int()), Taken: r.int(), Lost: r.int(), Run: r.text(),
		}
		if started := r.time(); started.UnixMicro() != 0 {
			m.Started = started
		}
		all = append(all, m)
	})
	return all
}

// narrow limits a scope to one service and one build, if it selects anything.
func (s *session) narrow(scope store.Scope) (narrowed store.Scope, found bool) {
	if scope.Service != "" && scope.BuildID != "" {
		return scope, true
	}
	among := scope
	if scope.Measurement != 0 { // its periods may reach past its own times
		among = store.Scope{Service: scope.Service, BuildID: scope.BuildID, Measurement: scope.Measurement}
	}
	newest := s.measurements(among, "1", "LIMIT 1")
	if len(newest) == 0 {
		return scope, false
	}
	scope.Service, scope.BuildID = newest[0].Service, newest[0].BuildID
	return scope, true
}

// narrowService limits a scope to one service, and leaves its builds open.
func (s *session) narrowService(scope store.Scope) (narrowed store.Scope, found bool) {
	if scope.Service != "" {
		return scope, true
	}
	narrowed, found = s.narrow(scope)
	narrowed.BuildID = scope.BuildID
	return narrowed, found
}
