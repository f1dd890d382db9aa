package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// scriptedFleet has an agent on each host, which watches one process of shop.
type scriptedFleet map[string]scriptedAgent

type scriptedAgent struct {
	newBuild, silent bool
	// It begins a task with first, if that is set, and ends it with last or err.
	first, last *report.Outcome
	err         error
	// peek is its answer to one. Without it, there is none.
	peek *report.Outcome
}

func (scriptedFleet) Services() []string { return []string{"shop"} }

func (f scriptedFleet) Instances(string) (instances []fleet.Instance) {
	for host, a := range f {
		in := fleet.Instance{Service: "shop", BuildID: "v1", PID: 7, Since: time.Unix(1, 0), Agent: host, Host: host, Silent: a.silent}
		if a.newBuild {
			in.BuildID, in.Since = "v2", time.Unix(2, 0)
		}
		instances = append(instances, in)
	}
	return instances
}

func (f scriptedFleet) Run(ctx context.Context, agent string, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error) {
	a := f[agent]
	switch {
	case task.Peek != "" && a.peek == nil:
		<-ctx.Done()
		return nil, fleet.ErrSilent
	case task.Peek != "":
		return a.peek, nil
	case a.first != nil && began != nil:
		if began(a.first); task.Session != nil {
			<-ctx.Done()
		}
	}
	return a.last, a.err
}

// emptyDatabase stands for a colony that has no index of the build.
type emptyDatabase struct{ store.Database }

func (emptyDatabase) Read(context.Context, func(store.Reader) error) error { return store.ErrEmpty }

func colonyOver(t *testing.T, agents scriptedFleet) *Engine {
	e := New(Options{Config: config.Default(), Database: emptyDatabase{}, Agents: agents})
	t.Cleanup(e.Close)
	return e
}

// outcomeOf is a minute of main.checkout, in which each of some calls took as long.
func outcomeOf(calls int64, each time.Duration, cause uprobe.Cause) *report.Outcome {
	f := shopMinute("any", time.Now().Add(-time.Minute), calls, each)
	p := f.Periods[0]
	return &report.Outcome{SessionID: "s", Measurement: f.Measurement, Build: f.Build, Profile: p.Profile, Traffic: p.Traffic, Results: []uprobe.Result{{
		Timing: p.Timings[0], Stop: uprobe.Stop{Cause: cause, Reason: "for a reason"}, Matching: calls,
		ErrorKinds: []uprobe.ErrorCount{{Error: goruntime.Error{Type: "*net.OpError", Text: each.String()}, Count: 1}},
		Outliers:   []uprobe.Outlier{{Start: f.Measurement.From.Add(each), Duration: each, Callers: []callgraph.Frame{{Function: "main.main"}}}},
	}}}
}

var (
	traceShop   = api.TraceRequest{Target: "shop", Functions: []string{"main.checkout"}}
	sessionShop = api.SessionRequest{Service: "shop", Function: "main.checkout"}
)

