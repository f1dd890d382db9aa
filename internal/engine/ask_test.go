package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// watchfulFleet counts the measurements that it is asked for.
type watchfulFleet struct {
	scriptedFleet
	attaches atomic.Int32
}

func (f *watchfulFleet) Run(ctx context.Context, agent string, task Task, began func(*Outcome)) (*Outcome, error) {
	if task.Attach != nil {
		f.attaches.Add(1)
	}
	return f.scriptedFleet.Run(ctx, agent, task, began)
}

func TestQuestionAboutAWindowReadsAndMeasuresNothingLater(t *testing.T) {
	fleet := &watchfulFleet{scriptedFleet: scriptedFleet{"a": {err: ErrSilent}}}
	e, then := newColony(t, fleet), time.Now().Add(-2*time.Hour)
	receiveNow(t, e, shopMinute("a", then, 100, 10*time.Millisecond), shopMinute("a", then.Add(time.Hour), 100, 10*time.Millisecond))

	until := then.Add(2 * time.Minute)
	r, err := e.Ask(t.Context(), AskRequest{Selection: Selection{Service: "shop", Until: until}, Question: "why is checkout slow?"})
	if err != nil {
		t.Fatal(err)
	}
	if !r.To.After(then) || r.To.After(until) {
		t.Errorf("up to %v, got samples up to %v", until, r.To)
	}
	// No sample is this old, and one taken now would not be either.
	if _, err := e.Ask(t.Context(), AskRequest{Selection: Selection{Service: "shop", Until: then.Add(-time.Hour)}, Question: "why is checkout slow?"}); err != nil {
		t.Fatal(err)
	}
	if n := fleet.attaches.Load(); n > 0 {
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
	flush := shopMinute("a", from, 1000, each)
	p := flush.Periods[0].Profile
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
	return flush
}

func TestConfidenceIsHighOnlyIfTheGrowthExplainsTheRise(t *testing.T) {
	for _, c := range []struct {
		samples    int64
		after      []int64
		confidence string
		warning    string
	}{
		{100, []int64{70, 30, 30}, confident, ""},
		{100, []int64{46, 42, 42}, doubtful, "ms by which a request grew"},
		{1, []int64{44, 36, 36}, doubtful, "within the margin"},
	} {
		e, now := newColony(t, scriptedFleet{}), time.Now()
		receiveNow(t, e, dividedMinute(now.Add(-time.Hour), c.samples, 30, 30, 30), dividedMinute(now.Add(-2*time.Minute), c.samples, c.after...))
		r, err := e.Ask(t.Context(), AskRequest{Selection: Selection{Service: "shop"}, Question: "why is checkout slow?"})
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

func TestLongPathToAPanicKeepsBothEndsAndCountsTheRest(t *testing.T) {
	const length = maxAskSteps + 7
	index := &static.Index{}
	for i := range int32(length) {
		if index.Functions = append(index.Functions, static.Function{Name: fmt.Sprintf("main.f%02d", i), Package: "main"}); i > 0 {
			index.Edges = append(index.Edges, static.Edge{Caller: i - 1, Callee: i, Kind: static.Direct})
		}
	}
	first, last, r := index.Functions[0].Name, index.Functions[length-1].Name, &AskReply{}
	tr := trail{
		asking:  &asking{findings: findings{reply: r, graph: discovery.NewGraph(index, nil, &callgraph.Profile{}, nil)}},
		handler: first, traffic: &callgraph.Endpoint{Errors: 1, Panics: []callgraph.Panic{{Function: last, Count: 1}}},
	}
	tr.followPanics()
	at := func(name string) int {
		return slices.IndexFunc(r.Path, func(s AskStep) bool { return s.FunctionName == name })
	}
	if at(first) != 0 || at(last) != maxAskSteps-1 || len(r.Path)+r.PathOmitted != length {
		t.Errorf("of %d steps and %d omitted, the handler is at %d and the panic at %d", len(r.Path), r.PathOmitted, at(first), at(last))
	}
}
