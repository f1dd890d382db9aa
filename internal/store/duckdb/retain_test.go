package duckdb

import (
	"fmt"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func retain(t testing.TB, s *Store, now time.Time, keep time.Duration) {
	t.Helper()
	write(t, s, func(tx *Tx) { check(t, tx.Retain(now, keep)) })
}

// totals is all that was measured of a service, merged.
type totals struct {
	Samples  map[string]callgraph.Sample
	From, To time.Time
	Measured time.Duration
	Traffic  callgraph.Traffic
	Timings  map[string]*callgraph.Timing
}

func totalsOf(t testing.TB, s *Store, service string) (sum totals) {
	read(t, s, func(tx *Tx) {
		scope := store.Scope{Service: service}
		p := must(tx.Profile(scope))
		sum = totals{Samples: spelled(p), From: p.From, To: p.To, Measured: p.Measured, Timings: map[string]*callgraph.Timing{}}
		for _, period := range must(tx.Traffic(scope)) {
			sum.Traffic.Merge(&period.Traffic)
		}
		for _, timing := range bare(must(tx.Timings(scope))) {
			if sum.Timings[timing.Function] == nil {
				sum.Timings[timing.Function] = new(callgraph.Timing)
			}
			sum.Timings[timing.Function].Merge(&timing)
		}
	})
	return sum
}

func TestRollingUpKeepsEveryTotal(t *testing.T) {
	t.Parallel()
	s, shop := newStore(t), newService(200, 20, 2, 1)
	const hour, minute = time.Hour, time.Minute
	ages := []time.Duration{
		8*day + 3*hour, 8 * day, // one day
		30*hour - minute, 29*hour + minute, // one hour
		3 * hour, 3*hour - 9*minute, // ten minutes
		3*hour - 10*minute, 2 * minute, minute,
	}
	write(t, s, func(tx *Tx) {
		id, attach := serve(t, tx, "shop", "b", noon.Add(-ages[0])), begin(t, tx, "cart", "b", noon.Add(-ages[0]))
		for i, age := range ages {
			p := shop.period(noon.Add(-age), minute)
			p.timings[0].Time = callgraph.Histogram{7: 100}
			p.timings[0].Callees = randomTiming(uint64(i), "").Callees
			p.add(t, tx, id)
			if i < 2 {
				p.add(t, tx, attach)
			}
		}
	})
	before := totalsOf(t, s, "shop")
	for _, step := range []struct {
		now     time.Time
		periods int64
	}{{noon, 6}, {noon, 6}, {noon.Add(20 * day), 3}} {
		retain(t, s, step.now, 30*day)
		same(t, "totals", totalsOf(t, s, "shop"), before)
		for _, table := range []string{"flushes", "traffic", "timings"} {
			same(t, table, rowsOf(t, s, "SELECT count(*) FROM "+table+" GROUP BY measurement_id ORDER BY measurement_id"),
				[][]any{{step.periods}, {int64(2)}})
		}
	}
}

func TestRollingUpInPartsLosesNoSample(t *testing.T) {
	t.Parallel()
	s, p := newStore(t), randomProfile(1, 2000)
	write(t, s, func(tx *Tx) {
		id := serve(t, tx, "shop", "b", noon)
		for range mergeRows/len(p.Samples) + 1 {
			tx.addProfile(id, p)
		}
	})
	before := totalsOf(t, s, "shop")
	retain(t, s, noon.Add(day), 30*day)
	same(t, "totals", totalsOf(t, s, "shop"), before)
	same(t, "rows", rowsOf(t, s, "SELECT count(*), (SELECT sample_rows FROM flushes) FROM samples"), [][]any{{int64(2000), int64(2000)}})
}

func TestExpiredDataLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	long, shop := noon.Add(-40*day), newService(400, 30, 2, 1)
	recent := shop.period(noon, time.Minute)
	// Neither of these stacks is in a sample of its own.
	recent.profile.Stacks = append(recent.profile.Stacks, []int32{0}, []int32{0, 0})
	recent.profile.Samples[0].Awaited = callgraph.Awaited{Stack: 30, State: callgraph.Network}
	recent.profile.Waits[0].Stack = 31
	index := func(tx *Tx, build string, hashes ...int64) {
		ix := annotatedIndex()
		ix.Build.ID = build
		check(t, tx.PutIndex(ix))
		check(t, tx.PutSearchIndex(build, []byte("index")))
		for _, hash := range hashes {
			check(t, tx.AddEmbeddings("m", []store.Embedding{{Hash: hash, Vector: []float32{1}}}))
		}
		check(t, tx.PutDocuments(build, []store.Document{{Function: 0, Hash: hashes[0]}, {Function: 1, Hash: hashes[1]}}))
	}
	// The running measurement began long ago, as did the only sighting of its build.
	lasting := func(tx *Tx) int64 {
		id := serve(t, tx, "shop", "new", long)
		index(tx, "new", 1, 2)
		index(tx, "unmeasured", 1, 2)
		check(t, tx.PutService("tool", static.Build{ID: "unmeasured"}, noon))
		check(t, tx.SetOwner("shop", 7))
		tx.putBusy(id, map[string]float64{"f": 1})
		return id
	}
	s, want := newStore(t), newStore(t)
	write(t, want, func(tx *Tx) { recent.add(t, tx, lasting(tx)) })
	write(t, s, func(tx *Tx) {
		id := lasting(tx)
		shop.period(long, time.Minute).add(t, tx, id)
		recent.add(t, tx, id)
		index(tx, "old", 2, 3)
		for _, m := range [][2]string{{"shop", "old"}, {"gone", "old"}, {"gone", "new"}} {
			id := begin(t, tx, m[0], m[1], long)
			p := shop.period(long, time.Minute)
			p.timings[0].Callees = randomTiming(1, "").Callees
			p.add(t, tx, id)
			tx.putBusy(id, map[string]float64{"f": 1})
		}
		check(t, tx.SetOwner("gone", 8))
	})
	if s.write(t.Context(), func(tx *Tx) error { return tx.Retain(noon, 0) }) == nil {
		t.Error("a retention of nothing was accepted")
	}
	retain(t, s, noon, 30*day)

	counts := "SELECT 'table', 0"
	for _, row := range rowsOf(t, s, "SELECT table_name FROM duckdb_tables()") {
		counts += fmt.Sprintf(" UNION ALL SELECT '%[1]s', count(*) FROM %[1]s", row[0])
	}
	same(t, "rows in each table", rowsOf(t, s, counts), rowsOf(t, want, counts))
	same(t, "totals", totalsOf(t, s, "shop"), totalsOf(t, want, "shop"))
}
