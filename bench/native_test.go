package bench

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/sampler"
)

// BenchmarkRedisBesidePerf measures Debian's redis-server under redis-benchmark
// for ten seconds with each tool. The CPU is that of whole
// commands: one attach to an empty store, and perf's recording and report.
//
// What redis loses is the growth of its own CPU time for each command, which
// includes what either tool does in its context. A shared host's speed drifts by
// more than that, so the rounds alternate and the figures are medians.
func BenchmarkRedisBesidePerf(b *testing.B) {
	fixture.NeedKernel(b)
	p := buildProbe(b)
	ours := fmt.Sprint(sampler.DefaultCPUHz)
	// The first pair is each tool's default.
	for _, hz := range [][2]string{{ours, "4000"}, {ours, ours}, {"999", "999"}} {
		b.Run(hz[0]+"Hz-perf"+hz[1]+"Hz", func(b *testing.B) { besidePerf(b, p, fixture.StartRedis(b), hz[0], hz[1]) })
	}
}

func besidePerf(b *testing.B, p probe, redis *fixture.Redis, hz, perfHz string) {
	const rounds = 3
	perf := fixture.Tool(b, "perf")
	pid, data := fmt.Sprint(redis.PID), filepath.Join(b.TempDir(), "perf.data")
	perCommand := func(during func()) float64 {
		commands, spent := redis.Commands(b), fixture.CPUTime(b, redis.PID)
		during()
		return float64(fixture.CPUTime(b, redis.PID)-spent) / float64(redis.Commands(b)-commands)
	}
	figures := map[string][]float64{}
	note := func(name string, value float64) { figures[name] = append(figures[name], value) }
	for range rounds {
		var ours, theirs time.Duration
		p = p.fresh(b)
		underProbe := perCommand(func() { ours = run(b, p.command("attach", "--no-source", "--no-uprobes", "--hz", hz, pid)).cpu })
		alone := perCommand(func() { time.Sleep(5 * time.Second) })
		underPerf := perCommand(func() {
			// Without its build-ID cache, perf writes nothing to the home directory.
			theirs = run(b, exec.Command(perf, "record", "-q", "-N", "--call-graph", "dwarf", "-F", perfHz,
				"-o", data, "-p", pid, "--", "sleep", "10")).cpu
		})
		theirs += run(b, exec.Command(perf, "report", "--stdio", "-i", data)).cpu

		note("cpu-s-probe", ours.Seconds())
		note("cpu-s-perf", theirs.Seconds())
		note("cpu-of-perf", float64(ours)/float64(theirs))
		note("pct-lost-probe", 100*(underProbe/alone-1))
		note("pct-lost-perf", 100*(underPerf/alone-1))
		note("pct-whole-probe", pctWholeInFolded(b, must(p.command("export", "--type=cpu", "--format=folded").Output())))
		note("pct-whole-perf", pctWholeInScript(b, must(exec.Command(perf, "script", "-i", data, "-F", "ip,sym,dso").Output())))
	}
	for name, values := range figures {
		b.ReportMetric(median(values), name)
	}
	b.ReportMetric(0, "ns/op")
}

func pctWholeInFolded(b *testing.B, folded []byte) float64 {
	var all, whole float64
	for line := range strings.Lines(string(folded)) {
		time := must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64))
		all += time
		if !strings.HasPrefix(line, callgraph.CutFrame) {
			whole += time
		}
	}
	return percent(b, whole, all)
}

// pctWholeInScript is lenient: a stack need only reach the C library's code that
// starts the program or a thread.
func pctWholeInScript(b *testing.B, script []byte) float64 {
	var all, whole float64
	for stack := range strings.SplitSeq(strings.TrimSpace(string(script)), "\n\n") {
		all++
		if strings.Contains(stack, "__libc_start") || strings.Contains(stack, "start_thread") || strings.Contains(stack, "clone") {
			whole++
		}
	}
	return percent(b, whole, all)
}

func percent(b *testing.B, part, all float64) float64 {
	if all == 0 {
		b.Fatal("there are no samples")
	}
	return 100 * part / all
}
