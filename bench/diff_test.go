package bench

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// BenchmarkDiff reports how often diff finds a regression between two runs of one
// build, and how often it ranks first a function that adds a tenth to a request.
func BenchmarkDiff(b *testing.B) {
	fixture.NeedKernel(b)
	const tries = 20
	p := buildProbe(b)
	first, next := fixture.Build(b, "releases", fixture.Default), fixture.Build(b, "releases", fixture.Mode{Name: "next", Flags: []string{"-tags=next"}})
	measure := func(exe string) {
		target := fixture.Start(b, exe, "8")
		defer target.Kill()
		run(b, p.command("attach", "--no-source", "--duration=3s", fmt.Sprint(target.PID)))
	}
	regressions := func(old, now string) []api.Shift {
		var reply api.DiffReply
		if err := json.Unmarshal(must(p.command("diff", "--json", old, now).Output()), &reply); err != nil {
			b.Fatal(err)
		}
		return reply.Regressions
	}
	var invented, found float64
	for range tries {
		measure(first)
		measure(first)
		measure(next)
		if len(regressions("@2", "@1")) > 0 {
			invented++
		}
		if slower := regressions("@1", "@0"); len(slower) > 0 && slower[0].FunctionName == "main.lookUpTax" {
			found++
		}
	}
	b.ReportMetric(invented, "false-of-20")
	b.ReportMetric(found, "found-of-20")
	b.ReportMetric(0, "ns/op")
}
