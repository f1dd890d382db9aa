package endpoint

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/uprobe"
)

func BenchmarkStartOnPrometheus(b *testing.B) {
	fixture.NeedKernel(b)
	s := open(b, fixture.StartPrometheus(b).PID)
	opts := Options{Layout: must(goruntime.ReadLayout(s.image.Binary))}
	var used time.Duration
	for b.Loop() {
		before := fixture.CPUTime(b, os.Getpid())
		m := must(Start(s.image, opts))
		used += fixture.CPUTime(b, os.Getpid()) - before
		m.Close()
	}
	b.ReportMetric(used.Seconds()*1e3/float64(b.N), "cpu-ms/start")
}

// BenchmarkRequest compares what the budget charges for a request with the
// kernel's own account of the program, and with the server's processor time.
func BenchmarkRequest(b *testing.B) {
	for _, program := range []string{"served", "servedrpc"} {
		b.Run(program, func(b *testing.B) {
			s := launch(b, fixture.Build(b, program, fixture.Stripped))
			c := newClient(b, s.plain, 1)
			const batch = 2000
			serve := func() time.Duration {
				before := fixture.CPUTime(b, s.PID)
				for range batch {
					if program == "served" {
						c.do("GET", "/write")
					} else {
						s.Ask(b, "own Unary 0", nil)
					}
				}
				return fixture.CPUTime(b, s.PID) - before
			}
			defer must(ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)).Close()
			var added, charged, inProgram, hits float64
			for b.Loop() {
				added -= float64(serve())
				w := s.watch(b, Options{Budget: 1000}) // every request must be probed, at whatever rate
				added += float64(serve())
				stats := must(w.program.OnHit.Stats())
				charged, inProgram, hits = charged+float64(get(w.program.Spent)), inProgram+float64(stats.Runtime), hits+float64(stats.RunCount)
				w.Close()
			}
			for unit, total := range map[string]float64{"added-ns": added, "charged-ns": charged, "program-ns": inProgram, "hits": hits} {
				b.ReportMetric(total/batch/float64(b.N), unit+"/request")
			}
		})
	}
}

// BenchmarkOwnCPU flushes every five seconds, while another process sends requests.
func BenchmarkOwnCPU(b *testing.B) {
	for _, rate := range []string{"0", "1000"} {
		b.Run(rate, func(b *testing.B) {
			exe := fixture.Build(b, "served", fixture.Stripped)
			s := launch(b, exe)
			fixture.Background(b, exec.Command(exe, s.plain+"/api/orders/", rate))
			w := s.watch(b, Options{Budget: uprobe.DefaultBudget, Asked: true})
			before, requests := fixture.CPUTime(b, os.Getpid()), 0
			b.ReportAllocs()
			for b.Loop() {
				time.Sleep(5 * time.Second)
				requests += len(must(w.Flush()).Log.requests)
			}
			b.ReportMetric(100*float64(fixture.CPUTime(b, os.Getpid())-before)/float64(b.Elapsed()), "%core")
			b.ReportMetric(float64(requests)/b.Elapsed().Seconds(), "requests/s")
		})
	}
}

// BenchmarkTally is the work for each request, when no two have the same path.
func BenchmarkTally(b *testing.B) {
	var records []*record
	for i := range 5000 {
		records = append(records, newRecord("GET", fmt.Sprint("/api/orders/", i), "/api/", 200))
	}
	var routes []Route
	for i := range 200 {
		routes = append(routes, Route{Method: "GET", Pattern: "/api/" + word(i) + "/{id}"})
	}
	agg := newAggregator()
	agg.namer.setRoutes(parseRoutes(routes))
	for b.Loop() {
		for _, r := range records {
			agg.add(r, outcomeOf(r, requestPanic{}, true))
		}
		agg.take(0)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(records)), "ns/request")
}
