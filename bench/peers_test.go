package bench

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/sampler"
)

const profileFor = 10 * time.Second

// stack is one that a profiler saw, innermost function first, with its weight.
type stack struct {
	functions []string
	weight    float64
}

// profiler measures the shares fixture for profileFor. It returns the CPU time that it took
// outside the target, and a way to get its stacks.
type profiler func(b *testing.B, target *fixture.Program) (time.Duration, func() []stack)

// BenchmarkSamplingBesidePeers has probe, perf, Go's CPU profile and polling of Go's
// goroutine profile each measure a program that times its own callees, at the same rates.
// The last two run inside the program, and polling does what fgprof does.
//
// A tool's cost is its own whole command and what polling adds to the target's CPU time.
// What the others add to that is under the noise; BenchmarkTargetThroughput has probe's.
func BenchmarkSamplingBesidePeers(b *testing.B) {
	fixture.NeedKernel(b)
	p, exe := buildProbe(b), fixture.Build(b, "shares", fixture.Default)
	tools := []struct {
		name    string
		measure profiler
	}{{"probe", p.profiler}, {"perf", perfProfiler}, {"polling", inTarget("poll")}, {"cpuprofile", inTarget("cpu")}}
	for _, idle := range []int{63, 10_000} {
		b.Run(fmt.Sprint(idle+37), func(b *testing.B) {
			target := fixture.Start(b, exe, fmt.Sprint("-idle=", idle))
			run(b, p.command("index", exe, "--no-source"))
			added := func(during func()) float64 {
				spent, began := fixture.CPUTime(b, target.PID), time.Now()
				during()
				return float64(fixture.CPUTime(b, target.PID)-spent) / float64(time.Since(began))
			}
			alone := added(func() { time.Sleep(profileFor / 2) })
			cost := map[string]float64{}
			for _, tool := range tools {
				var before, after fixture.Clocks
				var own time.Duration
				var stacks func() []stack
				target.Ask(b, "", &before)
				inside := added(func() { own, stacks = tool.measure(b, target) }) - alone
				target.Ask(b, "", &after)
				cost[tool.name] = float64(own) / float64(profileFor)
				if tool.name == "polling" {
					cost[tool.name] = inside
				}
				b.ReportMetric(worstErrorOf(stacks(), after.SharesSince(before)), "points-worst-error-"+tool.name)
			}
			b.ReportMetric(100*cost["probe"], "pct-core")
			b.ReportMetric(cost["probe"]/cost["perf"], "of-perf")
			b.ReportMetric(cost["probe"]/cost["polling"], "of-polling")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (p probe) profiler(b *testing.B, target *fixture.Program) (time.Duration, func() []stack) {
	used := run(b, p.command("attach", "--no-source", "--no-uprobes", "--duration", profileFor.String(), fmt.Sprint(target.PID)))
	return used.cpu, func() []stack {
		since := time.Now().Add(-profileFor).Format(time.RFC3339)
		return stacksOf(must(p.command("export", "--format=pprof", "--type=wall", "--since", since, "-o", "-").Output()))
	}
}

func perfProfiler(b *testing.B, target *fixture.Program) (time.Duration, func() []stack) {
	perf, data := fixture.Tool(b, "perf"), filepath.Join(b.TempDir(), "perf.data")
	used := run(b, exec.Command(perf, "record", "-q", "-N", "-g", "-F", fmt.Sprint(sampler.DefaultCPUHz),
		"-o", data, "-p", fmt.Sprint(target.PID), "--", "sleep", fmt.Sprint(profileFor.Seconds()))).cpu
	used += run(b, exec.Command(perf, "report", "--stdio", "--no-inline", "-i", data)).cpu
	return used, func() (stacks []stack) {
		script := must(exec.Command(perf, "script", "--no-inline", "-i", data, "-F", "ip,sym").Output())
		for sample := range strings.SplitSeq(strings.TrimSpace(string(script)), "\n\n") {
			s := stack{weight: 1}
			for line := range strings.Lines(sample) {
				_, name, _ := strings.Cut(strings.TrimSpace(line), " ")
				s.functions = append(s.functions, name)
			}
			stacks = append(stacks, s)
		}
		return stacks
	}
}

// inTarget has the fixture profile itself.
func inTarget(kind string) profiler {
	return func(b *testing.B, target *fixture.Program) (time.Duration, func() []stack) {
		path := filepath.Join(b.TempDir(), kind)
		target.Ask(b, fmt.Sprintf("%s %d %d %q", kind, sampler.DefaultWallHz, profileFor, path), nil)
		return 0, func() (stacks []stack) {
			content := must(os.ReadFile(path))
			if kind == "cpu" {
				return stacksOf(content)
			}
			for line := range strings.Lines(string(content)) {
				fields := strings.Fields(line)
				stacks = append(stacks, stack{fields[1:], must(strconv.ParseFloat(fields[0], 64))})
			}
			return stacks
		}
	}
}

func stacksOf(pprof []byte) (stacks []stack) {
	for _, sample := range must(profile.Parse(bytes.NewReader(pprof))).Sample {
		s := stack{weight: float64(sample.Value[len(sample.Value)-1])}
		for _, location := range sample.Location {
			for _, line := range location.Line {
				s.functions = append(s.functions, line.Function.Name)
			}
		}
		stacks = append(stacks, s)
	}
	return stacks
}

// worstErrorOf returns the largest error of any share, in points. It skips a caller that the tool never saw.
func worstErrorOf(stacks []stack, truth map[string]map[string]float64) (worst float64) {
	all, edges := map[string]float64{}, map[[2]string]float64{}
	for _, s := range stacks {
		for i, name := range s.functions {
			all[name] += s.weight
			if i > 0 {
				edges[[2]string{name, s.functions[i-1]}] += s.weight
			}
		}
	}
	for caller, callees := range truth {
		for callee, want := range callees {
			if all[caller] > 0 {
				got := 100 * edges[[2]string{caller, callee}] / all[caller]
				worst = max(worst, got-want, want-got)
			}
		}
	}
	return worst
}