func wantFigure(t *testing.T, what string, got *float64, want float64) {
	t.Helper()
	if got := *cmp.Or(got, new(math.NaN())); !(math.Abs(got-want) <= want/50) {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func wantWarning(t *testing.T, notes api.Notes, words string) {
	t.Helper()
	if !slices.ContainsFunc(notes.Warnings, func(w string) bool { return strings.Contains(w, words) }) {
		t.Errorf("no warning has %q: %q", words, notes.Warnings)
	}
}

func TestFleetRunMergesHistogramsAndAddsRates(t *testing.T) {
	slow := outcomeOf(100, 100*time.Millisecond, uprobe.OverBudget)
	slow.Results[0].Measured = 30 * time.Second
	e := colonyOver(t, scriptedFleet{"fast": {last: outcomeOf(900, time.Millisecond, uprobe.Expired)}, "slow": {last: slow}, "gone": {err: fleet.ErrSilent}})
	reply, err := api.TraceFunctions.On(t.Context(), e, traceShop)
	if err != nil {
		t.Fatal(err)
	}
	r := reply.Results[0]
	wantFigure(t, "p50", r.Statistics.P50LatencyMs, 1)
	wantFigure(t, "p95", r.Statistics.P95LatencyMs, 100)
	wantFigure(t, "the rate", r.Statistics.CallsPerMinute, 900+200)
	got := fmt.Sprintln(reply.Hosts, r.Status, r.Statistics.TotalCalls, len(r.Errors), r.Errors[0].Count, r.Instances[0].Host, r.Instances[0].TotalCalls, r.SlowOutliers[0].Host)
	if want := "[fast slow] expired 1000 1 2 slow 100 slow\n"; got != want {
		t.Errorf("got %swant %s", got, want)
	}
	wantWarning(t, reply.Notes, "on gone: the agent does not answer")
	wantWarning(t, reply.Notes, "on slow: timing main.checkout stopped early")
}

func TestFleetRunAddsUpSamplesAndStatuses(t *testing.T) {
	e := colonyOver(t, scriptedFleet{"a": {last: outcomeOf(60, time.Second, uprobe.Expired)}, "b": {last: outcomeOf(120, time.Second, uprobe.Expired)}})
	reply, err := api.AttachProcess.On(t.Context(), e, api.AttachRequest{Target: "shop"})
	if err != nil {
		t.Fatal(err)
	}
	wantFigure(t, "the rate of requests", reply.Endpoints[0].CallsPerMinute, 180)
	wantFigure(t, "the busy processors", reply.CPUCores, 1.5)
	if got, want := fmt.Sprint(reply.CPUSamples, reply.Endpoints[0].StatusCounts), "400 map[200:178 aborted:2]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFleetRunKeepsToTheNewestBuildThatAnswers(t *testing.T) {
	done := outcomeOf(10, time.Millisecond, uprobe.Expired)
	for measured, c := range map[string]struct {
		canary  scriptedAgent
		leftOut string
	}{
		"canary": {scriptedAgent{newBuild: true, last: done}, "old"},
		"old":    {scriptedAgent{newBuild: true, silent: true, err: fleet.ErrSilent}, "canary"},
	} {
		reply, err := api.TraceFunctions.On(t.Context(), colonyOver(t, scriptedFleet{"old": {last: done}, "canary": c.canary}), traceShop)
		if err != nil || !slices.Equal(reply.Hosts, []string{measured}) {
			t.Fatalf("got %+v, %v; want %s alone", reply, err, measured)
		}
		wantWarning(t, reply.Notes, "another build on "+c.leftOut)
	}
}

func TestFleetRunThatFailsGivesTheMostTellingError(t *testing.T) {
	_, err := api.TraceFunctions.On(t.Context(), colonyOver(t, scriptedFleet{"a": {err: fleet.ErrSilent}, "b": {err: advice.Denied}}), traceShop)
	if !errors.Is(err, advice.Denied) || !strings.HasPrefix(err.Error(), "on b: ") {
		t.Errorf("got %v, want b's denial", err)
	}
}

func TestFleetRunSessionOutlivesAMemberThatStopsAnswering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := func(calls int64) *report.Outcome { return outcomeOf(calls, time.Millisecond, 0) }
		e := colonyOver(t, scriptedFleet{
			"a": {first: running(1), peek: running(20), last: outcomeOf(300, time.Millisecond, uprobe.Requested)},
			"b": {first: running(4000), err: fleet.ErrSilent},
		})
		started, err := api.StartSession.On(t.Context(), e, sessionShop)
		if err != nil {
			t.Fatal(err)
		}
		id := api.SessionID{SessionID: started.SessionID}
		reply, err := api.GetSession.On(t.Context(), e, id)
		if err != nil || reply.Status != "active" || reply.Statistics.TotalCalls != 4020 {
			t.Fatalf("so far: %+v, %v", reply, err)
		}
		wantWarning(t, reply.Notes, "on b: the agent does not answer, so its figures may be behind")
		if reply, err = api.StopSession.On(t.Context(), e, id); err != nil || reply.Status != "stopped" || reply.Statistics.TotalCalls != 4300 {
			t.Errorf("in the end: %+v, %v", reply, err)
		}
	})
}

