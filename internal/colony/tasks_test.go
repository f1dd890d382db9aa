package colony

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
)

// These tests join an agent to a hub without a network, so that they can wait out
// the real timeouts on synctest's clock.

type circuit struct {
	hub atomic.Pointer[Hub]
	// severed makes requests vanish, and ordersToLose counts replies that will.
	severed      atomic.Bool
	ordersToLose atomic.Int64
	host         *fakeHost
	agent        *testAgent
	dir          string
}

func inCircuit(t *testing.T, test func(*testing.T, *circuit)) {
	synctest.Test(t, func(t *testing.T) {
		c := &circuit{host: newHost("a", "v1"), dir: t.TempDir()}
		c.hub.Store(NewHub())
		c.startAgent(t)
		test(t, c)
	})
}

func (c *circuit) startAgent(t *testing.T) {
	c.agent = newAgent(t, address{url: "http://127.0.0.1:1"}, fleetToken, c.dir, roomy)
	c.agent.send = c.send
	c.agent.run(t, c.host)
	synctest.Wait()
}

func (c *circuit) send(ctx context.Context, route string, body []byte, reply any) error {
	plain, err := decompress(body, maxBatchBytes)
	switch {
	case err != nil || c.severed.Load():
	case route == awaitTasks:
		p := new(poll)
		if err = json.Unmarshal(plain, p); err == nil {
			*reply.(*orders), err = c.hub.Load().await(ctx, fleetToken, p)
		}
		if o := reply.(*orders); len(o.Start) > 0 && c.ordersToLose.Add(-1) >= 0 {
			*o, err = orders{}, errors.New("connection reset")
		}
	case route == answerTask:
		a := new(answer)
		err = json.Unmarshal(plain, a)
		c.hub.Load().take(fleetToken, a)
	case route == reportMeasurements:
		reply.(*batchReply).Receipts = []ingest.Receipt{{Status: ingest.Stored}}
	}
	if c.severed.Load() {
		if o, ok := reply.(*orders); ok {
			*o = orders{}
		}
		<-ctx.Done()
	}
	return errors.Join(err, ctx.Err())
}

// trace starts one, and returns once its probes are in place. finish stops it.
func (c *circuit) trace(t *testing.T) (finish func() (*report.Outcome, error)) {
	hub, begun, ended := c.hub.Load(), make(chan struct{}), make(chan struct{})
	ctx, cancel := context.WithCancel(t.Context())
	var outcome *report.Outcome
	var err error
	go func() {
		defer close(ended)
		outcome, err = hub.Run(ctx, hub.Instances("shop")[0].Agent, fleet.Task{Trace: &api.TraceRequest{}}, func(*report.Outcome) { close(begun) })
	}()
	finish = func() (*report.Outcome, error) { cancel(); <-ended; return outcome, err }
	t.Cleanup(func() { _, _ = finish() })
	<-begun
	synctest.Wait()
	return finish
}

// churn replaces the host's process every few seconds, for some minutes.
func (c *circuit) churn() {
	for range 40 {
		c.host.pid.Add(1)
		signal(c.agent.changed)
		time.Sleep(5 * time.Second)
	}
}

func (c *circuit) wantTracing(t *testing.T, want int64) {
	t.Helper()
	if got := c.host.tracing.Load(); got != want {
		t.Errorf("%d traces run on the host, want %d", got, want)
	}
}

func TestLostOrdersAreGivenAgainAndCarriedOutOnce(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		c.ordersToLose.Store(2)
		finish := c.trace(t)
		time.Sleep(5 * pollFor)
		c.wantTracing(t, 1)
		if outcome, err := finish(); err != nil || outcome.SessionID != "a" || c.host.traces.Load() != 1 {
			t.Errorf("after %d traces, got %+v, %v; want the outcome of one", c.host.traces.Load(), outcome, err)
		}
		c.wantTracing(t, 0)
	})
}

