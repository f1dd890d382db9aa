package main

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// ownSiblings returns a copy of the fixture, so that a watch of its path finds only this test's.
func ownSiblings(t *testing.T) string {
	return writeExecutable(t, newShell(t).path("siblings"), readFile(t, built(t, "siblings", fixture.Default)))
}

func startSibling(t *testing.T, path string, commands ...string) *fixture.Program {
	p := startFavoured(t, path)
	for _, command := range commands {
		p.Ask(t, command, nil)
	}
	return p
}

func (d *served) awaitWatches(t *testing.T, n int) {
	t.Helper()
	fixture.Eventually(t, fmt.Sprint(n, " processes are watched"), func() bool { return strings.Count(d.stderr.String(), "watching siblings") >= n })
}

func TestWatchCountsEveryProcessOfAName(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	const processes, each = 12, 5
	path := ownSiblings(t)
	all := []*fixture.Program{startSibling(t, path)}
	d := startServing(t, "", "--watch", path)
	d.awaitWatches(t, 1)
	for len(all) < processes {
		all = append(all, startSibling(t, path))
	}
	d.awaitWatches(t, processes)
	for _, p := range all {
		p.Ask(t, fmt.Sprint("send ", each), nil)
	}
	var calls int64
	fixture.Eventually(t, "every request is counted", func() bool {
		r, _ := attempt[api.EndpointsReply](t, d.as(t, 0), "endpoints")
		if len(r.Endpoints) > 0 && r.Endpoints[0].TotalCalls != nil {
			calls = *r.Endpoints[0].TotalCalls
		}
		return calls >= processes*each
	})
	if calls != processes*each {
		t.Errorf("%d requests are counted, of %d", calls, processes*each)
	}
}

func TestColonyComparesAttachesAndNotSiblings(t *testing.T) {
	t.Parallel()
	fixture.Slow(t)
	colony := startServing(t, colonyAccess, "--listen", "127.0.0.1:0")
	root, path := colony.as(t, 0), ownSiblings(t)
	quick := startSibling(t, path, "delay 20", "load 4")
	startSibling(t, path, "delay 200", "load 4")
	colony.startAgent(t, "both", "", "--watch", path).awaitWatches(t, 2)
	fixture.Eventually(t, "the colony has both processes", func() bool {
		r, _ := attempt[api.TraceReply](t, root, "trace", "siblings", "main.handleItem", "--duration", "300ms")
		return len(r.Results) > 0 && len(r.Results[0].Instances) == 2
	})

	root.run(t, "attach", "siblings", "--duration", "3s")
	root.refuses(t, 1, []string{"diff", "@2", "@0"}, "and 2 are stored") // the attach, and the watch
	if r := ask[api.AskReply](t, root, "ask", "why is item slow?"); len(r.PerformanceAnomalies) > 0 {
		t.Errorf("nothing has changed, and there are the anomalies %+v", r.PerformanceAnomalies)
	}

	// No query comes between these two, to end the period in which the watch stores their requests.
	root.run(t, "attach", "siblings", "--duration", "3s")
	quick.Ask(t, "delay 200", nil)
	root.run(t, "attach", "siblings", "--duration", "3s")
	var r api.DiffReply
	fixture.Eventually(t, "diff finds the change", func() bool {
		r = ask[api.DiffReply](t, root, "diff")
		return len(r.Means) > 0
	})
	// At first, four requests in five went to the quick one.
	between(t, "the old mean", &r.Means[0].OldMeanMs, 40, 110)
	between(t, "the new mean", &r.Means[0].NewMeanMs, 170, 260)
	if len(r.Regressions) == 0 || r.Regressions[0].FunctionName != "main.lookUp" {
		t.Errorf("the regressions are %+v", r.Regressions)
	}
}

func TestDiffNamesWhatAQuickRequestGained(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	s, p := newShell(t), startSibling(t, built(t, "siblings", fixture.Default), "load 2")
	for _, delay := range []string{"0", "100"} {
		p.Ask(t, "delay "+delay, nil)
		s.run(t, "attach", strconv.Itoa(p.PID), "--duration", "3s", "--no-source")
	}
	for sign, sides := range map[float64][]string{1: {"@prev", "@latest"}, -1: {"@latest", "@prev"}} {
		r := ask[api.DiffReply](t, s, "diff", sides[0], sides[1], "-o", "diff.svg")
		shifts, others, colour := r.Regressions, r.Improvements, "more2"
		if sign < 0 {
			shifts, others, colour = others, shifts, "less2"
		}
		if len(shifts) == 0 || shifts[0].FunctionName != "main.lookUp" || shifts[0].Per != "GET /item" || len(others) > 0 {
			t.Fatalf("%v gave %+v", sides, r)
		}
		between(t, "the time that was added", new(sign*shifts[0].AddedMs), 80, 130)
		var box string
		for line := range strings.Lines(string(readFile(t, s.path("diff.svg")))) {
			if strings.Contains(line, `data-name="main.handleItem"`) {
				box = line
			}
		}
		contains(t, box, `class="`+colour+`"`)
	}
}
