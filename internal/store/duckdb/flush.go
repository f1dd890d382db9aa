package duckdb

import (
	"errors"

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
		if err := tx.limitMemory(querying); err != nil {
			return nil, err
		}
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
	err = tx.each("SELECT measurement_id, last_sequence FROM measurements WHERE measurement_key = ? AND service_name = ?",
		[]any{m.Key, m.Service}, func(r *row) { id, last = r.int(), r.int() })
	if err != nil || id != 0 && f.Sequence <= last {
		return false, err
	}
	if id == 0 {
		if err := tx.PutService(m.Service, f.Build, m.From); err != nil {
			return false, err
		}
		if id, err = tx.BeginMeasurement(*m); err != nil {
			return false, err
		}
	}
	if err := tx.addPeriods(id, f.Periods); err != nil {
		return false, err
	}
	err = errors.Join(tx.addLinks(id, f.Links), tx.PutTimings(id, f.Timings), tx.PutSlowCalls(id, f.SlowCalls), tx.PutBusy(id, f.Busy))
	if err != nil {
		return false, err
	}
	return true, tx.updateMeasurement(id, m, f.Sequence)
}

func (tx *Tx) addPeriods(id int64, periods []store.Period) error {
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
	if err := tx.AddProfile(id, profiles...); err != nil {
		return err
	}
	if err := tx.AddTraffic(id, traffic...); err != nil {
		return err
	}
	return tx.AddTimings(id, timings)
}
