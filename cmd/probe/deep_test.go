package main

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestDeepStacksThatAllDifferAreStoredInBoundedMemory(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	sh, maze := newShell(t), fixture.Start(t, built(t, "maze", fixture.Default), "300")
	attach := sh.run(t, "attach", strconv.Itoa(maze.PID), "--duration", "12s", "--no-source", "--json")
	var truth struct{ Nap, Doze float64 }
	maze.Ask(t, "", &truth)
	maze.Kill()
	if peak := attach.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10; peak > 250 {
		t.Errorf("probe took %d MB", peak)
	}
	report := decode[api.AttachReply](t, attach)
	if stored := sh.number(t, "SELECT sum(samples) FROM stack_samples"); int64(stored) != report.CPUSamples+report.WallSamples {
		t.Errorf("%v samples are stored of %d", stored, report.CPUSamples+report.WallSamples)
	}
	want := 100 * truth.Nap / (truth.Nap + truth.Doze)
	share := sh.number(t, "SELECT contribution_pct FROM sampled_calls WHERE caller_name = 'main.rest' AND callee_name = 'main.nap'")
	between(t, "nap's share", &share, want-8, want+8)
	contains(t, sh.run(t, "context", "main.rest").stdout.String(), "main.nap", "main.doze")
	sh.run(t, "export", "--format", "parquet", "-o", "samples.parquet")
}
