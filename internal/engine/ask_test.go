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
