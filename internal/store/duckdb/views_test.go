package duckdb

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func TestFunctionsViewShowsTheNewestBuild(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	const pay = "main.(*HTTPServer).payNow"
	write(t, s, func(tx *Tx) {
		for i, functions := range [][]static.Function{
			{{Name: "main.gone"}, {Name: pay}},
			{{Name: pay, Package: "main", File: "/src/pay_v2.go", Line: 7, Offset: 4096, Flags: static.HasDWARF}, {Name: "main.Über", Flags: static.Exported}},
		} {
			build := static.Build{ID: fmt.Sprint(i)}
			check(t, tx.PutIndex(&static.Index{Build: build, Functions: functions}))
			check(t, tx.PutService("shop", build, at(i)))
		}
	})
	const first, second = "2026-03-01T12:00:00Z", "2026-03-01T12:00:01Z"
	same(t, "functions", rowsOf(t, s, `SELECT function_id, service_name, function_name, package_name, file_path, line_number, "offset",
		name_tokens, file_tokens, is_exported, has_dwarf, discovered_at, last_seen FROM functions ORDER BY function_name`), [][]any{
		{store.FunctionID("shop", pay), "shop", pay, "main", "/src/pay_v2.go", int64(7), uint64(4096),
			[]any{"main", "http", "server", "pay", "now"}, []any{"src", "pay", "v2", "go"}, false, true, first, second},
		{store.FunctionID("shop", "main.Über"), "shop", "main.Über", "", "", nil, nil, []any{"main", "über"}, []any{}, true, false, second, second},
	})
	same(t, "tables without data", rowsOf(t, s, `SELECT count(*) FROM endpoint_metrics, cross_service_calls`), [][]any{{int64(0)}})
}

func TestCallGraphMergesStaticSampledAndTimedEdges(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	const hour = 3600
	write(t, s, func(tx *Tx) {
		// Another build, another service and an old measurement must not count.
		noise := map[string]int64{"a x": 1e6}
		tx.addProfile(begin(t, tx, "shop", "old", at(2*hour-1)), wallProfile(at(9*hour), noise))
		tx.addProfile(begin(t, tx, "cart", "b", at(9*hour)), wallProfile(at(9*hour), noise))
		stale := begin(t, tx, "shop", "b", noon)
		tx.addProfile(stale, wallProfile(noon, noise))
		tx.putTimings(stale, []callgraph.Timing{randomTiming(9, "b")})

		const a, b, c, d = 0, 1, 2, 3
		check(t, tx.PutIndex(&static.Index{
			Build:     static.Build{ID: "b"},
			Functions: []static.Function{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "d"}},
			Edges: []static.Edge{
				{Caller: a, Callee: b, Kind: static.Direct, Origin: static.FromBinary},
				{Caller: a, Callee: b, Kind: static.Defer, Origin: static.FromSource},
				{Caller: a, Callee: d, Kind: static.Go, Origin: static.FromBinary},
				{Caller: b, Callee: c, Kind: static.Interface, Origin: static.FromSource},
			},
		}))
		id := begin(t, tx, "shop", "b", at(2*hour))
		tx.addProfile(id, wallProfile(at(2*hour), map[string]int64{"a b c": 30, "a b": 10, "a c": 20, "r r r c": 30, "t u": 1}))
		tx.addProfile(id, wallProfile(at(2*hour+8), map[string]int64{"a b c": 30, "a": 10, "r r": 10, "[cut] b c": 30}))
		cpu := wallProfile(at(2*hour+16), noise)
		cpu.Samples[0].Kind = callgraph.CPU
		tx.addProfile(id, cpu)

		// Of 100 calls in all, the 95th is in bucket 200. The first timing's own would be in 100.
		for _, timing := range []callgraph.Timing{
			{Latency: callgraph.Histogram{100: 90, 300: 1}, Time: callgraph.Histogram{100: 500, 300: 100}, Callees: []callgraph.TimedCallee{
				{Function: "u", Time: callgraph.Histogram{100: 100, 300: 90}}, {Function: "v", Time: callgraph.Histogram{100: 50}}}},
			{Latency: callgraph.Histogram{100: 4, 200: 5}, Time: callgraph.Histogram{100: 100, 200: 300}, Callees: []callgraph.TimedCallee{
				{Function: "u", Time: callgraph.Histogram{200: 210}}}},
		} {
			timing.Function, timing.From, timing.To = "t", at(2*hour), at(2*hour+60)
			tx.putTimings(begin(t, tx, "shop", "b", timing.From), []callgraph.Timing{timing})
		}
	})
	same(t, "call_graph", rowsOf(t, s, `SELECT caller_name, callee_name, call_type, evidence, avg_contribution_pct, p95_contribution_pct, origin, kind
		FROM call_graph WHERE service_name = 'shop' ORDER BY ALL`), [][]any{
		{"a", "b", "both", "sampled", 70.0, nil, "both", "direct,defer"},
		{"a", "c", "dynamic", "sampled", 20.0, nil, nil, nil},
		{"a", "d", "static", "static", nil, nil, "binary", "go"},
		{"b", "c", "both", "sampled", 90.0, nil, "source", "interface"},
		{"r", "c", "dynamic", "sampled", 75.0, nil, nil, nil},
		{"r", "r", "dynamic", "sampled", nil, nil, nil, nil},
		{"t", "u", "dynamic", "timed", 40.0, 75.0, nil, nil},
		{"t", "v", "dynamic", "timed", 5.0, 0.0, nil, nil},
	})
	same(t, "ids and times", rowsOf(t, s, `SELECT caller_id, callee_id, observed_at, last_updated FROM call_graph
		WHERE service_name = 'shop' AND callee_name = 'b'`),
		[][]any{{store.FunctionID("shop", "a"), store.FunctionID("shop", "b"), "2026-03-01T14:00:00Z", "2026-03-01T14:00:16Z"}})
	same(t, "stack_samples", rowsOf(t, s, `SELECT kind, state, samples, time_ms, leaf, stack FROM stack_samples WHERE service_name = 'cart'`),
		[][]any{{"wall", "running", int64(1), 1.0, "x", []any{"a", "x"}}})
}

