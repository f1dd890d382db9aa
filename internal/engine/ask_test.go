package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// watchfulFleet counts the measurements that it is asked for.
type watchfulFleet struct {
	scriptedFleet
	attaches atomic.Int32
}

func (f *watchfulFleet) Run(ctx context.Context, agent string, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error) {
	if task.Attach != nil {
		f.attaches.Add(1)
	}
	return f.scriptedFleet.Run(ctx, agent, task, began)
}

func TestQuestionAboutAWindowReadsAndMeasuresNothingLater(t *testing.T) {
	agents := &watchfulFleet{scriptedFleet: scriptedFleet{"a": {err: fleet.ErrSilent}}}
	e, then := newColony(t, agents), time.Now().Add(-2*time.Hour)
	receive(t, e, shopMinute("a", then, 100, 10*time.Millisecond), shopMinute("a", then.Add(time.Hour), 100, 10*time.Millisecond))

	until := then.Add(2 * time.Minute)
	r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Service: "shop", Until: until}, Question: "why is checkout slow?"})
	if err != nil {
		t.Fatal(err)
	}
	if !r.To.After(then) || r.To.After(until) {
		t.Errorf("up to %v, got samples up to %v", until, r.To)
	}
	// No sample is this old, and one taken now would not be either.
	if _, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Service: "shop", Until: then.Add(-time.Hour)}, Question: "why is checkout slow?"}); err != nil {
		t.Fatal(err)
	}
	if n := agents.attaches.Load(); n > 0 {
		t.Errorf("the service was measured %d times", n)
	}
}

// dividedMinute is a shopMinute whose requests spend so many milliseconds in each of
// some callees, with so many samples in each millisecond.
func dividedMinute(from time.Time, samples int64, ms ...int64) *store.Flush {
	var each time.Duration
	for _, n := range ms {
		each += time.Duration(n) * time.Millisecond
	}
	f := shopMinute("a", from, 1000, each)
	p := f.Periods[0].Profile
	p.Frames = []callgraph.Frame{{Function: "net/http.serverHandler.ServeHTTP"}, {Function: "main.checkout", File: "shop.go"}}
	p.Stacks, p.Samples, p.Waits = nil, nil, nil
	for i, n := range ms {
		s := callgraph.Sample{Stack: int32(i), State: callgraph.Running, Count: n * samples, Label: callgraph.Label{Endpoint: shopRoute}}
		for fold := range s.Nanos {
			s.Nanos[fold] = n * int64(time.Second) / callgraph.NumFolds
		}
		p.Frames = append(p.Frames, callgraph.Frame{Function: fmt.Sprintf("main.step%d", i), File: "shop.go"})
		p.Stacks, p.Samples = append(p.Stacks, []int32{0, 1, int32(2 + i)}), append(p.Samples, s)
	}
	return f
}

func TestConfidenceIsHighOnlyIfTheGrowthExplainsTheRise(t *testing.T) {
	for _, c := range []struct {
		samples    int64
		after      []int64
		confidence string
		warning    string
	}{
		{100, []int64{70, 30, 30}, api.HighConfidence, ""},
		{100, []int64{46, 42, 42}, api.LowConfidence, "ms by which a request grew"},
		{1, []int64{44, 36, 36}, api.LowConfidence, "within the margin"},
	} {
		e, now := newColony(t, scriptedFleet{}), time.Now()
		receive(t, e, dividedMinute(now.Add(-time.Hour), c.samples, 30, 30, 30), dividedMinute(now.Add(-2*time.Minute), c.samples, c.after...))
		r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Service: "shop"}, Question: "why is checkout slow?"})
		if err != nil {
			t.Fatal(err)
		}
		if len(r.PerformanceAnomalies) != 1 || r.Bottleneck == nil || r.Bottleneck.FunctionName != "main.step0" || r.Confidence != c.confidence {
			t.Errorf("from 30 ms each to %v, want main.step0 with %s confidence, got %+v", c.after, c.confidence, r)
		}
		if c.warning != "" {
			wantWarning(t, r.Notes, c.warning)
		}
	}
}

// An earlier release's index, in a store or from an agent, has no OwnCode.
func TestOwnCodeIsFoundForAnIndexThatLacksIt(t *testing.T) {
	const launcher, serve, query = "main.main", "a.io/depot/cmd.Main", "b.io/driver.Query"
	e := newColony(t, scriptedFleet{})
	build := static.Build{ID: "v2", Module: "example.com/thin", OwnPrefix: "example.com/thin"}
	functions := []static.Function{
		{Name: serve, Package: "a.io/depot/cmd", File: "a.io/depot@v1.0.0/cmd/main.go"},
		{Name: query, Package: "b.io/driver", File: "b.io/driver@v1.0.0/query.go"},
		{Name: launcher, Package: "main", File: "example.com/thin/main.go"},
	}
	edges := []static.Edge{{Caller: 0, Callee: 1, Kind: static.Direct}, {Caller: 2, Callee: 0, Kind: static.Direct}}
	if _, err := e.Reports.ReceiveFunctions(t.Context(), access.Unrestricted, &ingest.FunctionsReport{Service: "shop", Index: static.Index{Build: build, Functions: functions, Edges: edges}}); err != nil {
		t.Fatal(err)
	}
	f := shopMinute("a", time.Now().Add(-time.Minute), 1000, 10*time.Millisecond)
	f.Measurement.BuildID, f.Build, f.Periods[0].Timings = build.ID, build, nil
	p := f.Periods[0].Profile
	p.Frames = []callgraph.Frame{{Function: "net/http.serverHandler.ServeHTTP"}, {Function: serve, File: functions[0].File}, {Function: query, File: functions[1].File}}
	p.Stacks, p.Samples, p.Waits = [][]int32{{0}, {0, 1, 2}}, p.Samples[1:], nil
	receive(t, e, f)

	impact, err := api.GetImpact.On(t.Context(), e, api.ImpactRequest{Function: query})
	if err != nil || len(impact.Callers) != 2 || impact.Callers[0].FunctionName != serve {
		t.Errorf("the impact is %+v (%v), want the library's command among the own callers", impact, err)
	}
	answer, err := api.Investigate.On(t.Context(), e, api.AskRequest{Question: "why is checkout slow?"})
	if err != nil || answer.Bottleneck == nil || answer.Bottleneck.FunctionName != serve {
		t.Errorf("the answer is %+v (%v), want it to end at %s", answer, err, serve)
	}
}

func TestQuestionAboutOneHostComparesNoOtherHostsServices(t *testing.T) {
	e, now := newColony(t, nil), time.Now()
	before, after := shopMinute("b", now.Add(-time.Hour), 1000, 10*time.Millisecond), shopMinute("b", now.Add(-2*time.Minute), 1000, 90*time.Millisecond)
	before.Measurement.Service, after.Measurement.Service = "till", "till"
	receive(t, e, shopMinute("a", now.Add(-2*time.Minute), 1000, 10*time.Millisecond), before, after)
	for host, want := range map[string]string{"": "till [till shop] 1", "a": "shop [shop] 0", "b": "till [till] 1"} {
		r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Host: host}, Question: "why is checkout slow?"})
		if err != nil {
			t.Fatalf("on host %q: %v", host, err)
		}
		if got := fmt.Sprint(r.ServiceName, " ", r.Services, len(r.PerformanceAnomalies)); got != want {
			t.Errorf("on host %q, the service, the services and the anomalies are %s, want %s", host, got, want)
		}
	}
}
