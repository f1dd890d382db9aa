package duckdb

import (
	"database/sql/driver"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// Samples merge if they agree in sampleKey, by the sums of sampleSums.
const (
	sampleKey  = "kind, stack_id, state, endpoint, is_slow, awaited_id, awaited_state"
	sampleSums = `sum(observations)::BIGINT,
		sum(ns0)::BIGINT, sum(ns1)::BIGINT, sum(ns2)::BIGINT, sum(ns3)::BIGINT,
		sum(ns4)::BIGINT, sum(ns5)::BIGINT, sum(ns6)::BIGINT, sum(ns7)::BIGINT`
)

func (tx *Tx) Profile(scope store.Scope) (*callgraph.Profile, error) {
	scope = tx.narrow(scope)
	where, args := scopeCondition(scope, "f")
	flushes := " FROM flushes f JOIN measurements m USING (measurement_id) WHERE " + where

	p := new(callgraph.Profile)
	var build int32
	var count, rows int64
	tx.each(`SELECT min(f.from_time), max(f.to_time), sum(measured_ns)::BIGINT, any_value(build_key), count(*), sum(sample_rows)::BIGINT`+flushes, args, func(r *row) {
		p.From, p.To, p.Measured, build, count, rows = r.time(), r.time(), time.Duration(r.int()), next[int32](r), r.int(), r.int()
	})
	if count == 0 {
		return p, tx.err()
	}

	items, thinned := tx.mergedSamples("flush_id IN (SELECT flush_id"+flushes+")", args, rows, readGroups)
	stacks := make(store.Numbering)
	p.Samples, p.Thinned = stacks.Samples(items), thinned
	tx.each(`SELECT stack_id, state, sum(goroutines)::BIGINT, max(longest_ns) FROM waits WHERE flush_id IN (
		SELECT flush_id FROM (SELECT flush_id, host, measurement_id, m.from_time AS began, f.to_time AS ended`+flushes+`
			QUALIFY row_number() OVER (PARTITION BY host, pid ORDER BY `+newestMeasurementFirst+`, f.to_time DESC, flush_id DESC) = 1)
		QUALIFY row_number() OVER (PARTITION BY host ORDER BY began DESC, measurement_id DESC) = 1 OR ended > greatest(
			max(began) OVER (PARTITION BY host), max(ended) OVER (PARTITION BY host) - to_seconds(?::BIGINT)))
		GROUP BY ALL ORDER BY min(rowid)`, append(args, int64(store.WaitsLast/time.Second)), func(r *row) {
		p.Waits = append(p.Waits, callgraph.Wait{
			Stack: stacks.Of(r.int()), State: callgraph.State(r.text()),
			Goroutines: int(r.int()), Longest: time.Duration(r.int()),
		})
	})
	tx.readStacks(p, build, stacks)
	return p, tx.err()
}

// addProfile adds the samples of periods to a measurement, and replaces the
// measurement's waits with those of the last. A statement costs more than a period's
// rows do, so each serves all the periods.
func (tx *Tx) addProfile(id int64, periods ...*callgraph.Profile) {
	if len(periods) == 0 {
		return
	}
	type place struct{ period, sample int }
	var places []place
	for i, p := range periods {
		if err := p.Check(); err != nil {
			tx.check(err)
			return
		}
		for j := range p.Samples {
			places = append(places, place{i, j})
		}
	}
	stackIDs := tx.putStacks(tx.buildOf(id), periods)
	before := tx.number("SELECT max(flush_id) FROM flushes")
	flushOf := func(period int) int64 { return before + 1 + int64(period) }
	tx.appendRows("flushes", len(periods), func(i int, buf []driver.Value) []driver.Value {
		p := periods[i]
		return append(buf, flushOf(i), id, p.From.UTC(), p.To.UTC(), int64(p.Measured), int64(len(p.Samples)))
	})
	tx.appendRows("samples", len(places), func(i int, buf []driver.Value) []driver.Value {
		period := places[i].period
		s := &periods[period].Samples[places[i].sample]
		var awaited int64
		if s.Awaited.State != "" {
			awaited = stackIDs[period][s.Awaited.Stack]
		}
		return sampleRow(buf, flushOf(period), s, stackIDs[period][s.Stack], awaited)
	})
	tx.exec("DELETE FROM waits WHERE measurement_id = ?", id)
	last := len(periods) - 1
	tx.appendRows("waits", len(periods[last].Waits), func(i int, buf []driver.Value) []driver.Value {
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
