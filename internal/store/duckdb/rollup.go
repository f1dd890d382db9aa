package duckdb

import (
	"database/sql/driver"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// tiers says into what steps the daemon's periods merge as they age. The
// coarsest is first, so that after an outage each period merges only once.
var tiers = []struct{ age, step time.Duration }{
	{7 * 24 * time.Hour, 24 * time.Hour},
	{26 * time.Hour, time.Hour},
	{2 * time.Hour, 10 * time.Minute},
}

// mergePeriods is how many periods of traffic are read at a time.
const mergePeriods = 60

// slot is the periods of one measurement that began within one step.
type slot struct {
	measurement int64
	from, to    time.Time
}

// inSlot selects from a table of periods t, given the args of a slot.
const inSlot = "t.measurement_id = ? AND t.from_time >= ? AND t.from_time < ?"

func (s slot) args() []any { return []any{s.measurement, s.from, s.to} }

// rollUp merges the periods of each slot that has aged into a tier.
func (tx *Tx) rollUp(now time.Time) {
	tx.deleteCountedTwice(now.Add(-tiers[len(tiers)-1].age))
	for _, tier := range tiers {
		for _, kind := range []struct {
			table, series string
			merge         func(slot)
		}{
			{"flushes", "", tx.mergeFlushes},
			{"traffic", "", tx.mergeTraffic},
			{"timings", ", function_name", tx.mergeTimings},
		} {
			var slots []slot
			tx.each(`SELECT DISTINCT measurement_id, start FROM (
				SELECT measurement_id, time_bucket(to_microseconds(?::BIGINT), from_time) AS start`+kind.series+`
				FROM `+kind.table+` WHERE from_time < ? AND measurement_id IN (SELECT measurement_id FROM measurements WHERE kind IN ('serve', 'spans'))
				GROUP BY ALL HAVING count(*) > 1) ORDER BY start, measurement_id`,
				[]any{tier.step.Microseconds(), now.Add(-tier.age).Truncate(tier.step)}, func(r *row) {
					id, start := r.int(), r.time()
					slots = append(slots, slot{id, start, start.Add(tier.step)})
				})
			for _, s := range slots {
				kind.merge(s)
				tx.commitStep()
			}
		}
	}
}

// deleteCountedTwice deletes the periods of spans that ended before a time, and in
// which probes counted the same service's requests. Nothing reads those.
func (tx *Tx) deleteCountedTwice(before time.Time) {
	if ids := tx.numbers("SELECT traffic_id FROM counted_twice WHERE to_time < ?", before); ids != nil {
		tx.deleteTraffic("traffic_id IN "+unnested("?"), store.CommaList(slices.Values(ids)))
	}
}

// mergeFlushes gives the merged flush a new ID, so that samples stay in the
// order of their flushes and a scan can skip most row groups. Thinning it bounds
// the room that a service takes whose stacks are all different.
func (tx *Tx) mergeFlushes(s slot) {
	var ids []int64
	var rows int64
	tx.each("SELECT flush_id, sample_rows FROM flushes t WHERE "+inSlot, s.args(), func(r *row) {
		ids = append(ids, r.int())
		rows += r.int()
	})
	merged := tx.number("SELECT max(flush_id) + 1 FROM flushes")
	old := "flush_id IN (" + store.CommaList(slices.Values(ids)) + ")"
	items, thinned := tx.mergedSamples(old, nil, rows, mergeRows)
	tx.staleStacks = tx.staleStacks || thinned
	tx.appendRows("samples", len(items), func(i int, buf []driver.Value) []driver.Value {
		return sampleRow(buf, merged, &items[i].Sample, items[i].StackID, items[i].AwaitedID)
	})
	tx.exec(`INSERT INTO flushes SELECT ?::BIGINT, any_value(measurement_id), min(from_time), max(to_time), sum(measured_ns), ?::BIGINT
		FROM flushes WHERE `+old, merged, len(items))
	tx.exec("UPDATE waits SET flush_id = ? WHERE "+old, merged)
	tx.deleteFrom([]string{"samples", "flushes"}, old)
}

func (tx *Tx) mergeTraffic(s slot) {
	// Readers ignore a period of spans that overlaps one counted by probes. So spans are
	// not merged if probes ran in the slot: one short attach would hide them all.
	probed := tx.number(`SELECT count(*) FROM probed_periods p JOIN measurements m USING (service_name)
		WHERE m.measurement_id = ? AND kind = 'spans' AND p.to_time > ? AND p.from_time < ?`, s.args()...)
	if probed > 0 {
		return
	}
	// Nor are probed periods merged across a gap that has spans, which that would hide.
	between := tx.number(`SELECT count(*) FROM traffic s JOIN measurements USING (measurement_id)
		JOIN (SELECT service_name, min(t.from_time) AS first, max(t.to_time) AS last FROM traffic t JOIN measurements USING (measurement_id)
		      WHERE `+inSlot+` AND kind <> 'spans' GROUP BY ALL) USING (service_name)
		WHERE kind = 'spans' AND s.to_time > first AND s.from_time < last AND traffic_id IN (SELECT traffic_id FROM endpoint_traffic WHERE calls > 0)`, s.args()...)
	if between > 0 {
		return
	}
	ids := tx.numbers("SELECT traffic_id FROM traffic t WHERE "+inSlot+" ORDER BY from_time, traffic_id", s.args()...)
	var sum callgraph.Traffic
	for some := range slices.Chunk(ids, mergePeriods) {
		periods := tx.traffic("traffic_id IN ("+store.CommaList(slices.Values(some))+")", nil)
		for i := range periods {
			sum.Merge(&periods[i].Traffic)
		}
	}
	tx.deleteTraffic("traffic_id IN (" + store.CommaList(slices.Values(ids)) + ")")
	tx.addTraffic(s.measurement, &sum)
}

func (tx *Tx) mergeTimings(s slot) {
	sums, sumOf := map[string]*callgraph.Timing{}, map[int64]*callgraph.Timing{}
	tx.eachTiming(inSlot, s.args(), func(key int64, t store.TimingPeriod) {
		sum := sums[t.Function]
		if sum == nil {
			sum = &callgraph.Timing{Function: t.Function}
			sums[t.Function] = sum
		}
		sum.Merge(&t.Timing)
		// A call that outlasts several periods is in flight at the end of each.
		sum.InFlight, sumOf[key] = t.InFlight, sum
	})
	tx.eachCallee(inSlot, s.args(), func(key int64, c callgraph.TimedCallee) { sumOf[key].AddCallee(c) })
	tx.deleteTimings("timing_id IN "+unnested("?"), store.CommaList(maps.Keys(sumOf)))
	var merged []callgraph.Timing
	for _, name := range slices.Sorted(maps.Keys(sums)) {
		merged = append(merged, *sums[name])
	}
	tx.addTimings(s.measurement, merged)
}
