package main

import (
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestAskAndContextSayOnlyWhatHolds(t *testing.T) {
	t.Parallel()
	url, pid := startSteady(t)
	sh := newShell(t)
	attach := sh.attached(t, "attach", pid, "--no-source", "--duration", "0")
	for range 30 {
		requester(t, url+"/fast")()
	}
	requester(t, url+"/lag")()
	attach.interrupt(t)

	// It measures again, for want of samples, and finds the service idle.
	contains(t, ask[api.AskReply](t, sh, "ask", "why is /fast slow?", "--duration", "1s").Recommendation, "GET /fast", "p95")
	if advice := ask[api.ContextReply](t, sh, "context", "runtime.gopark").Recommendation; !strings.Contains(advice, "waits") {
		t.Errorf("a parked goroutine is said to run: %s", advice)
	}
}

func TestAskSaysThatItsServiceIsStopped(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	target := fixture.Start(t, built(t, "stacks", fixture.Trimpath), "leaf") // without source to analyse
	check(t, syscall.Kill(target.PID, syscall.SIGSTOP))
	answer := ask[api.AskReply](t, newShell(t), "ask", "why is it slow?", "--service", strconv.Itoa(target.PID), "--duration", "1s")
	contains(t, answer.Recommendation, "The process was stopped", "kill -CONT")
}

func TestAskFindsAMeasurementOfUnderHalfASecond(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	sh.run(t, "run", "--", "sleep", "0.3")
	if advice := ask[api.AskReply](t, sh, "ask", "why is it slow?").Recommendation; strings.Contains(advice, "has been sampled") {
		t.Error(advice)
	}
}
