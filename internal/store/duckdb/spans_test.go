package duckdb

import (
	"fmt"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// minutesOfTraffic returns a flush with some calls in each of some minutes from noon.
func minutesOfTraffic(service, kind string, calls int64, minutes ...int) *store.Flush {
	build := static.Build{ID: "b"}
	if kind == store.Spans {
		build = store.SpanBuild
	}
	f := &store.Flush{Build: build, Sequence: 1, Measurement: store.Measurement{
		Key: fmt.Sprint(kind, minutes), Service: service, Host: "h", BuildID: build.ID, Kind: kind, From: noon, To: at(3600),
	}}
	for _, minute := range minutes {
		f.Periods = append(f.Periods, store.Period{Traffic: &callgraph.Traffic{
			From: at(60 * minute), To: at(60*minute + 60), Measured: time.Minute,
			Endpoints: []callgraph.Endpoint{{Name: "GET /", Latency: callgraph.Histogram{500: calls}, Max: time.Second}},
		}})
	}
	return f
}

const callsBySource = `SELECT service_name, source, build_id, minute(period_start), calls FROM endpoint_metrics WHERE calls > 0 ORDER BY 1, 4`

func TestSpansFillInOnlyWhereProbesSawNoRequest(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	long := minutesOfTraffic("shop", "attach", 5, 4)
	long.Periods[0].Traffic.To = at(8 * 60)
	write(t, s, func(tx *Tx) {
		must(tx.AddFlushes([]*store.Flush{
			minutesOfTraffic("shop", store.Spans, 7, 0, 1, 2, 3, 7, 8), minutesOfTraffic("cart", store.Spans, 9, 1),
			minutesOfTraffic("shop", store.Continuous, 3, 1, 5), minutesOfTraffic("shop", store.Continuous, 0, 3), long,
		}))
	})
	same(t, "periods counted twice", rowsOf(t, s, "SELECT minute(to_time) FROM counted_twice ORDER BY 1"), [][]any{{int64(2)}, {int64(8)}})
	same(t, "calls", fmt.Sprint(rowsOf(t, s, callsBySource)), "[[cart spans <nil> 1 9] [shop spans <nil> 0 7] [shop probes b 1 3] [shop spans <nil> 2 7] "+
		"[shop spans <nil> 3 7] [shop probes b 4 5] [shop probes b 5 3] [shop spans <nil> 8 7]]")
}

func TestRollUpKeepsTheCallsOfSpansAndProbes(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		must(tx.AddFlushes([]*store.Flush{
			minutesOfTraffic("shop", store.Spans, 7, 0, 1, 2, 10, 11, 12, 20, 21, 22, 23),
			minutesOfTraffic("shop", "attach", 3, 11), minutesOfTraffic("shop", store.Continuous, 5, 20, 22),
		}))
	})
	const total = "SELECT sum(calls)::BIGINT FROM endpoint_metrics"
	want := [][]any{{int64(7*7 + 3 + 2*5)}}
	same(t, "calls before", rowsOf(t, s, total), want)
	for _, age := range []time.Duration{4 * time.Hour, 5 * time.Hour, 30 * time.Hour} {
		write(t, s, func(tx *Tx) { check(t, tx.Retain(noon.Add(age), 100*time.Hour)) })
		same(t, fmt.Sprint("calls after ", age), rowsOf(t, s, total), want)
		if age == 4*time.Hour {
			same(t, "the first period", fmt.Sprint(rowsOf(t, s, callsBySource)[0]), "[shop spans <nil> 0 21]")
		}
	}
}

func TestCrossServiceCallsWeighRecentPairs(t *testing.T) {
	t.Parallel()
	s, now := newStore(t), time.Now().Truncate(time.Second)
	out, in := minutesOfTraffic("shop", store.Spans, 0), minutesOfTraffic("cart", store.Spans, 0)
	for id, call := range []struct {
		age, duration time.Duration
		weight        int64
	}{{0, time.Millisecond, 16}, {time.Minute, 2 * time.Millisecond, 2}, {time.Minute, 10 * time.Millisecond, 1}, {time.Minute, 90 * time.Millisecond, 1}, {2 * time.Hour, time.Hour, 1}} {
		end := callgraph.Link{ID: int64(id), End: now.Add(-call.age), Duration: call.duration, Function: "main.call", Weight: 1}
		out.Links = append(out.Links, end, end)
		in.Links = append(in.Links, callgraph.Link{ID: end.ID, Served: true, End: end.End, Endpoint: "GET /", Weight: call.weight})
	}
	out.Links = append(out.Links, callgraph.Link{ID: 99, End: now, Duration: time.Hour, Function: "main.call", Weight: 1})
	write(t, s, func(tx *Tx) { must(tx.AddFlushes([]*store.Flush{in, out})) })
	same(t, "calls", rowsOf(t, s, "FROM cross_service_calls"),
		[][]any{{"shop", "main.call", "cart", "GET /", 6.0, 10.0, int64(4), now.UTC().Format(time.RFC3339)}})
}