func TestFleetRunLeavesOutAnOutcomeThatCannotBeUsed(t *testing.T) {
	for name, spoil := range map[string]func(*report.Outcome){
		"empty":          func(o *report.Outcome) { *o = report.Outcome{} },
		"no measurement": func(o *report.Outcome) { o.Measurement.Key = "" },
		"no time":        func(o *report.Outcome) { o.Profile.Measured = 0 },
		"stray frame":    func(o *report.Outcome) { o.Profile.Stacks[0][0] = 9 },
		"stray bucket":   func(o *report.Outcome) { o.Results[0].Latency[math.MaxUint16] = 1 },
		"endless errors": func(o *report.Outcome) { o.Results[0].ErrorKinds = make([]uprobe.ErrorCount, 5001) },
	} {
		t.Run(name, func(t *testing.T) {
			good, bad := outcomeOf(10, time.Millisecond, uprobe.Expired), outcomeOf(500, time.Millisecond, uprobe.Expired)
			spoil(bad)
			reply, err := api.TraceFunctions.On(t.Context(), colonyOver(t, scriptedFleet{"good": {last: good}, "bad": {last: bad}}), traceShop)
			if err != nil || reply.Results[0].Statistics.TotalCalls != 10 {
				t.Fatalf("got %+v, %v", reply, err)
			}
			wantWarning(t, reply.Notes, "on bad: its answer cannot be used")

			if _, err := api.StartSession.On(t.Context(), colonyOver(t, scriptedFleet{"bad": {first: bad, last: bad}}), sessionShop); err == nil {
				t.Error("a session began with it")
			}
			// A session ends in a goroutine of its own, where a panic would end the colony.
			e := colonyOver(t, scriptedFleet{"bad": {first: good, last: bad}})
			started, err := api.StartSession.On(t.Context(), e, sessionShop)
			if err != nil {
				t.Fatal(err)
			}
			if last, err := api.StopSession.On(t.Context(), e, api.SessionID{SessionID: started.SessionID}); err != nil || last.Statistics.TotalCalls != 10 {
				t.Errorf("the session ended with %+v, %v", last, err)
			}
		})
	}
}

// FuzzOutcomesGiveAReplyOrAnError takes the seed of some agents' answers.
func FuzzOutcomesGiveAReplyOrAnError(f *testing.F) {
	f.Add(uint64(0))
	f.Fuzz(func(t *testing.T, seed uint64) {
		r, replies := rand.New(rand.NewPCG(seed, 0)), 0
		odd := func() *report.Outcome {
			o := outcomeOf(100, 10*time.Millisecond, uprobe.Expired)
			distort(r, o, 40)
			return o
		}
		sendable := func(reply any, err error) {
			if err != nil {
				return
			}
			replies++
			if _, err := json.Marshal(reply); err != nil {
				t.Errorf("%T: %v", reply, err)
			}
		}
		for range 200 {
			e := colonyOver(t, scriptedFleet{"a": {first: odd(), last: odd()}, "b": {first: odd(), last: odd()}})
			sendable(api.TraceFunctions.On(t.Context(), e, traceShop))
			sendable(api.AttachProcess.On(t.Context(), e, api.AttachRequest{Target: "shop"}))
			if started, err := api.StartSession.On(t.Context(), e, sessionShop); err == nil {
				sendable(api.StopSession.On(t.Context(), e, api.SessionID{SessionID: started.SessionID}))
			}
		}
		if replies < 100 {
			t.Errorf("only %d replies were made", replies)
		}
	})
}

func TestSilentAgentHoldsUpNeitherTheListOfSessionsNorAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		running := outcomeOf(1, time.Millisecond, 0)
		e := colonyOver(t, scriptedFleet{"silent": {first: running, last: outcomeOf(9, time.Millisecond, uprobe.Requested)}})
		started, err := api.StartSession.On(t.Context(), e, sessionShop)
		if err != nil {
			t.Fatal(err)
		}
		id, began := api.SessionID{SessionID: started.SessionID}, time.Now()
		var peeking sync.WaitGroup
		peeking.Go(func() { _, _ = api.GetSession.On(t.Context(), e, id) })
		synctest.Wait()
		list, err := api.ListSessions.On(t.Context(), e, api.SessionsRequest{})
		if err != nil || len(list.Sessions) != 1 {
			t.Errorf("the sessions are %+v, %v", list, err)
		}
		if last, err := api.StopSession.On(t.Context(), e, id); err != nil || last.Statistics.TotalCalls != 9 {
			t.Errorf("the session ended with %+v, %v", last, err)
		}
		peeking.Wait()
		if waited := time.Since(began); waited > 0 {
			t.Errorf("they waited %v for the agent", waited)
		}
	})
}
