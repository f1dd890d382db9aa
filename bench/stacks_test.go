package bench

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

var stacksFor = flag.Duration("stacks", 10*time.Minute, "how long BenchmarkDistinctStacks measures deep stacks")

// BenchmarkDistinctStacks has attach and serve measure, both at once, a program whose
// stacks never repeat. It fails if samples are lost, if either takes over 250 MB, or
// if a query does not answer afterwards.
func BenchmarkDistinctStacks(b *testing.B) {
	fixture.NeedKernel(b)
	p, exe := buildProbe(b), fixture.Build(b, "maze", fixture.Stripped)
	for _, shape := range []struct {
		name, depth string
		lasts       time.Duration
	}{{"deep", "100", *stacksFor}, {"wide", "20", *stacksFor / 5}} {
		b.Run(shape.name, func(b *testing.B) {
			maze, attached, watched := fixture.Start(b, exe, shape.depth), p.fresh(b), p.fresh(b)
			daemon := watched.watch(b, maze.PID)
			var output strings.Builder
			attach := attached.command("attach", fmt.Sprint(maze.PID), "--no-source", "--json", "--duration", shape.lasts.String())
			attach.Stdout = &output
			fixture.Background(b, attach)
			time.Sleep(shape.lasts / 3)
			b.ReportMetric(memoryMB(attach.Process.Pid, "VmHWM"), "attach-early-MB")
			b.ReportMetric(memoryMB(daemon.Process.Pid, "VmHWM"), "serve-early-MB")
			for name, peak := range map[string]float64{"attach": wait(b, attach, time.Now()).peakMB, "serve": memoryMB(daemon.Process.Pid, "VmHWM")} {
				b.ReportMetric(peak, name+"-peak-MB")
				if peak > 250 {
					b.Errorf("%s took %.0f MB", name, peak)
				}
			}
			maze.Kill()

			var report struct {
				CPU  float64 `json:"cpu_samples"`
				Wall float64 `json:"wall_samples"`
			}
			var stored struct{ Rows [][]float64 }
			count := must(attached.command("sql", "--json", "SELECT sum(samples) FROM stack_samples").Output())
			if json.Unmarshal([]byte(output.String()), &report) != nil || json.Unmarshal(count, &stored) != nil || stored.Rows[0][0] != report.CPU+report.Wall {
				b.Errorf("%s samples are stored of %v", count, report)
			}
			b.ReportMetric(float64(must(os.Stat(attached.db)).Size())/(1<<20), "store-MB")

			queries := map[string][]string{"call_graph": {"sql", "SELECT sum(avg_contribution_pct) FROM call_graph"}, "context": {"context", "main.rest"}}
			for _, format := range []string{"svg", "html", "pprof", "folded", "speedscope", "dot", "json", "parquet"} {
				queries[format] = []string{"export", "--format", format, "-o", filepath.Join(b.TempDir(), "export")}
			}
			for name, args := range queries {
				if name == "call_graph" { // SQL never runs in a daemon
					run(b, watched.command(args...))
				} else {
					run(b, exec.Command(p.path, append(args, "--server", watched.socket())...))
				}
				b.ReportMetric(run(b, attached.command(args...)).cpu.Seconds(), name+"-s")
			}
			b.ReportMetric(memoryMB(daemon.Process.Pid, "VmRSS"), "serve-after-queries-MB")
			b.ReportMetric(stop(b, daemon).peakMB, "serve-in-queries-MB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
