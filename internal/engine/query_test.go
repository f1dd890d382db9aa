package engine

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

func TestContextGivesTheSamplesOfAFunctionThatOnlyTheCPUSamplerSaw(t *testing.T) {
	e := newColony(t, nil)
	f := shopMinute("a", time.Now().Add(-time.Minute), 1000, time.Millisecond)
	p := f.Periods[0].Profile
	p.Frames = append(p.Frames, callgraph.Frame{Function: "main.main", File: "shop.go"})
	p.Stacks, p.Waits, f.Periods[0].Timings = [][]int32{{2}, {2, 0, 1}}, nil, nil
	p.Samples = []callgraph.Sample{
		{State: callgraph.Group, Count: 500, Nanos: callgraph.Folds{1e9}},
		{Kind: callgraph.CPU, Stack: 1, State: callgraph.Running, Count: 7, Nanos: callgraph.Folds{7e7}},
	}
	receive(t, e, f)
	for function, words := range map[string]string{"checkout": "main.pay takes 100%", "pay": "own instructions"} {
		r, err := api.GetFunctionContext.On(t.Context(), e, api.ContextRequest{Function: function})
		if err != nil || r.Samples != 7 || r.CPUSamples != 7 || !strings.Contains(r.Recommendation, words) {
			t.Errorf("the context of %s is %+v (%v), want its 7 samples", function, r, err)
		}
	}
}

func TestFlameGraphOfOneHostIsNotTheLastOneOfAll(t *testing.T) {
	e, then := newColony(t, nil), time.Now().Add(-time.Hour)
	receive(t, e, shopMinute("a", then, 100, 10*time.Millisecond), shopMinute("b", then, 900, 10*time.Millisecond))
	draw := func(sel api.Selection) *api.FlameReply {
		t.Helper()
		r, err := api.GetFlameGraph.On(t.Context(), e, api.FlameRequest{Selection: sel})
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	want, all := draw(api.Selection{Host: "a"}), draw(api.Selection{})
	if got := draw(api.Selection{Host: "a", Since: all.From, Until: all.To}); !reflect.DeepEqual(got.Tree, want.Tree) {
		t.Errorf("got %+v, want %+v", got.Tree, want.Tree)
	}
}

func TestMistypedSideIsRefusedAndNotReadAsANumber(t *testing.T) {
	e := newColony(t, nil)
	receive(t, e, shopMinute("a", time.Now().Add(-time.Hour), 100, 10*time.Millisecond))
	for side, wrong := range map[string]bool{"@latest": false, "@0": false, "@latest0": true, "@prev2": true, "@latestprev": true, "latest": true, "@-1": true} {
		if _, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{Old: side}); errors.Is(err, advice.Invalid) != wrong || !wrong && err != nil {
			t.Errorf("%s gave the error %v", side, err)
		}
	}
}

type countedReads struct {
	store.Database
	reads int
}

func (c *countedReads) Read(ctx context.Context, fn func(store.Reader) error) error {
	c.reads++
	return c.Database.Read(ctx, fn)
}

func TestRepeatedSearchSkipsTheStoreButNotRightsOrNewData(t *testing.T) {
	filled := newColony(t, nil)
	counted := &countedReads{Database: filled.store}
	e := New(Options{Config: config.Default(), Database: counted, Daemon: true})
	req := api.SearchRequest{Query: "pay"}
	best := func() string {
		t.Helper()
		reply, err := api.SearchFunctions.On(t.Context(), e, req)
		if err != nil || len(reply.Results) == 0 || len(reply.Warnings) != 1 {
			t.Fatalf("got %+v (%v), want a result and the note of which service is used", reply, err)
		}
		return reply.Results[0].FunctionName
	}
	fixture.Eventually(t, "a search reads nothing", func() bool {
		before := counted.reads
		return best() == "main.pay" && counted.reads == before
	})

	policy, err := access.NewPolicy(config.Default().Access)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := api.SearchFunctions.On(t.Context(), e.For(policy.Permit(access.Caller{Name: "user:other", UID: 4242})), req); !errors.Is(err, advice.Denied) {
		t.Errorf("a caller without rights got %v", err)
	}

	// Another engine stands for another process.
	other := New(Options{Config: config.Default(), StorePath: filled.runner.StorePath, Daemon: true})
	defer other.Close()
	_, err = other.Reports.ReceiveFunctions(t.Context(), access.Unrestricted, &ingest.FunctionsReport{Service: "till", Index: static.Index{
		Build: static.Build{ID: "v2"}, Functions: []static.Function{{Name: "main.payOut", Package: "main"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if got := best(); got != "main.payOut" {
		t.Errorf("after another process's write, the best is %s", got)
	}
}

func TestWatchThatLeavesProcessesOutSaysSoInQueriesAndToItsColony(t *testing.T) {
	const omitted = "1 past the limit of 2"
	e := newColony(t, nil)
	e.finder.Watchlist.Add(&target.Watched{Service: "shop", PID: 7})
	e.finder.Watchlist.SetOmission(t, target.Omission{Services: []string{"shop"}, Warning: omitted})
	r, err := api.SearchFunctions.On(t.Context(), e, api.SearchRequest{Query: "pay"})
	if err != nil {
		t.Fatal(err)
	}
	wantWarning(t, r.Notes, omitted)
	if got := e.Watched(); got[0].Omitted != omitted {
		t.Errorf("a colony is told %+v", got)
	}
}