func TestSampledSharesOfRandomRecursiveStacks(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(4, 4))
	stacks := make(map[string]int64)
	for range 300 {
		names := make([]string, 1+rng.IntN(9))
		for i := range names {
			names[i] = string(rune('a' + rng.IntN(12)))
		}
		stacks[strings.Join(names, " ")] = 1 + rng.Int64N(1e9)
	}
	total, edge := make(map[string]float64), make(map[[2]string]float64)
	for stack, ns := range stacks {
		names := append(strings.Fields(stack), "self")
		for i, name := range names[:len(names)-1] {
			if !slices.Contains(names[i+1:], name) {
				total[name] += float64(ns)
				edge[[2]string{name, names[i+1]}] += float64(ns)
			}
		}
	}
	for key := range edge {
		edge[key] *= 100 / total[key[0]]
	}

	s := newStore(t)
	write(t, s, func(tx *Tx) { tx.addProfile(begin(t, tx, "shop", "b", noon), wallProfile(noon, stacks)) })
	got := make(map[[2]string]float64)
	for _, row := range rowsOf(t, s, `SELECT caller_name, coalesce(callee_name, 'self'), contribution_pct
		FROM sampled_calls WHERE contribution_pct IS NOT NULL`) {
		got[[2]string{row[0].(string), row[1].(string)}] += row[2].(float64)
	}
	same(t, "shares", got, edge)
}

func TestFunctionMetricsAgreeWithHistogram(t *testing.T) {
	t.Parallel()
	timings := []callgraph.Timing{{Function: "f"}}
	want := [][]any{{store.FunctionID("shop", "f"), nil, nil, nil, nil, nil}}
	for seed := range uint64(60) {
		timing := randomTiming(seed, fmt.Sprintf("f%02d", seed))
		row := []any{store.FunctionID("shop", timing.Function)}
		for _, q := range []float64{0.5, 0.95, 0.99} {
			d, _ := timing.Percentile(q)
			row = append(row, float64(d)/float64(time.Millisecond))
		}
		timings, want = append(timings, timing), append(want, append(row, 3*float64(timing.Calls), 0.8))
	}
	s := newStore(t)
	write(t, s, func(tx *Tx) { tx.putTimings(begin(t, tx, "shop", "b", noon), timings) })
	same(t, "metrics", rowsOf(t, s, `SELECT function_id, p50_latency_ms, p95_latency_ms, p99_latency_ms, calls_per_minute, error_rate
		FROM function_metrics WHERE "timestamp" < now() + INTERVAL 100 YEAR ORDER BY function_name`), want)
}
