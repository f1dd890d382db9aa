package duckdb

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

// absentStore returns a handle on a store that does not exist yet.
func absentStore(t testing.TB) *Store {
	return New(Options{Path: filepath.Join(t.TempDir(), "probe.duckdb")})
}

// emptyFile is made once, because running the migrations takes longer than most tests.
var emptyFile = sync.OnceValue(func() []byte {
	dir := must(os.MkdirTemp("", "probe-store-"))
	defer os.RemoveAll(dir)
	s := New(Options{Path: filepath.Join(dir, "probe.duckdb")})
	must(0, s.write(context.Background(), func(*Tx) error { return nil }))
	return must(os.ReadFile(s.opts.Path))
})

// newStore returns a store with its tables and no rows.
func newStore(t testing.TB) *Store {
	s := absentStore(t)
	check(t, os.WriteFile(s.opts.Path, emptyFile(), 0o600))
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls inside a transaction, which a panic unwinds cleanly.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, s *Store, fn func(*Tx)) {
	t.Helper()
	check(t, s.write(t.Context(), func(tx *Tx) error { fn(tx); return nil }))
}

func read(t testing.TB, s *Store, fn func(*Tx)) {
	t.Helper()
	check(t, s.use(t.Context(), reading, func(tx *Tx) error { fn(tx); return tx.err() }))
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-12, 0), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func rowsOf(t testing.TB, s *Store, sql string) [][]any {
	t.Helper()
	table, err := s.Query(t.Context(), sql, 0)
	check(t, err)
	return table.Rows
}

// begin records a service, its build and a measurement of a minute.
func begin(t testing.TB, tx *Tx, service, build string, from time.Time) int64 {
	check(t, tx.PutService(service, static.Build{ID: build}, from))
	return must(tx.BeginMeasurement(store.Measurement{Service: service, BuildID: build, Kind: "attach", From: from, To: from.Add(time.Minute)}))
}

// wallProfile makes eight seconds of wall samples from nanoseconds by stack, such as "main a b".
func wallProfile(from time.Time, stacks map[string]int64) *callgraph.Profile {
	p := &callgraph.Profile{From: from, To: from.Add(8 * time.Second), Measured: 8 * time.Second}
	for names, ns := range stacks {
		var stack []int32
		for depth, name := range strings.Split(names, " ") {
			stack = append(stack, int32(len(p.Frames)))
			p.Frames = append(p.Frames, callgraph.Frame{Function: name, Line: depth + 1})
		}
		p.Samples = append(p.Samples, callgraph.Sample{
			Stack: int32(len(p.Stacks)), State: callgraph.Running, Count: 1, Nanos: callgraph.Folds{0: ns / 2, 7: ns - ns/2},
		})
		p.Stacks = append(p.Stacks, stack)
	}
	return p
}

// randomProfile has n stacks of 10 to 39 frames. Equal seeds give equal profiles.
func randomProfile(seed uint64, n int) *callgraph.Profile {
	rng := rand.New(rand.NewPCG(seed, 1))
	p := &callgraph.Profile{From: noon, To: at(8), Measured: 8 * time.Second}
	for i := range 2 * n {
		p.Frames = append(p.Frames, callgraph.Frame{
			Function: fmt.Sprintf("example.com/shop/pkg%d.(*Server).Method%d", i/100, i/4), File: fmt.Sprintf("/src/shop/file%d.go", i/20),
			Line: i + 5, StartLine: i, Inlined: i%3 == 0, Address: 1<<63 + uint64(i),
		})
	}
	states := []callgraph.State{callgraph.Running, callgraph.Network, "chan receive"}
	for i := range int32(n) {
		stack := make([]int32, 10+rng.IntN(30))
		for depth := range stack {
			stack[depth] = rng.Int32N(int32(len(p.Frames)))
		}
		s := callgraph.Sample{Kind: callgraph.Kind(i % 2), Stack: i, State: states[i%3], Count: 1 + rng.Int64N(50)}
		for fold := range s.Nanos {
			s.Nanos[fold] = rng.Int64N(3) * rng.Int64N(1e8)
		}
		p.Stacks, p.Samples = append(p.Stacks, stack), append(p.Samples, s)
		if i%40 == 0 {
			p.Waits = append(p.Waits, callgraph.Wait{Stack: i, State: callgraph.Mutex, Goroutines: int(i) + 1, Longest: time.Duration(rng.Int64N(1e10))})
		}
	}
	return p
}

