package source

import (
	"cmp"
	"os"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
)

// BenchmarkAdd analyses the shop, or the executable in $PROBE_TEST_BINARY
// with the source in $PROBE_TEST_SOURCE. Its peak is that of the largest process
// that the benchmark has started, which for the shop may be the linker.
func BenchmarkAdd(b *testing.B) {
	built := os.Getenv("PROBE_TEST_BINARY")
	if built == "" {
		built = fixture.Build(b, "shop", fixture.Default)
	}
	bin := open(b, built)
	for b.Loop() {
		b.StopTimer()
		x, err := static.FromMachineCode(bin)
		if err != nil {
			b.Fatal(err)
		}
		before := len(x.Edges)
		b.StartTimer()
		var start, end syscall.Rusage
		err = cmp.Or(
			syscall.Getrusage(syscall.RUSAGE_CHILDREN, &start),
			Add(b.Context(), x, bin, Options{SourceDir: os.Getenv("PROBE_TEST_SOURCE")}),
			syscall.Getrusage(syscall.RUSAGE_CHILDREN, &end),
		)
		if err != nil || x.Build.SourceDir == "" {
			b.Fatalf("no source was analysed: %v %q", err, x.Warnings)
		}
		for _, warning := range x.Warnings {
			b.Log(warning)
		}
		b.ReportMetric(float64(end.Utime.Nano()+end.Stime.Nano()-start.Utime.Nano()-start.Stime.Nano())/1e9, "child-cpu-s")
		b.ReportMetric(float64(end.Maxrss>>10), "peak-MiB")
		b.ReportMetric(float64(before), "binary-edges")
		b.ReportMetric(float64(len(x.Edges)), "edges")
		b.ReportMetric(float64(len(x.Tests)), "tests")
	}
}
