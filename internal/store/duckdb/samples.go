package duckdb

import (
	"database/sql/driver"

	"github.com/probe/probe/internal/callgraph"
)

// AddProfile adds the samples of periods to a measurement, and replaces the
// measurement's waits with those of the last. A statement costs more than a period's
// rows do, so each serves all the periods.
func (tx *Tx) AddProfile(id int64, periods ...*callgraph.Profile) error {
	if len(periods) == 0 {
		return nil
	}
	type place struct{ period, sample int }
	var places []place
	for i, p := range periods {
		if err := p.Check(); err != nil {
			return tx.fail(err)
		}
		for j := range p.Samples {
			places = append(places, place{i, j})
		}
	}
	build, err := tx.buildOf(id)
	if err != nil {
		return err
	}
	stackIDs, err := tx.putStacks(build, periods)
	if err != nil {
		return err
	}
	before, err := tx.number("SELECT max(flush_id) FROM flushes")
	if err != nil {
		return err
	}
	flushOf := func(period int) int64 { return before + 1 + int64(period) }
	err = tx.appendRows("flushes", len(periods), func(i int, buf []driver.Value) []driver.Value {
		p := periods[i]
		return append(buf, flushOf(i), id, p.From.UTC(), p.To.UTC(), int64(p.Measured), int64(len(p.Samples)))
	})
	if err != nil {
		return err
	}
	err = tx.appendRows("samples", len(places), func(i int, buf []driver.Value) []driver.Value {
		period := places[i].period
		s := &periods[period].Samples[places[i].sample]
		var awaited int64
		if s.Awaited.State != "" {
			awaited = stackIDs[period][s.Awaited.Stack]
		}
		return sampleRow(buf, flushOf(period), s, stackIDs[period][s.Stack], awaited)
	})
	if err != nil {
		return err
	}
	if err := tx.exec("DELETE FROM waits WHERE measurement_id = ?", id); err != nil {
		return err
	}
	last := len(periods) - 1
	return tx.appendRows("waits", len(periods[last].Waits), func(i int, buf []driver.Value) []driver.Value {
		w := &periods[last].Waits[i]
		return append(buf, id, flushOf(last), stackIDs[last][w.Stack], string(w.State), int64(w.Goroutines), int64(w.Longest))
	})
}

func sampleRow(buf []driver.Value, flush int64, s *callgraph.Sample, stackID, awaitedID int64) []driver.Value {
	buf = append(buf, flush, uint8(s.Kind), stackID, string(s.State), s.Endpoint, s.Slow, awaitedID, string(s.Awaited.State), s.Count)
	for _, ns := range s.Nanos {
		buf = append(buf, ns)
	}
	return buf
}
