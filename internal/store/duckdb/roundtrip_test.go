package duckdb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func TestIndexComesBackAndIsReplaced(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	other, index := randomIndex("b0", 50, 100), randomIndex("b1", 3000, 9000)
	write(t, s, func(tx *Tx) {
		check(t, tx.PutIndex(other))
		check(t, tx.PutIndex(randomIndex("b1", 4000, 500)))
	})
	write(t, s, func(tx *Tx) { check(t, tx.PutIndex(index)) })
	read(t, s, func(tx *Tx) {
		for _, want := range []*static.Index{other, index} {
			same(t, "functions", must(tx.Functions(want.Build.ID)), want.Functions)
			same(t, "edges", must(tx.Graph(want.Build.ID)).Edges, want.Edges)
		}
		some := []int32{0, 17, 2999}
		same(t, "some edges", must(tx.EdgesOf("b1", some)), slices.DeleteFunc(slices.Clone(index.Edges), func(e static.Edge) bool {
			return !slices.Contains(some, e.Caller) && !slices.Contains(some, e.Callee)
		}))
		build, _, err := tx.Build("b1")
		check(t, err)
		same(t, "build", build, store.BuildRecord{Build: index.Build, Indexed: true, Generation: 2, Functions: 3000})
		if _, found, err := tx.Build("b2"); found || err != nil {
			t.Errorf("unknown build: found %v, %v", found, err)
		}
		same(t, "unknown build's edges", must(tx.Graph("b2")).Edges, nil)
	})
}

func TestServicesAndBuildsAreListedNewestFirst(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	index := randomIndex("old", 10, 10)
	tokyo := time.FixedZone("", 9*3600)
	write(t, s, func(tx *Tx) {
		begin(t, tx, "shop", "old", at(0)) // the first flush comes before the index
		check(t, tx.PutIndex(index))
		begin(t, tx, "shop", "new", at(10).In(tokyo))
		check(t, tx.PutService("shop", static.Build{ID: "old"}, at(20))) // rolled back
	})
	write(t, s, func(tx *Tx) { check(t, tx.PutService("cart", static.Build{ID: "new"}, at(20))) })
	read(t, s, func(tx *Tx) {
		same(t, "services", must(tx.Services()), []store.Service{
			{Name: "cart", Build: static.Build{ID: "new"}, Builds: 1, LastSeen: at(20), Owner: -1},
			{Name: "shop", Build: index.Build, Functions: 10, Builds: 2, Measurements: 2, LastSeen: at(20), LastMeasured: at(70), Owner: -1},
		})
		same(t, "builds", must(tx.Builds("shop")), []store.BuildRecord{
			{Build: index.Build, Indexed: true, Generation: 1, Functions: 10, FirstSeen: at(0), LastSeen: at(20)},
			{Build: static.Build{ID: "new"}, FirstSeen: at(10), LastSeen: at(10)},
		})
	})
}

func TestMeasurementAndTimingsComeBack(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	m := store.Measurement{Service: "shop", Host: "h", BuildID: "b", Kind: "trace", PID: 42, From: at(0), CPUHz: 99, WallHz: 49}
	a, b, later := randomTiming(1, "a"), randomTiming(2, "b"), callgraph.Timing{Function: "a", From: at(100), To: at(101)}
	write(t, s, func(tx *Tx) {
		tx.putTimings(begin(t, tx, "shop", "b", at(100)), []callgraph.Timing{later})
		m.ID = must(tx.BeginMeasurement(m))
		tx.putTimings(m.ID, []callgraph.Timing{randomTiming(3, "a"), b})
	})
	m.To, m.Taken, m.Lost = at(30), 7, 1
	write(t, s, func(tx *Tx) {
		tx.putTimings(m.ID, []callgraph.Timing{a})
		tx.updateMeasurement(m.ID, &m, 1)
	})
	read(t, s, func(tx *Tx) {
		same(t, "measurements", must(tx.Measurements(store.Scope{Service: "shop"}))[1:], []store.Measurement{m})
		same(t, "timings", bare(must(tx.Timings(store.Scope{}))), []callgraph.Timing{a, b, later})
		same(t, "late timings", bare(must(tx.Timings(store.Scope{From: at(50)}))), []callgraph.Timing{later})
	})
}

func TestFlushesMergeAndShareStacks(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	first, second := randomProfile(1, 200), randomProfile(1, 200)
	// The second numbers the same frames differently, lacks a sample and has a new stack.
	slices.Reverse(second.Frames)
	for _, stack := range second.Stacks {
		for i := range stack {
			stack[i] = int32(len(second.Frames)) - 1 - stack[i]
		}
	}
	second.Stacks[5] = second.Stacks[5][:3]
	second.Samples, second.Waits = second.Samples[1:], second.Waits[2:]
	second.From, second.To = at(20), at(28)

	var id int64
	write(t, s, func(tx *Tx) { id = begin(t, tx, "shop", "b", noon); tx.addProfile(id, first) })
	write(t, s, func(tx *Tx) { tx.addProfile(id, second) })

	want := spelled(second)
	first.Waits = nil
	for key, sample := range spelled(first) {
		earlier := want[key]
		sample.Count += earlier.Count
		sample.Nanos.Add(&earlier.Nanos)
		want[key] = sample
	}
	read(t, s, func(tx *Tx) {
		p := must(tx.Profile(store.Scope{Service: "shop"}))
		same(t, "merged", spelled(p), want)
		same(t, "summary", []any{p.From, p.To, p.Measured, len(p.Samples)}, []any{at(0), at(28), 16 * time.Second, 201})
		same(t, "first alone", spelled(must(tx.Profile(store.Scope{To: at(20)}))), spelled(first))
		same(t, "second alone", spelled(must(tx.Profile(store.Scope{From: at(8)}))), spelled(second))
	})
	same(t, "stored", rowsOf(t, s, "SELECT (SELECT count(*) FROM stacks), count(*) - count(DISTINCT frame_id) FROM frames"),
		[][]any{{int64(201), int64(0)}})
}

