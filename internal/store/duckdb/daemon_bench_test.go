package duckdb

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// busyService has 1,500 distinct stacks a minute out of 40,000, 30 endpoints and
// 10 timed functions.
func busyService() *service { return newService(40_000, 1500, 30, 10) }

func cpuTime(b *testing.B, op func()) time.Duration {
	var before, after syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	op()
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

// residentMB reads VmRSS or VmHWM, less the Go heap, which here is mostly the
// made-up service.
func residentMB(b *testing.B, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), field+":")
	kb, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	check(b, err)
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	return kb/1024 - float64(heap.HeapSys-heap.HeapReleased)/(1<<20)
}

// watch writes as the daemon does for some hours, and reports what that costs.
func watch(b *testing.B, s *Store, shop *service, id int64, from time.Time, hours int) {
	busy := map[string]float64{}
	for _, f := range shop.code.Frames[:800] {
		busy[f.Function] = 0.005
	}
	var writing, retaining time.Duration
	for minute := range 60 * hours {
		p := shop.period(from.Add(time.Duration(minute)*time.Minute), time.Minute)
		writing += cpuTime(b, func() {
			write(b, s, func(tx *Tx) {
				p.add(b, tx, id)
				tx.putBusy(id, busy)
				check(b, tx.PutService("shop", static.Build{ID: "b"}, p.profile.To))
			})
		})
		if minute%60 == 59 {
			retaining += cpuTime(b, func() { retain(b, s, p.profile.To, 30*day) })
			b.Logf("hour %d: %.0f MB resident beside the Go heap", minute/60+1, residentMB(b, "VmRSS"))
		}
	}
	b.ReportMetric(writing.Seconds()*1000/float64(60*hours), "cpu-ms/write")
	b.ReportMetric(retaining.Seconds()*1000/float64(hours), "cpu-ms/retain")
	b.ReportMetric(residentMB(b, "VmHWM"), "peak-MB")
	b.ReportMetric(float64(must(os.Stat(s.opts.Path)).Size())/(1<<20), "file-MB")
}

func BenchmarkDaemon(b *testing.B) {
	for b.Loop() {
		s := absentStore(b)
		var id int64
		write(b, s, func(tx *Tx) { id = serve(b, tx, "shop", "b", noon) })
		watch(b, s, busyService(), id, noon, 6)
	}
}

// BenchmarkMonth ends with six hours of the daemon's own writes, in which a day
// expires. To save time, what comes before them is written in the periods that
// Retain would have left after its first steps, and Retain runs once a day.
func BenchmarkMonth(b *testing.B) {
	s, shop := absentStore(b), busyService()
	now := noon.Add(9 * time.Hour)
	var id int64
	write(b, s, func(tx *Tx) { id = serve(b, tx, "shop", "b", now.Add(-30*day-21*time.Hour)) })
	var longest time.Duration
	for from := now.Add(-30*day - 21*time.Hour); from.Before(now); {
		length := time.Hour
		if now.Sub(from) <= 26*time.Hour {
			length = 10 * time.Minute
		}
		write(b, s, func(tx *Tx) { shop.period(from, length).add(b, tx, id) })
		if from = from.Add(length); now.Sub(from)%day == 0 {
			longest = max(longest, cpuTime(b, func() { retain(b, s, from, 30*day) }))
		}
	}
	b.Run("daemon", func(b *testing.B) {
		watch(b, s, shop, id, now, 6)
		b.ReportMetric(longest.Seconds()*1000, "cpu-ms/late-retain")
	})
	now = now.Add(6 * time.Hour)
	for _, span := range []time.Duration{time.Hour, day, 31 * day} {
		scope := store.Scope{Service: "shop", BuildID: "b", From: now.Add(-span)}
		run := func(name string, fn func(*Tx)) {
			b.Run(fmt.Sprintf("%s/%.0fh", name, span.Hours()), func(b *testing.B) { measure(b, s, func() { read(b, s, fn) }) })
		}
		run("Activity", func(tx *Tx) { must(tx.Activity(scope)) })
		run("Traffic", func(tx *Tx) { must(tx.Traffic(scope)) })
		run("TimingHistory", func(tx *Tx) { must(tx.TimingHistory(scope)) })
		run("Profile", func(tx *Tx) { must(tx.Profile(scope)) })
	}
	for _, view := range []string{"endpoint_metrics", "function_metrics", "call_graph"} {
		b.Run(view, func(b *testing.B) { measure(b, s, func() { rowsOf(b, s, "FROM "+view+" ORDER BY ALL LIMIT 100") }) })
	}
}
