package duckdb

import (
	"testing"
	"time"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func TestPeriodsOfOneFlushAreStoredAsIfOneByOne(t *testing.T) {
	t.Parallel()
	shop := newService(400, 20, 3, 2)
	var periods []store.Period
	// Periods two hours apart pass in and out of each other's baselines.
	for i := range 2*baselinesAtOnce + 3 {
		p := shop.period(noon.Add(time.Duration(2*i)*time.Hour), time.Minute)
		periods = append(periods, store.Period{Profile: p.profile, Traffic: p.traffic, Timings: p.timings})
	}
	flush := func(sequence int, periods []store.Period) *store.Flush {
		m := store.Measurement{Key: "k", Service: "shop", BuildID: "b", Kind: store.Continuous, From: noon, To: noon}
		return &store.Flush{Measurement: m, Build: static.Build{ID: "b"}, Sequence: int64(sequence), Periods: periods}
	}
	together, apart := newStore(t), newStore(t)
	write(t, together, func(tx *Tx) { must(tx.AddFlushes([]*store.Flush{flush(1, periods)})) })
	write(t, apart, func(tx *Tx) {
		for i := range periods {
			must(tx.AddFlushes([]*store.Flush{flush(i+1, periods[i:i+1])}))
		}
	})
	for _, table := range []string{"endpoint_metrics", "function_metrics", "stack_samples", "waits", "(SELECT * EXCLUDE frame_key FROM frames)"} {
		sql := "FROM " + table + " ORDER BY ALL"
		same(t, table, rowsOf(t, together, sql), rowsOf(t, apart, sql))
	}
	if n := len(rowsOf(t, together, "SELECT DISTINCT baseline_p95_latency_ms FROM endpoint_metrics")); n < 3 {
		t.Errorf("there are only %d different baselines to compare", n)
	}
}
