package duckdb

import (
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// measure reports processor time, which is what probe's budget limits, with the
// process's peak memory and the size of the store.
func measure(b *testing.B, s *Store, op func()) {
	var before, after syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	for b.Loop() {
		op()
	}
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	cpu := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
	b.ReportMetric(float64(cpu)/1e6/float64(b.N), "cpu-ms/op")
	b.ReportMetric(float64(after.Maxrss)/1024, "peak-MB") // of all benchmarks so far
	b.ReportMetric(float64(must(os.Stat(s.opts.Path)).Size())/(1<<20), "file-MB")
}

// filled returns a store with the given number of flushes of 2,000 samples. A
// tenth of the flushes bring stacks that are all new.
func filled(b *testing.B, flushes int) (s *Store, id int64) {
	s = absentStore(b)
	write(b, s, func(tx *Tx) { id = begin(b, tx, "shop", "b1", noon) })
	for seed := range flushes / 10 {
		p := randomProfile(uint64(seed), 2000)
		write(b, s, func(tx *Tx) {
			for range 10 {
				tx.addProfile(id, p)
			}
		})
	}
	return s, id
}

func BenchmarkFlush(b *testing.B) {
	for _, flushes := range []int{0, 500} {
		b.Run(fmt.Sprintf("rows=%d", flushes*2000), func(b *testing.B) {
			s, id := filled(b, flushes)
			p := randomProfile(0, 2000)
			timings := []callgraph.Timing{randomTiming(20, "a"), randomTiming(21, "b"), randomTiming(22, "c")}
			var round int32
			measure(b, s, func() {
				round++
				for _, stack := range p.Stacks[:100] { // one stack in twenty is new
					stack[0] = round % int32(len(p.Frames))
				}
				write(b, s, func(tx *Tx) {
					tx.addProfile(id, p)
					tx.putTimings(id, timings)
					tx.updateMeasurement(id, &store.Measurement{To: time.Now(), Taken: int64(round)}, 1)
				})
			})
		})
	}
}

func BenchmarkPutIndex(b *testing.B) {
	s, index := absentStore(b), randomIndex("b", 60_000, 400_000)
	write(b, s, func(*Tx) {})
	measure(b, s, func() {
		index.Build.ID += "b"
		write(b, s, func(tx *Tx) { check(b, tx.PutIndex(index)) })
	})
}

func BenchmarkRead(b *testing.B) {
	s, _ := filled(b, 500)
	write(b, s, func(tx *Tx) { check(b, tx.PutIndex(randomIndex("b1", 60_000, 400_000))) })
	run := func(name string, fn func(*Tx)) {
		b.Run(name, func(b *testing.B) { measure(b, s, func() { read(b, s, fn) }) })
	}
	run("Services", func(tx *Tx) { must(tx.Services()) })
	run("Functions", func(tx *Tx) { must(tx.Functions("b1")) })
	run("EdgesOf", func(tx *Tx) { must(tx.EdgesOf("b1", []int32{7, 30_000})) })
	run("Edges", func(tx *Tx) { key, build := tx.findBuild("b1"); tx.edges(key, build, "true"); check(b, tx.err()) })
	run("Profile", func(tx *Tx) { must(tx.Profile(store.Scope{})) })
	b.Run("Parquet", func(b *testing.B) {
		measure(b, s, func() {
			must(s.Parquet(b.Context(), store.Extract{Service: "shop", BuildID: "b1", Window: time.Hour, Tables: []string{"stack_samples", "functions", "call_graph"}}))
		})
	})
	b.Run("call_graph", func(b *testing.B) {
		measure(b, s, func() { rowsOf(b, s, "FROM call_graph ORDER BY avg_contribution_pct DESC LIMIT 10") })
	})
}
