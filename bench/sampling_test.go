package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

var goroutineCounts = []int{100, 100_000}

// BenchmarkAttach reports what a plain attach takes, and how right it is. The
// steady cost is that of the seconds from the third to the end of a long attach,
// flushes included; the others are of a whole default one.
func BenchmarkAttach(b *testing.B) {
	fixture.NeedKernel(b)
	p, exe := buildProbe(b), fixture.Build(b, "shares", fixture.Stripped)
	for _, goroutines := range goroutineCounts {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			const working = 37 // the fixture's own, and the runtime's
			target := fixture.Start(b, exe, fmt.Sprint("-idle=", goroutines-working))
			pid, p := fmt.Sprint(target.PID), p.fresh(b)

			started := time.Now()
			cmd := p.attach(b, pid)
			var before, after fixture.Clocks
			target.Ask(b, "", &before)
			first := wait(b, cmd, started)
			target.Ask(b, "", &after)
			b.ReportMetric(worstError(p, after.SharesSince(before)), "points-worst-error")
			b.ReportMetric(first.cpu.Seconds(), "cpu-s-first-10s")
			b.ReportMetric(first.peakMB, "peak-MB")

			started = time.Now()
			cmd = p.attach(b, pid, "--duration=31s")
			time.Sleep(3 * time.Second)
			from, spent := time.Now(), fixture.CPUTime(b, cmd.Process.Pid)
			time.Sleep(27 * time.Second)
			b.ReportMetric(100*float64(fixture.CPUTime(b, cmd.Process.Pid)-spent)/float64(time.Since(from)), "pct-core-steady")
			long := wait(b, cmd, started)
			b.ReportMetric(100*float64(long.cpu)/float64(long.wall), "pct-core-whole-31s")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func worstError(p probe, truth map[string]map[string]float64) (worst float64) {
	for caller, callees := range truth {
		var reply api.ContextReply
		if err := json.NewDecoder(bytes.NewReader(must(p.command("context", caller, "--json").Output()))).Decode(&reply); err != nil {
			panic(err)
		}
		got := map[string]float64{}
		for _, c := range reply.Calls {
			got[c.FunctionName] = c.Share()
		}
		for callee, want := range callees {
			worst = max(worst, math.Abs(got[callee]-want))
		}
	}
	return worst
}

// BenchmarkTargetThroughput reports how much of its time a loop that only computes
// loses to a whole default attach. A shared host's speed drifts by more than that
// from second to second, so the loop adds up its own delays instead of counting
// its rounds.
func BenchmarkTargetThroughput(b *testing.B) {
	fixture.NeedKernel(b)
	p, exe := buildProbe(b), fixture.Build(b, "stacks", fixture.Stripped)
	for _, goroutines := range goroutineCounts {
		b.Run(fmt.Sprint(goroutines), func(b *testing.B) {
			target := fixture.Start(b, exe, "gaps", fmt.Sprint(goroutines))
			pctDelayed := func(during func()) float64 {
				var before, after float64
				target.Ask(b, "", &before)
				start := time.Now()
				during()
				target.Ask(b, "", &after)
				return 100 * (after - before) / float64(time.Since(start))
			}
			var alone, losses []float64
			for range 3 {
				alone = append(alone, pctDelayed(func() { time.Sleep(4 * time.Second) }))
				losses = append(losses, pctDelayed(func() { run(b, p.command("attach", "--no-source", fmt.Sprint(target.PID))) })-alone[len(alone)-1])
			}
			b.ReportMetric(median(losses), "pct-lost")
			b.ReportMetric(median(alone), "pct-delayed-alone")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkFirstSample reports how long after the command a first attach is sampling. The
// targets are Go's compiler, which waits for its source, and Debian's Prometheus, whose
// requests are probed first.
func BenchmarkFirstSample(b *testing.B) {
	fixture.NeedKernel(b)
	p := buildProbe(b)
	for _, name := range []string{"compile", "prometheus"} {
		b.Run(name, func(b *testing.B) {
			var pid int
			if name == "compile" {
				cmd := exec.Command(fixture.BuildDir(b, compilerSource(), fixture.Default), "-o", os.DevNull, "/dev/stdin")
				must(cmd.StdinPipe())
				fixture.Background(b, cmd)
				pid = cmd.Process.Pid
			} else {
				pid = fixture.StartPrometheus(b).PID
			}
			var millis []float64
			for range 5 {
				var reply api.AttachReply
				began := time.Now()
				must(0, json.Unmarshal(must(p.fresh(b).command("attach", "--no-source", "--duration=200ms", "--json", fmt.Sprint(pid)).Output()), &reply))
				millis = append(millis, 1000*reply.From.Sub(began).Seconds())
			}
			b.ReportMetric(median(millis), "ms")
			b.ReportMetric(0, "ns/op")
		})
	}
}
