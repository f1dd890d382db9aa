package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// awaitCustomers returns once the desk has served n more, which takes it at
// least 18 ms each.
func awaitCustomers(t *testing.T, desk *fixture.Program, n int) {
	t.Helper()
	var first, now int
	desk.Ask(t, "", &first)
	fixture.Eventually(t, "the desk has served its customers", func() bool {
		desk.Ask(t, "", &now)
		return now >= first+n
	})
}

func TestDeadlockedHandlerIsReportedAsStuck(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	pid := strconv.Itoa(fixture.Start(t, built(t, "stacks", fixture.Default), "deadlock").PID)
	report := sh.run(t, "attach", pid, "--duration", "3s", "--no-source").stdout.String()
	if !regexp.MustCompile(`(?m)^main\.debit +1 +.*(?i:mutex).* ≥ \d\.\d+s +main\.handleTransfer +stacks/main\.go:\d+$`).MatchString(report) {
		t.Errorf("no line says where the handler hangs, on what and for how long:\n%s", report)
	}
	contains(t, report, "STUCK", "idle goroutines not shown", "probe context main.debit")
	if strings.Contains(report, "main.park") {
		t.Errorf("idle goroutines are shown:\n%s", report)
	}
}

func TestReportSaysWhenItRestsOnFewSamples(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	// Passes at 5 Hz find one worker 15 times, and forty of them 600 times.
	for workers, thin := range map[string]bool{"1": true, "40": false} {
		pid := strconv.Itoa(fixture.Start(t, built(t, "shares", fixture.Default), "-workers", workers).PID)
		reply := ask[api.AttachReply](t, newShell(t), "attach", pid, "--duration", "3s", "--hz", "10", "--no-source", "--no-uprobes")
		if strings.Contains(fmt.Sprint(reply.Warnings), "samples fell in") != thin {
			t.Errorf("with %s workers the warnings are %q", workers, reply.Warnings)
		}
	}
}

func TestPrometheusReportLeadsWithItsQueryPath(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh, server := newShell(t), fixture.StartPrometheus(t)
	before := server.Answered()
	report := sh.run(t, "attach", strconv.Itoa(server.PID), "--duration", "4s", "--no-source").stdout.String()
	server.CheckHealthy(t)
	if server.Answered() == before {
		t.Error("no query was answered during the measurement")
	}
	fitsOneScreen(t, report)
	_, paths, _ := strings.Cut(report, "\nFUNCTION")
	first, _, _ := strings.Cut(paths, "\n\n")
	contains(t, first, "api/v1.(*API)", "promql.(*evaluator)")
	contains(t, report, "queryRange")
	if strings.Contains(report, "STUCK") || strings.Contains(report, "(idle)") {
		t.Errorf("idle goroutines are reported as stuck or as work:\n%s", report)
	}
	sh.run(t, "export", "--type", "cpu", "-o", "cpu.pprof")
	contains(t, pprofTop(t, sh.path("cpu.pprof")), "promql.(*evaluator).eval")
}

func TestStoreServesOthersDuringAttachAndOutlivesItsKill(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	desk, pid := startDesk(t, fixture.Default, "serve")
	long := sh.attached(t, "attach", pid, "--duration", "0", "--no-source", "--func", "main.serve")

	sh.run(t, "attach", pid, "--duration", "500ms", "--no-source", "--service", "second")
	contains(t, sh.run(t, "search", "audit", "--service", "desk").stdout.String(), "main.audit")

	const stored = "SELECT coalesce(sum(samples), 0) FROM stack_samples WHERE service_name = 'desk'"
	var flushed float64
	fixture.Eventually(t, "the first flush is stored", func() bool {
		awaitCustomers(t, desk, 40)
		flushed = sh.number(t, stored)
		return flushed > 0
	})
	check(t, long.cmd.Process.Kill())
	long.exits(t, -1)

	if kept := sh.number(t, stored); kept < flushed {
		t.Errorf("%v samples were stored before the kill, and %v after it", flushed, kept)
	}
	if r := ask[api.ContextReply](t, sh, "context", "main.serve", "--service", "desk"); r.Samples == 0 || r.Performance.P50LatencyMs == nil {
		t.Errorf("after the kill: %+v", r)
	}
	sh.run(t, "trace", pid, "main.serve", "--duration", "200ms")
	awaitCustomers(t, desk, 1)
}

func TestEarlyEndStoresWhatWasMeasured(t *testing.T) {
	t.Parallel()
	for _, command := range [][]string{{"attach", "--no-source", "--func"}, {"trace", "--callees"}} {
		for _, end := range []string{"interrupted", "the process ended"} {
			t.Run(command[0]+" "+end, func(t *testing.T) {
				sh := newShell(t)
				desk, pid := startDesk(t, fixture.Default, "serve")
				j := sh.attached(t, append(append([]string{command[0], pid, "--json", "--duration", "5m"}, command[1:]...), "main.serve")...)
				awaitCustomers(t, desk, 25)
				if end == "interrupted" {
					j.interrupt(t)
				} else {
					desk.Kill()
					contains(t, j.exits(t, 0).stderr.String(), "pid "+pid+" ended")
				}
				r := decode[api.TraceReply](t, j).Results[0]
				if r.Status != "stopped" || !strings.Contains(r.StopReason, end) || r.Statistics.TimedCalls < 24 {
					t.Errorf("got %+v", r)
				}
				if stored := sh.number(t, "SELECT calls FROM function_metrics"); stored != float64(r.Statistics.TotalCalls) {
					t.Errorf("%v calls are stored, of %d", stored, r.Statistics.TotalCalls)
				}
				if ask[api.ContextReply](t, sh, "context", "main.serve").Samples == 0 {
					t.Error("no samples are stored")
				}
			})
		}
	}
}

func TestRunningCodeIsReadWhateverBecameOfItsFile(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	for _, fate := range []string{"deleted", "replaced"} {
		t.Run(fate, func(t *testing.T) {
			sh := newShell(t)
			// No other process has this name, so it can stand for the pid.
			name := fmt.Sprintf("%.3s-%d", fate, os.Getpid())
			path := writeExecutable(t, sh.path(name), readFile(t, built(t, "desk", fixture.Default)))
			desk := fixture.Start(t, path, "serve")
			check(t, os.Remove(path))
			if fate == "replaced" {
				writeExecutable(t, path, readFile(t, built(t, "shares", fixture.Default)))
			}
			r := ask[api.AttachReply](t, sh, "attach", name, "--duration", "1s", "--no-source", "--func", "main.lookUp")
			if r.ServiceName != name || r.PID != desk.PID || len(r.Paths) == 0 || r.Paths[0].FunctionName != "main.serveAll" {
				t.Errorf("got %+v", r)
			}
			between(t, "the p50 of a 12 ms sleep", r.Results[0].Statistics.P50LatencyMs, 11.7, 1000)
			awaitCustomers(t, desk, 1)
		})
	}
}
