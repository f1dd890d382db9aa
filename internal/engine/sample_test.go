package engine

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const shopRoute = "POST /checkout"

// newColony returns an engine on a file, which has the functions of shop's build v1.
func newColony(t *testing.T, agents fleet.Agents) *Engine {
	t.Helper()
	e := New(Options{Config: config.Default(), StorePath: filepath.Join(t.TempDir(), "colony.duckdb"), Daemon: true, Agents: agents})
	t.Cleanup(e.Close)
	_, err := e.Reports.ReceiveFunctions(t.Context(), access.Unrestricted, &ingest.FunctionsReport{Service: "shop", Index: static.Index{
		Build:     static.Build{ID: "v1"},
		Functions: []static.Function{{Name: "main.checkout", Package: "main"}, {Name: "main.pay", Package: "main"}},
		Edges:     []static.Edge{{Callee: 1, Kind: static.Direct}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// receive stores flushes as an agent's report.
func receive(t *testing.T, e *Engine, flushes ...*store.Flush) {
	t.Helper()
	receipts, err := e.Reports.Receive(access.Unrestricted, flushes)
	if err != nil || slices.ContainsFunc(receipts, func(r ingest.Receipt) bool { return r.Status != ingest.Stored }) {
		t.Fatalf("got the receipts %+v, and %v", receipts, err)
	}
}

// shopMinute is a flush with every part, in which each of some calls took as long.
func shopMinute(host string, from time.Time, calls int64, each time.Duration) *store.Flush {
	to, bucket, total := from.Add(time.Minute), callgraph.BucketOf(each), calls*int64(each)
	folds := func() (f callgraph.Folds) {
		for i := range f {
			f[i] = total / 16
		}
		return f
	}
	label := callgraph.Label{Endpoint: shopRoute}
	return &store.Flush{
		Measurement: store.Measurement{Key: host + from.String(), Service: "shop", Host: host, BuildID: "v1", Kind: store.Continuous, PID: 7, From: from, To: to, CPUHz: 19, WallHz: 9},
		Build:       static.Build{ID: "v1"}, Sequence: 1,
		Periods: []store.Period{{
			Profile: &callgraph.Profile{
				From: from, To: to, Measured: time.Minute,
				Frames: []callgraph.Frame{{Function: "main.checkout", File: "shop.go"}, {Function: "main.pay", File: "shop.go"}},
				Stacks: [][]int32{{0}, {0, 1}},
				Samples: []callgraph.Sample{
					{State: callgraph.Group, Count: 200, Nanos: folds(), Label: label, Awaited: callgraph.Awaited{Stack: 1, State: callgraph.Running}},
					{Stack: 1, State: callgraph.Running, Count: 200, Nanos: folds(), Label: label},
					{Kind: callgraph.CPU, Stack: 1, State: callgraph.Running, Count: 200, Nanos: folds(), Label: label},
				},
				Waits: []callgraph.Wait{{Stack: 1, State: callgraph.Mutex, Goroutines: 1, Longest: time.Minute}},
			},
			Traffic: &callgraph.Traffic{From: from, To: to, Measured: time.Minute, Endpoints: []callgraph.Endpoint{{
				Name: shopRoute, Handler: "main.checkout", Latency: callgraph.Histogram{bucket: calls}, Total: time.Duration(total), Max: each,
				Statuses: map[string]int64{"200": calls - 1, callgraph.Aborted: 1}, Errors: 1, Panics: []callgraph.Panic{{Function: "main.pay", Count: 1}},
			}}},
			Timings: []callgraph.Timing{{
				Function: "main.checkout", From: from, To: to, Measured: time.Minute, Calls: calls, Max: each, Checked: calls, Errors: 1,
				Latency: callgraph.Histogram{bucket: calls}, Time: callgraph.Histogram{bucket: total},
				Callees: []callgraph.TimedCallee{{Function: "main.pay", Calls: calls, Within: calls, Nanos: total / 2, Time: callgraph.Histogram{bucket: total / 2}}},
			}},
		}},
		SlowCalls: []store.SlowCall{{Function: "main.checkout", Start: from, Duration: each, Callees: []store.CalleeTime{{Function: "main.pay", Calls: 1}}}},
		Links:     []callgraph.Link{{ID: 1, End: to, Duration: each, Endpoint: shopRoute, Function: "main.pay", Weight: 1}},
		Busy:      map[string]float64{"main.pay": 0.5},
	}
}

// distort gives an extreme value to about one in so many of the things under a pointer.
func distort(r *rand.Rand, pointer any, oneIn int) {
	integers := []int64{0, 0, 0, 1, 2, -1, callgraph.NumBuckets - 1, 1 << 31, 1 << 46, 1 << 58, math.MaxInt64, math.MinInt64}
	texts := []string{"", "", " ", "\x00", "a\n'\"<;", "[other]", "[cut]", "[running]", "main.checkout", "runtime.goexit", "main.(*", ".", "/", strings.Repeat("é", 300)}
	var visit func(v reflect.Value)
	visit = func(v reflect.Value) {
		hit := r.IntN(oneIn) == 0
		switch at, isTime := v.Interface().(time.Time); {
		case isTime && hit:
			v.Set(reflect.ValueOf([]time.Time{{}, time.Unix(1, 0), at.Add(time.Minute), at.Add(-time.Minute), at.Add(-time.Minute + 1)}[r.IntN(5)]))
		case isTime:
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				if v.Type().Field(i).IsExported() { // no other is sent
					visit(v.Field(i))
				}
			}
		case hit && v.CanInt():
			v.SetInt(integers[r.IntN(len(integers))])
		case hit && v.CanUint():
			v.SetUint(uint64(integers[r.IntN(len(integers))]))
		case hit && v.CanFloat():
			v.SetFloat([]float64{0, 1, math.SmallestNonzeroFloat64, math.MaxFloat64}[r.IntN(4)])
		case hit && v.Kind() == reflect.String:
			v.SetString(texts[r.IntN(len(texts))])
		case hit && v.Kind() == reflect.Bool:
			v.SetBool(!v.Bool())
		case hit && v.Kind() == reflect.Slice && r.IntN(2) == 0:
			v.Set(reflect.AppendSlice(v, v))
		case hit:
			v.SetZero()
		case v.Kind() == reflect.Pointer && !v.IsNil():
			visit(v.Elem())
		case v.Kind() == reflect.Slice || v.Kind() == reflect.Array:
			for i := range v.Len() {
				visit(v.Index(i))
			}
		case v.Kind() == reflect.Map && v.Len() > 0:
			// The order of a map's keys must not decide what a seed gives.
			keys := v.MapKeys()
			slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			key.Set(keys[0])
			value.Set(v.MapIndex(key))
			visit(key)
			visit(value)
			v.SetMapIndex(key, value)
		}
	}
	visit(reflect.ValueOf(pointer).Elem())
}
