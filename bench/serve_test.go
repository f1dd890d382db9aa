package bench

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

// warmUp covers the daemon's indexing, and its choice of functions to time.
const warmUp = 15 * time.Second

// BenchmarkServe reports what the daemon takes to watch one service for two
// minutes, which hold two flushes. Its peak memory includes indexing.
func BenchmarkServe(b *testing.B) {
	fixture.NeedKernel(b)
	p := buildProbe(b)
	for _, target := range [][]string{{"shop", "-load", "8", "-for", "5m"}, {"saturated"}, {"prometheus"}} {
		b.Run(target[0], func(b *testing.B) {
			var pid int
			if target[0] == "prometheus" {
				pid = fixture.StartPrometheus(b).PID
			} else {
				pid = fixture.Start(b, fixture.Build(b, target[0], fixture.Stripped), target[1:]...).PID
			}
			daemon := p.fresh(b).watch(b, pid)
			time.Sleep(warmUp)
			from, spent := time.Now(), fixture.CPUTime(b, daemon.Process.Pid)
			time.Sleep(2 * time.Minute)
			b.ReportMetric(100*float64(fixture.CPUTime(b, daemon.Process.Pid)-spent)/float64(time.Since(from)), "pct-core")
			b.ReportMetric(stop(b, daemon).peakMB, "peak-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// BenchmarkWatchedThroughput reports the requests that a saturated service loses
// to the daemon. A shared host's speed drifts by more than that, so the peer is a
// twin that is not watched, on the same processor at the same time.
func BenchmarkWatchedThroughput(b *testing.B) {
	fixture.NeedKernel(b)
	p, exe := buildProbe(b), fixture.Build(b, "saturated", fixture.Stripped)
	var twins [2]*fixture.Program
	for i := range twins {
		// Uprobes belong to a file, so each twin has its own.
		own := filepath.Join(b.TempDir(), "saturated")
		if err := os.WriteFile(own, must(os.ReadFile(exe)), 0o755); err != nil {
			b.Fatal(err)
		}
		twins[i] = fixture.Start(b, fixture.Tool(b, "taskset"), "--cpu-list", "0", own)
	}
	// Each is watched in turn, so that whatever else sets them apart cancels out.
	var ratios [2]float64
	var perSecond float64
	for watched := range twins {
		daemon := p.fresh(b).watch(b, twins[watched].PID)
		time.Sleep(warmUp)
		count := func() (served [2]float64) {
			twins[0].Ask(b, "", &served[0])
			twins[1].Ask(b, "", &served[1])
			return served
		}
		before := count()
		time.Sleep(time.Minute)
		after := count()
		stop(b, daemon)
		perSecond = (after[watched] - before[watched]) / 60
		ratios[watched] = (after[watched] - before[watched]) / (after[1-watched] - before[1-watched])
	}
	b.ReportMetric(100*(1-(ratios[0]+ratios[1])/2), "pct-lost")
	b.ReportMetric(perSecond, "requests/s")
	b.ReportMetric(0, "ns/op")
}
