package duckdb

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// fewRows is how many rows a transaction can add within a writer's usual memory.
const fewRows = 20_000

func (tx *Tx) AddFlushes(flushes []*store.Flush) (added []bool, err error) {
	rows := 0
	for _, f := range flushes {
		rows += f.Rows()
	}
	if len(flushes) > 1 && rows > fewRows {
		tx.limitMemory(querying)
	}
	added = make([]bool, len(flushes))
	for i, f := range flushes {
		if added[i], err = tx.addFlush(f); err != nil {
			return nil, markRejected(err)
		}
	}
	return added, nil
}

func (tx *Tx) addFlush(f *store.Flush) (added bool, err error) {
	m := &f.Measurement
	var id, last int64
	tx.each("SELECT measurement_id, last_sequence FROM measurements WHERE measurement_key = ? AND service_name = ?",
		[]any{m.Key, m.Service}, func(r *row) { id, last = r.int(), r.int() })
	if id != 0 && f.Sequence <= last {
		return false, tx.err()
	}
	if id == 0 {
		if err := tx.PutService(m.Service, f.Build, m.From); err != nil {
			return false, err
		}
		if id, err = tx.BeginMeasurement(*m); err != nil {
			return false, err
		}
	}
	tx.addPeriods(id, f.Periods)
	tx.addLinks(id, f.Links)
	tx.putTimings(id, f.Timings)
	tx.putSlowCalls(id, f.SlowCalls)
	tx.putBusy(id, f.Busy)
	tx.updateMeasurement(id, m, f.Sequence)
	return true, tx.err()
}

// updateMeasurement sets the end of a measurement and its totals so far.
func (tx *Tx) updateMeasurement(id int64, m *store.Measurement, sequence int64) {
	tx.exec("UPDATE measurements SET to_time = ?, samples_taken = ?, samples_lost = ?, last_sequence = ? WHERE measurement_id = ?",
		m.To, m.Taken, m.Lost, sequence, id)
}

func (tx *Tx) addPeriods(id int64, periods []store.Period) {
	var profiles []*callgraph.Profile
	var traffic []*callgraph.Traffic
	var timings []callgraph.Timing
	for _, p := range periods {
		if p.HasProfile() {
			profiles = append(profiles, p.Profile)
		}
		if p.HasTraffic() {
			traffic = append(traffic, p.Traffic)
		}
		timings = append(timings, p.Timings...)
	}
	tx.addProfile(id, profiles...)
	tx.addTraffic(id, traffic...)
	tx.addTimings(id, timings)
}
