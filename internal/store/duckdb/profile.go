package duckdb

import (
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
	scope, err := tx.narrow(scope)
	if err != nil {
		return nil, err
	}
	where, args := scopeCondition(scope, "f")
	flushes := " FROM flushes f JOIN measurements m USING (measurement_id) WHERE " + where

	p := new(callgraph.Profile)
	var build int32
	var count, rows int64
	err = tx.each(`SELECT min(f.from_time), max(f.to_time), sum(measured_ns)::BIGINT, any_value(build_key), count(*), sum(sample_rows)::BIGINT`+flushes, args, func(r *row) {
		p.From, p.To, p.Measured, build, count, rows = r.time(), r.time(), time.Duration(r.int()), next[int32](r), r.int(), r.int()
	})
	if err != nil {
		return nil, err
	}
	if count == 0 {
		return p, nil
	}

	items, thinned, err := tx.mergedSamples("flush_id IN (SELECT flush_id"+flushes+")", args, rows, readGroups)
	if err != nil {
		return nil, err
	}
	stacks := make(store.Numbering)
	p.Samples, p.Thinned = stacks.Samples(items), thinned
	err = tx.each(`SELECT stack_id, state, sum(goroutines)::BIGINT, max(longest_ns) FROM waits WHERE flush_id IN (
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
	if err != nil {
		return nil, err
	}
	if err := tx.readStacks(p, build, stacks); err != nil {
		return nil, err
	}
	return p, nil
}
