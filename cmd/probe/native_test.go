package main

import (
	"os/exec"
	"strconv"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestACxxProgramIsMeasuredTimedAndQueried(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	library := func(function string) string {
		return fixture.BuildNative(t, "shareslib", "-shared", "-fPIC", "-DNAME="+function)
	}
	target := fixture.Start(t, fixture.BuildNative(t, "sharescxx", library("linked")), library("loaded"))
	target.Ask(t, "", nil) // which makes it open the second library
	s, pid := newShell(t), strconv.Itoa(target.PID)
	report := s.run(t, "attach", pid, "--duration", "3s")
	fitsOneScreen(t, report.stdout.String())
	contains(t, report.stdout.String(), "shop::Worker::handle", "shop::Worker::nap", "idle threads", "main.cc")

	fixture.Eventually(t, "both libraries were sampled", func() bool {
		sampled := s.number(t, "SELECT count(DISTINCT leaf) FROM stack_samples WHERE kind = 'wall' AND leaf IN ('linked', 'loaded')") == 2
		if !sampled {
			s.run(t, "attach", pid, "--duration", "2s")
		}
		return sampled
	})
	r := ask[api.ContextReply](t, s, "context", "Worker::handle")
	if nap := calleeNamed(t, r.Calls, "shop::Worker::nap"); nap.CPUPct == nil || *nap.CPUPct > 50 {
		t.Errorf("a sleep is not waiting: %+v", nap)
	}
	for _, name := range []string{"shop::Worker::nap", "linked"} {
		if c := calleeNamed(t, r.Calls, name); c.CallType != "both" || c.ContributionPct == nil {
			t.Errorf("want a static edge with a share of wall time: %+v", c)
		}
	}
	// No index has the function of a library that was opened at run time.
	if r := ask[api.ContextReply](t, s, "context", "loaded"); len(r.CalledBy) != 1 || r.CalledBy[0].FunctionName != "shop::Worker::handle" {
		t.Errorf("loaded is called by %+v", r.CalledBy)
	}
	if found := ask[api.SearchReply](t, s, "search", "worker nap").Results; len(found) == 0 || found[0].FunctionName != "shop::Worker::nap" {
		t.Errorf("search found %+v", found)
	}

	for _, result := range ask[api.TraceReply](t, s, "trace", pid, "handle", "linked", "loaded", "--callees", "--duration", "1s").Results {
		if result.Statistics.TimedCalls == 0 || result.Statistics.ErrorRate != nil {
			t.Errorf("%s: %+v", result.Function, result.Statistics)
		}
		if result.Function == "shop::Worker::handle" && calleeNamed(t, result.Calls, "shop::Worker::nap").Evidence != api.Timed {
			t.Errorf("its callees are %+v", result.Calls)
		}
	}
}

func TestRedisIsReportedByItsWork(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	s, pid := newShell(t), strconv.Itoa(fixture.StartRedis(t).PID)
	report := s.run(t, "attach", pid, "--duration", "3s").stdout.String()
	fitsOneScreen(t, report)
	contains(t, report, "redis-server: ", "readQueryFromClient")
}

func TestAnInterpreterGetsItsOwnFramesAndANote(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	spinning := fixture.StartCommand(t, exec.Command(fixture.Tool(t, "bash"), "-c", "echo ready; while ((SECONDS < 60)); do :; done"))
	j := newShell(t).run(t, "attach", strconv.Itoa(spinning.PID), "--duration", "1s")
	contains(t, j.stderr.String(), "script", "perf map")
	contains(t, j.stdout.String(), "execute_command")
}

func TestContainersTellProgramsOfOneNameApart(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	s := newShell(t)
	var names []string
	for _, program := range []string{fixture.BuildNative(t, "deskc", "-static", "-O1"), fixture.BuildNative(t, "deskc", "-static")} {
		layer := t.TempDir()
		writeExecutable(t, layer+"/app", readFile(t, program))
		_, target := s.startContainer(t, layer)
		r := ask[api.AttachReply](t, s, "attach", target, "--duration", "500ms")
		if names = append(names, r.ServiceName, "app@"+target[len("container:"):]); r.Bottleneck == nil || r.Bottleneck.FunctionName != "grind" {
			t.Errorf("the bottleneck is %+v", r.Bottleneck)
		}
	}
	if names[0] != "app" || names[2] != names[3] {
		t.Errorf("they were stored as %s and %s", names[0], names[2])
	}
}
