package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestRunCountsFromTheStartAsTheUser(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sudo, plain := ordinaryUser(t)
	for _, mode := range []fixture.Mode{fixture.Default, fixture.PIE} {
		j := sudo.start(t, nil, "run", "--json", "--no-source", "--func", "main.stamp", "--", built(t, "desk", mode), "count").exits(t, 3)
		if s := decode[api.AttachReply](t, j).Results[0].Statistics; s.TotalCalls != 300 || s.TimedCalls != 300 {
			t.Errorf("%s: want 300 calls, got %+v", mode.Name, s)
		}
		contains(t, j.stderr.String(), fmt.Sprintf("uid %d\n", plain.user.Uid), "exited with status 3")
		if strings.Contains(j.stdout.String(), "some load") {
			t.Errorf("a program that has ended is to be sent load: %s", j)
		}
	}
}

func TestRunEndsTheProgramWithTheMeasurement(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	j := newShell(t).run(t, "run", "--no-source", "--duration", "1s", "--", built(t, "desk", fixture.Default), "stay")
	contains(t, j.stdout.String(), "terminated\n", "main.lookUp")
}

func TestRunStartsNothingThatItCannotMeasure(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	sh.refuses(t, 127, []string{"run", "--", "./missing"}, "./missing", "no such file")
	sh.refuses(t, 1, []string{"run", "--func", "main.mix", "--", built(t, "desk", fixture.Default), "count"}, "only inlined")
	sh.refuses(t, 1, []string{"run", "--source", "nowhere", "--", built(t, "desk", fixture.Default), "count"}, `"nowhere"`, "--source")
	script := writeExecutable(t, sh.path("start.sh"), []byte("#!/bin/sh\n: > ran\n"))
	sh.refuses(t, 1, []string{"run", "--func", "noSuchFunction", "--", script}, "noSuchFunction")
	if _, err := os.Stat(sh.path("ran")); err == nil {
		t.Error("the script ran")
	}
}

func TestRunFollowsALaunchScriptIntoItsProgram(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	script := writeExecutable(t, sh.path("start.sh"), []byte("#!/bin/sh\nexec "+built(t, "hot", fixture.Default)+"\n"))
	r := ask[api.AttachReply](t, sh, "run", "--no-source", "--duration", "1s", "--", script)
	if r.ServiceName != "hot" || r.Bottleneck == nil || r.Bottleneck.FunctionName != "main.mix" {
		t.Errorf("measured %s, and found %+v", r.ServiceName, r.Bottleneck)
	}
}
