package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// startAgent starts an agent of a colony on this machine, and waits until the colony has
// the functions of what it watches.
func (d *served) startAgent(t *testing.T, host, settings string, args ...string) *served {
	t.Helper()
	sh := newShell(t)
	check(t, os.WriteFile(sh.path("token"), []byte(agentToken+"\n"), 0o600))
	settings += fmt.Sprintf("\nserve.host_name: %s\ncolony.url: %s\ncolony.token_file: token\n", host, d.url)
	check(t, os.WriteFile(sh.path("daemon.yaml"), []byte(settings), 0o600))
	agent := sh.serves(t, append(args, "--config", "daemon.yaml")...)
	root := d.as(t, 0)
	fixture.Eventually(t, "the colony knows the agent", func() bool {
		reply, _ := attempt[api.ServicesReply](t, root, "services")
		return slices.ContainsFunc(reply.Services, func(s api.Service) bool { return s.Functions > 0 && strings.Contains(fmt.Sprint(s.Hosts), host) })
	})
	return agent
}

func TestAgentsKeepToTheirOwnRules(t *testing.T) {
	t.Parallel()
	colony := startServing(t, colonyAccess, "--listen", "127.0.0.1:0")
	root := colony.as(t, 0)
	open, openPID := startDesk(t, fixture.Default, "doze")
	_, closedPID := startDesk(t, fixture.Default, "doze")
	_, hotPID := startDesk(t, fixture.Default, "hot")
	watch := "serve.watch: [{target: %s, no_uprobes: true}]\n"
	agent := colony.startAgent(t, "open", fmt.Sprintf(watch, openPID))
	closed := colony.startAgent(t, "closed", fmt.Sprintf(watch, closedPID)+"colony.probe: []")
	busy := colony.startAgent(t, "busy", fmt.Sprintf(watch, hotPID))

	j := root.run(t, "--json", "trace", "desk", "main.serve", "--duration", "1s")
	if contains(t, j.stderr.String(), "on closed: permission denied: colony.probe"); fmt.Sprint(decode[api.TraceReply](t, j).Hosts) != "[busy open]" {
		t.Error("the others did not trace")
	}
	contains(t, root.run(t, "trace", "desk", "main.stamp", "--host", "busy", "--duration", "10m").stderr.String(), "on busy: timing main.stamp stopped early", "budget")
	root.refuses(t, 1, []string{"trace", "desk", "main.serve", "--host", "closed"}, "permission denied")
	root.refuses(t, 1, []string{"trace", "desk", "noSuchThing", "--host", "open"}, "on open: no function matches")
	root.refuses(t, 1, []string{"trace", openPID, "main.serve", "--host", "open"}, "no agent on a host")
	if len(closed.audited(t, "TraceFunctions", "denied")) != 2 || busy.metrics(t)[`probe_budget_trips_total{service="desk"}`] != 1 {
		t.Errorf("the audit log is\n%s\nand the metrics are\n%s", readFile(t, closed.own.path("audit.log")), busy.scrape(t))
	}

	busy.terminate(t)

	// What a user measures of their own process is not the fleet's business.
	_, pid := startAs(t, aliceUID, built(t, "desk", fixture.Default), "doze")
	agent.as(t, aliceUID).run(t, "attach", pid, "--duration", "300ms", "--service", "private")
	agent.as(t, 0).run(t, "attach", pid, "--duration", "300ms", "--service", "public")
	var listed string
	fixture.Eventually(t, "root's measurement is reported", func() bool {
		reply, _ := attempt[api.ServicesReply](t, root, "services")
		listed = fmt.Sprint(reply.Services)
		return strings.Contains(listed, "public")
	})
	if strings.Contains(listed, "private") {
		t.Errorf("the colony has %s", listed)
	}

	// The next colony knows nothing of the trace, and so ends it.
	tracing := root.attached(t, "trace", "desk", "main.serve", "--host", "open", "--duration", "0")
	if !patched(t, open.PID) {
		t.Fatalf("no probe shows: %s", tracing)
	}
	colony.killed(t)
	colony.own.serves(t, "--config", "daemon.yaml", "--listen", strings.TrimPrefix(colony.url, "http://"))
	fixture.Eventually(t, "the probe is gone", func() bool { return !patched(t, open.PID) })
}

func TestAgentIsRefusedWhatWouldExposeItsToken(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.refuses(t, 2, []string{"serve", "--colony", "https://colony.example:7070"}, "colony.token_file")
	sh = sh.with("PROBE_TOKEN=" + agentToken)
	sh.refuses(t, 2, []string{"serve", "--colony", "http://colony.example:7070"}, "in the clear")
	sh.refuses(t, 2, []string{"serve", "--colony", "colony.example"}, "--colony takes a URL")
}

func TestErrorIsTracedOnTheAgent(t *testing.T) {
	t.Parallel()
	colony := startServing(t, colonyAccess, "--listen", "127.0.0.1:0")
	a := agency{Program: startFavoured(t, built(t, "faults", fixture.Trimpath), "failing-callee")}
	colony.startAgent(t, "worker", "", "--watch", strconv.Itoa(a.PID))
	a.turn(t, "on")
	fixture.Eventually(t, "requests fail", func() bool { return a.seen(t).Failed >= 10 })
	r := ask[api.AskReply](t, colony.as(t, 0), "ask", "Why do some manifest uploads fail?", "--duration", "3s")
	if r.ErrorOrigin == nil || r.ErrorOrigin.FunctionName != "example.com/faults/travelers.region" {
		t.Errorf("got %+v", r)
	}
}