func TestScopesDoNotBlendServicesOrBuilds(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		for i, m := range [][3]string{{"shop", "b1", "one"}, {"shop", "b2", "two"}, {"shop", "b2", "three"}, {"cart", "b2", "four"}} {
			p := wallProfile(at(100*i), map[string]int64{m[2]: 10})
			p.Waits = []callgraph.Wait{{Goroutines: i + 1}}
			tx.addProfile(begin(t, tx, m[0], m[1], p.From), p)
		}
		begin(t, tx, "shop", "b2", at(250)) // not sampled
	})
	read(t, s, func(tx *Tx) {
		for scope, want := range map[store.Scope][]string{ // the functions, then the one that waits
			{}:                               {"four", "four"},
			{Service: "shop"}:                {"three", "two", "three"},
			{Service: "shop", BuildID: "b1"}: {"one", "one"},
			{Service: "shop", To: at(50)}:    {"one", "one"},
			{Measurement: 2}:                 {"two", "two"},
			{Service: "cart", BuildID: "b1"}: nil,
			{Service: "nobody"}:              nil,
		} {
			p := must(tx.Profile(scope))
			var got []string
			for _, f := range p.Frames {
				got = append(got, f.Function)
			}
			slices.Sort(got)
			for _, w := range p.Waits {
				got = append(got, p.Frames[p.Stacks[w.Stack][0]].Function)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%+v: got %v, want %v", scope, got, want)
			}
		}
	})
}

func TestFailedWriteStoresNothing(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	stop := errors.New("stop")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	steps := map[string]func(*Tx) error{
		"own error":           func(*Tx) error { return stop },
		"ignored error":       func(tx *Tx) error { tx.addTraffic(9, &callgraph.Traffic{}); return nil },
		"unknown measurement": func(tx *Tx) error { tx.addProfile(9, randomProfile(1, 2)); return tx.err() },
		"unknown build":       func(tx *Tx) error { _, err := tx.BeginMeasurement(store.Measurement{BuildID: "?"}); return err },
		"bad profile": func(tx *Tx) error {
			tx.addProfile(1, &callgraph.Profile{Samples: []callgraph.Sample{{}}})
			return tx.err()
		},
		"bad index": func(tx *Tx) error {
			return tx.PutIndex(&static.Index{Build: static.Build{ID: "b"}, Edges: []static.Edge{{}}})
		},
		"then cancelled": func(tx *Tx) error { cancel(); tx.addProfile(1, randomProfile(1, 2)); return tx.err() },
	}
	for _, name := range []string{"own error", "ignored error", "unknown measurement", "unknown build", "bad profile", "bad index", "then cancelled"} {
		if s.write(ctx, func(tx *Tx) error { begin(t, tx, "shop", "b", noon); return steps[name](tx) }) == nil {
			t.Errorf("%s: no error", name)
		}
		read(t, s, func(tx *Tx) { same(t, name, must(tx.Services()), nil) })
	}
	if s.use(t.Context(), reading, func(tx *Tx) error { return tx.PutService("shop", static.Build{ID: "b"}, noon) }) == nil {
		t.Error("Read allowed a write")
	}
}

func TestNamesStayText(t *testing.T) {
	t.Parallel()
	stored := map[string]string{
		"'); DROP TABLE samples; --": "'); DROP TABLE samples; --",
		"<b>\"\x1b[2J\\ ? $1 世界":     "<b>\"\x1b[2J\\ ? $1 世界",
		"a\x00b\xff":                 `a\x00b\xff`,
		"a\x00b\xed\xa0\x80":         `a\x00b\xed\xa0\x80`,
	}
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		for name := range stored {
			check(t, tx.PutIndex(&static.Index{Build: static.Build{ID: name, Path: name}, Functions: []static.Function{{Name: name, File: name}}}))
			id := begin(t, tx, name, name, noon)
			tx.addProfile(id, &callgraph.Profile{
				Frames: []callgraph.Frame{{Function: name}}, Stacks: [][]int32{{0}}, Samples: []callgraph.Sample{{State: callgraph.State(name)}},
			})
			for range 2 {
				tx.putTimings(id, []callgraph.Timing{{Function: name, Callees: []callgraph.TimedCallee{{Function: name}}}})
			}
		}
	})
	ids := make(map[any]any)
	read(t, s, func(tx *Tx) {
		for name, want := range stored {
			p, timings := must(tx.Profile(store.Scope{Service: name})), bare(must(tx.Timings(store.Scope{Service: name})))
			same(t, "name", []string{must(tx.Functions(name))[0].Name, p.Frames[0].Function, string(p.Samples[0].State), timings[0].Callees[0].Function},
				slices.Repeat([]string{want}, 4))
			same(t, "timings", len(timings), 1)
			ids[store.FunctionID(name, name)] = want
		}
	})
	got := make(map[any]any)
	for _, row := range rowsOf(t, s, "SELECT function_id, function_name FROM functions") {
		got[row[0]] = row[1]
	}
	if !maps.Equal(got, ids) {
		t.Errorf("the view has %q, FunctionID gives %q", got, ids)
	}
	if store.FunctionID("ab", "c") == store.FunctionID("a", "bc") {
		t.Error("FunctionID confuses service and function")
	}
}
