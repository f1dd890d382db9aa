package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func startTimed(t *testing.T) (*fixture.Program, string) {
	t.Helper()
	fixture.NeedKernel(t)
	program := fixture.Start(t, built(t, "timed", fixture.Default))
	return program, strconv.Itoa(program.PID)
}

// Probes cannot tell these functions' deferred calls apart, or see which method is deferred.
func TestDeferredCallsThatOnlySamplesCanNameCountOnce(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	timed, pid := startTimed(t)
	// A thread that waits for a core is sampled wherever it lost it, even in runtime.deferproc.
	fixture.Favour(t, timed.PID)
	j := sh.attached(t, "trace", pid, "defersSeveral", "defersMethod", "--callees", "--json", "--duration", "0")
	var own struct{ Clocks fixture.Clocks }
	// The goroutines move in step, so it takes this long for 10 points to be four standard errors.
	timed.Ask(t, "mixedDefers 320", &own)
	for _, r := range decode[api.TraceReply](t, j.interrupt(t)).Results {
		stored := ask[api.ContextReply](t, sh, "context", r.Function)
		for _, calls := range [][]api.Callee{r.Calls, stored.Calls} {
			for name, want := range own.Clocks.SharesSince(nil)[r.Function] {
				c := calleeNamed(t, calls, name)
				between(t, name, c.ContributionPct, want-10, want+10)
				if c.Evidence != api.Sampled || c.Inlined {
					t.Errorf("got %+v", c)
				}
			}
			// A defer statement in a loop does call runtime.deferproc, for moments.
			standsIn := func(c api.Callee) bool {
				return strings.Contains(c.FunctionName, "defer") && c.Share() >= 0 && (c.FunctionName != "runtime.deferproc" || c.Share() > 1)
			}
			if i := slices.IndexFunc(calls, standsIn); i >= 0 {
				t.Errorf("%s has the callee %+v", r.Function, calls[i])
			}
		}
		sumsTo100(t, r.Calls, r.SelfPct)
		agreesWithCallGraph(t, sh, stored)
	}
}

func TestTimingThatItsProbesDistortedLeavesTheSampledShares(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	timed, pid := startTimed(t)
	timed.Ask(t, "tight 0", nil)
	sh.run(t, "attach", pid, "--duration", "1s", "--no-source", "--no-uprobes")
	before := calleeNamed(t, ask[api.ContextReply](t, sh, "context", "main.callsInLoop").Calls, "main.pause")
	// This test is about the budget. The first trace ends there, and the second is allowed whatever it costs.
	for _, settings := range []string{"", "probes: {budget_pct: 1000}"} {
		check(t, os.WriteFile(sh.path("settings.yaml"), []byte(settings), 0o600))
		reply := ask[api.TraceReply](t, sh, "trace", pid, "callsInLoop", "--callees", "--duration", "1s", "--config", "settings.yaml")
		r := reply.Results[0]
		if r.SelfPct != nil || slices.ContainsFunc(r.Calls, func(c api.Callee) bool { return c.Share() >= 0 }) {
			t.Errorf("the trace gives shares: %+v", r)
		}
		contains(t, strings.Join(reply.Warnings, "\n"), "no shares")
		if calls := r.Statistics.TimedCalls; calls > 0 && *calleeNamed(t, r.Calls, "main.frameless").Calls != 5000*calls {
			t.Errorf("the counts are wrong: %+v", r)
		}

		stored := ask[api.ContextReply](t, sh, "context", "main.callsInLoop")
		if after := calleeNamed(t, stored.Calls, "main.pause"); after.Evidence != api.Sampled || after.Share() != before.Share() {
			t.Errorf("a sampled share of %v became %v: %+v", before.Share(), after.Share(), after)
		}
		agreesWithCallGraph(t, sh, stored)
		if n := sh.number(t, "SELECT count(p50_latency_ms) FROM function_metrics"); n > 0 {
			t.Error("the slowed calls' latency is stored")
		}
	}
}