func randomIndex(id string, functions, edges int) *static.Index {
	rng := rand.New(rand.NewPCG(1, 2))
	index := &static.Index{Build: static.Build{
		ID: id, Path: "/bin/shop", Arch: "amd64", GoVersion: "go1.26", Module: "example.com/shop",
		MainPackage: "example.com/shop/cmd", OwnPrefix: "example.com", HasDWARF: true, SourceDir: "/src/shop",
	}}
	for i := range functions {
		pkg := fmt.Sprintf("example.com/shop/pkg%04d", i/100)
		index.Functions = append(index.Functions, static.Function{
			Name: fmt.Sprintf("%s.(*Server).Method%07d", pkg, i), Package: pkg, File: fmt.Sprintf("/src/%s/file%d.go", pkg, i/10),
			Line: rng.IntN(2000), Offset: dwarf.Offset(rng.Uint32()), Flags: static.Flags(rng.IntN(64)),
		})
	}
	step := functions * functions / edges
	for i := range edges {
		pair := i*step + rng.IntN(step)
		index.Edges = append(index.Edges, static.Edge{
			Caller: int32(pair / functions), Callee: int32(pair % functions),
			Kind: static.EdgeKind(1 + rng.IntN(6)), Origin: static.Origin(1 + rng.IntN(3)), Line: rng.Int32N(2000),
		})
	}
	return index
}

func randomTiming(seed uint64, function string) callgraph.Timing {
	rng := rand.New(rand.NewPCG(seed, 3))
	timing := callgraph.Timing{
		Function: function, From: noon, To: at(30), Measured: 20 * time.Second, Unfinished: 1, InFlight: 2, Lost: 3,
		Max: time.Hour, Checked: 5, Errors: 4, Latency: callgraph.Histogram{}, Time: callgraph.Histogram{},
	}
	for range 1 + rng.IntN(200) {
		b := callgraph.Bucket(rng.IntN(1 + int(seed*37)%callgraph.NumBuckets))
		timing.Calls++
		timing.Latency[b]++
		timing.Time[b] += int64(b.Mid())
	}
	for _, name := range []string{"z", "a", "m"} {
		timing.Callees = append(timing.Callees, callgraph.TimedCallee{
			Function: name, Calls: 9, Within: 8, Nanos: 7, Time: callgraph.Histogram{3: 1 + rng.Int64N(99), 900: 6},
		})
	}
	return timing
}

// spelled is a profile's samples and waits by content, without its numbering.
func spelled(p *callgraph.Profile) map[string]callgraph.Sample {
	stackText := func(stack int32) (text string) {
		for _, frame := range p.Stacks[stack] {
			text += fmt.Sprint(p.Frames[frame])
		}
		return text
	}
	out := make(map[string]callgraph.Sample)
	for _, s := range p.Samples {
		key := fmt.Sprint(s.Kind, s.State, stackText(s.Stack), s.Label)
		if s.Awaited.State != "" {
			key += fmt.Sprint(s.Awaited.State, stackText(s.Awaited.Stack))
		}
		s.Stack, s.Awaited.Stack = 0, 0
		out[key] = s
	}
	for _, w := range p.Waits {
		out[fmt.Sprint("wait", w.State, w.Goroutines, w.Longest, stackText(w.Stack))] = callgraph.Sample{}
	}
	return out
}

// bare returns timings without their origins.
func bare(periods []store.TimingPeriod) (timings []callgraph.Timing) {
	for _, p := range periods {
		timings = append(timings, p.Timing)
	}
	return timings
}
