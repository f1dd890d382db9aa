package search

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
)

func prometheus(b *testing.B) *static.Index {
	return analyze(b, fixture.Packaged(b, "prometheus"), source.Options{NoSource: true})
}

// BenchmarkSearch runs the labelled queries, for their realistic lengths and
// words, and some of the commonest words in Go programs.
func BenchmarkSearch(b *testing.B) {
	program := prometheus(b)
	x := open(b, program)
	queries := []string{"get", "new error string", "read write close http request context type value list"}
	for _, q := range labelledQueries(b, "tuning") {
		queries = append(queries, q.text)
	}
	opts := Options{MinScore: 0.1, Own: ownOf(program), Heat: map[string]Heat{"main.main": {Time: 1}}}
	var times, cpuTimes []time.Duration
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for b.Loop() {
		// One round must be enough for a 99th percentile.
		for _, query := range slices.Repeat(queries, 30) {
			start, cpuStart := time.Now(), threadTime(b)
			if _, err := x.Search(query, opts); err != nil {
				b.Fatal(err)
			}
			times, cpuTimes = append(times, time.Since(start)), append(cpuTimes, threadTime(b)-cpuStart)
		}
	}
	b.ReportMetric(0, "ns/op")
	for unit, sample := range map[string][]time.Duration{"ms": times, "cpu-ms": cpuTimes} {
		slices.Sort(sample)
		b.ReportMetric(sample[len(sample)/2].Seconds()*1e3, "p50-"+unit)
		b.ReportMetric(sample[len(sample)*99/100].Seconds()*1e3, "p99-"+unit)
	}
	b.ReportMetric(float64(len(program.Functions)), "functions")
}

// threadTime leaves out the waits for a core that a busy machine adds.
func threadTime(b *testing.B) time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now); err != nil {
		b.Fatal(err)
	}
	return time.Duration(now.Nano())
}

func BenchmarkOpen(b *testing.B) {
	blob := Build(prometheus(b))
	for b.Loop() {
		if _, err := Open(blob); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(len(blob))/1e6, "blob-MB")
}

// BenchmarkBuild shows how the cost of a function changes with a program's size.
func BenchmarkBuild(b *testing.B) {
	base := prometheus(b)
	for _, copies := range []int{1, 3, 1 + 500_000/len(base.Functions)} {
		x := repeat(base, copies)
		b.Run(fmt.Sprint(len(x.Functions)), func(b *testing.B) {
			b.ReportAllocs()
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			start := threadTime(b)
			for b.Loop() {
				Build(x)
			}
			b.ReportMetric((threadTime(b)-start).Seconds()*1e6/float64(b.N*len(x.Functions)), "cpu-µs/function")
		})
	}
}

// repeat copies a program, with other packages, files and literals in each copy.
func repeat(base *static.Index, copies int) *static.Index {
	x := &static.Index{Build: base.Build}
	for n := range copies {
		prefix, shift := fmt.Sprintf("copy%d/", n), int32(len(x.Functions))
		for _, f := range base.Functions {
			f.Name, f.Package, f.File = prefix+f.Name, prefix+f.Package, prefix+f.File
			x.Functions = append(x.Functions, f)
		}
		for _, e := range base.Edges {
			e.Caller, e.Callee = e.Caller+shift, e.Callee+shift
			x.Edges = append(x.Edges, e)
		}
		for _, t := range base.Texts {
			t.Function, t.Literals = t.Function+shift, slices.Clone(t.Literals)
			for i := range t.Literals {
				t.Literals[i] = prefix + t.Literals[i]
			}
			x.Texts = append(x.Texts, t)
		}
	}
	return x
}
