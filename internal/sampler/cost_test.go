package sampler

import (
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

// BenchmarkSchedulerHooks reports what the hooks take by the kernel's own
// accounting, which adds two readings of the clock to each run. Redis is under
// load throughout, and is the target in one case and a bystander in the other.
func BenchmarkSchedulerHooks(b *testing.B) {
	fixture.NeedKernel(b)
	defer must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)).Close()
	idle := fixture.Start(b, fixture.BuildNative(b, "waitsc"))
	idle.Ask(b, "idle 10000", nil)
	for name, pid := range map[string]int{"redis": fixture.StartRedis(b).PID, "10000-idle-threads": idle.PID} {
		b.Run(name, func(b *testing.B) {
			const length = 10 * time.Second
			s, spent := start(b, pid, DefaultCPUHz, DefaultWallHz), fixture.CPUTime(b, os.Getpid())
			time.Sleep(length)
			switched, woke := must(s.cpu.objects.OnSwitch.Stats()), must(s.cpu.objects.OnWakeup.Stats())
			b.ReportMetric(100*float64(fixture.CPUTime(b, os.Getpid())-spent)/float64(length), "pct-core-sampler")
			b.ReportMetric(100*float64(switched.Runtime+woke.Runtime)/float64(length), "pct-core-hooks")
			b.ReportMetric(float64(switched.RunCount)/length.Seconds(), "switches/s")
			b.ReportMetric(float64(switched.Runtime)/float64(switched.RunCount), "ns/switch")
			b.ReportMetric(float64(woke.Runtime)/float64(woke.RunCount), "ns/wakeup")
			b.ReportMetric(0, "ns/op")
		})
	}
}