func TestRestartedHubStopsOrphanedTasks(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		c.trace(t)
		c.hub.Store(NewHub())
		time.Sleep(pollFor + time.Second)
		c.wantTracing(t, 0)
		if got := c.hub.Load().Instances("shop"); len(got) != 1 {
			t.Errorf("the new hub knows of %+v, want the agent's process", got)
		}
	})
}

func TestPartitionRemovesProbesAndNamesTheAgent(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		finish, hub := c.trace(t), c.hub.Load()
		c.severed.Store(true)
		time.Sleep(2 * abandonedAfter)
		c.wantTracing(t, 0)
		if _, err := finish(); !errors.Is(err, fleet.ErrSilent) {
			t.Errorf("the call ended with %v", err)
		}
		if got := hub.Instances("shop"); len(got) != 1 || !got[0].Silent || got[0].Host != "a" || hub.Stats().Silent != 1 {
			t.Errorf("the hub has %+v, want a silent agent on a", got)
		}
		c.severed.Store(false)
		eventually(t, "the agent is heard again", func() bool { return hub.Stats().Silent == 0 })
	})
}

func TestChangingProcessesNeitherStopNorProlongATask(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		c.trace(t)
		c.churn()
		c.wantTracing(t, 1)
		c.severed.Store(true)
		c.churn()
		c.wantTracing(t, 0)
	})
}

func TestRestartedAgentFailsItsCalls(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		finish := c.trace(t)
		c.severed.Store(true) // so it ends without a word, as in a crash
		c.agent.stop()
		c.severed.Store(false)
		c.startAgent(t)
		if _, err := finish(); err == nil || err.Error() != "the agent has stopped or restarted" || c.host.traces.Load() != 1 {
			t.Errorf("after %d traces, the call ended with %v", c.host.traces.Load(), err)
		}
		if got := c.hub.Load().Stats().Agents; got != 1 {
			t.Errorf("the hub has %d agents, want the same one", got)
		}
	})
}

func TestOneTokenCannotSpeakForAnothersAgent(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		finish, hub := c.trace(t), c.hub.Load()
		hub.mu.Lock()
		last := hub.agents[identity{c.agent.backlog.state.ID, "a"}.key(fleetToken)].last
		hub.mu.Unlock()
		if len(last.Running) != 1 {
			t.Fatalf("the agent's tasks are %v", last.Running)
		}
		for id := range last.Running {
			hub.take(shopToken, &answer{identity: last.identity, Task: id, Outcome: &report.Outcome{SessionID: "forged"}})
		}
		_, err := hub.await(t.Context(), shopToken, &poll{identity: last.identity, Leaving: true})
		check(t, err)
		if outcome, err := finish(); err != nil || outcome.SessionID != "a" {
			t.Errorf("got %+v, %v; want the agent's own outcome", outcome, err)
		}
	})
}

func TestAgentThatLeavesAnswersFirstAndIsNotMissed(t *testing.T) {
	inCircuit(t, func(t *testing.T, c *circuit) {
		c.agent.Report(c.host.flush(1))
		finish, hub := c.trace(t), c.hub.Load()
		key := hub.Instances("shop")[0].Agent
		hub.mu.Lock()
		overtaken := *hub.agents[key].last
		hub.mu.Unlock()
		c.agent.stop()
		c.wantTracing(t, 0)
		if outcome, err := finish(); err != nil || outcome.SessionID != "a" {
			t.Errorf("got %+v, %v; want what was measured so far", outcome, err)
		}
		_, err := hub.await(t.Context(), fleetToken, &overtaken)
		check(t, err)
		if hub.Stats().Agents != 0 || len(hub.Services()) != 0 {
			t.Errorf("the hub still has %+v", hub.Instances("shop"))
		}
		if _, err := hub.Run(t.Context(), key, fleet.Task{Flush: true}, nil); !errors.Is(err, fleet.ErrSilent) {
			t.Errorf("a task for it ended with %v", err)
		}
	})
}
