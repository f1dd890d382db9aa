package endpoint

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/uprobe"
)

// The tests that fill the processors run one at a time.

func favoured(t *testing.T, exe string) *service {
	s := launch(t, exe)
	s.favour(t)
	return s
}

func (w *watched) awaitWindows(t *testing.T) {
	t.Helper()
	fixture.Eventually(t, "requests are sampled", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.timeline.coverage != complete
	})
}

// finish stops the monitor once nothing is in flight, and returns an endpoint.
func (w *watched) finish(t *testing.T, name string) *callgraph.Endpoint {
	t.Helper()
	w.await(t, 0)
	w.Stop()
	w.flush(t)
	e := w.traffic.Endpoint(name)
	if e == nil {
		t.Fatalf("%s is not among %+v", name, w.traffic.Endpoints)
	}
	return e
}

// checkEstimate allows twice the margin, which is four standard errors.
func checkEstimate(t *testing.T, e *callgraph.Endpoint, sent int64, within float64) {
	t.Helper()
	got := float64(e.Begun())
	t.Logf("%s: %v ±%.0f from %d seen, for a true %d", e.Name, got, e.Margin(), e.Latency.Total()-e.Unobserved, sent)
	if off := math.Abs(got - float64(sent)); off > within*float64(sent) || off > 2*e.Margin() || !e.Estimated() {
		t.Errorf("%s: %v ±%.0f requests, want %d", e.Name, got, e.Margin(), sent)
	}
}

func TestABurstIsEstimatedWithinTheBudget(t *testing.T) {
	fixture.NeedKernel(t)
	exe := fixture.Build(t, "served", fixture.Stripped)
	for name, single := range map[string]bool{"one link": false, "links that are slow to go": true} {
		t.Run(name, func(t *testing.T) {
			s := favoured(t, exe)
			clients := fixture.RawClients(t, 8, s.plain, "/silent")
			began := time.Now()
			w := s.watch(t, Options{Budget: uprobe.DefaultBudget, singleLinks: single})
			time.Sleep(700 * time.Millisecond)
			load := fixture.Saturate(t, clients...)
			w.awaitWindows(t)
			time.Sleep(time.Second)
			w.flush(t) // periods end in the middle of bursts too
			time.Sleep(time.Second)
			sent := load.Stop()
			time.Sleep(700 * time.Millisecond)
			checkEstimate(t, w.finish(t, "GET /silent"), sent, 0.2)

			if whole := w.traffic.To.Sub(w.traffic.From); whole-w.traffic.Measured > whole/100 || len(w.Warnings()) > 0 {
				t.Errorf("%v of %v are accounted for; warnings: %q", w.traffic.Measured, whole, w.Warnings())
			}
			// Beyond the budget there is the allowance, and the last window with its draining.
			limit := time.Duration(uprobe.DefaultBudget/4*float64(time.Since(began))) + 20*time.Millisecond + longDrainFactor*maxDrainCost
			if w.program.attacher.Lingers() {
				limit += 2 * maxWindowCost
			}
			if spent := time.Duration(get(w.program.Spent)); spent > limit {
				t.Errorf("the probes cost %v in %v", spent, time.Since(began))
			}
		})
	}
}

func TestEveryRequestIsCountedAgainAfterABurst(t *testing.T) {
	fixture.NeedKernel(t)
	s := favoured(t, fixture.Build(t, "served", fixture.Stripped))
	w, c := s.watch(t, Options{Budget: uprobe.DefaultBudget}), newClient(t, s.plain, 1)
	load := fixture.Saturate(t, fixture.RawClients(t, 8, s.plain, "/silent")...)
	w.awaitWindows(t)
	load.Stop()
	fixture.Eventually(t, "the probes stay", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.timeline.coverage == complete
	})
	w.await(t, 0)
	for range 50 {
		c.do("GET", "/write")
	}
	if e := w.finish(t, "GET /write"); e.Estimated() || e.Statuses["200"] != 50 || e.Begun() != 50 {
		t.Errorf("got %+v", e)
	}
}

const napMillis = 600

// checkSlowBesideBusy sends quick requests as fast as they are answered, and slow ones at
// ten a second. Windows would see about one of those.
func checkSlowBesideBusy(t *testing.T, s *service, quick []func(), slow func(), quickName, slowName string) {
	// A small budget, so that even a client under the race detector is too quick for it.
	w := s.watch(t, Options{Budget: uprobe.DefaultBudget / 8})
	busy := fixture.Saturate(t, quick...)
	w.awaitWindows(t)
	var mu sync.Mutex
	var took []time.Duration
	naps := fixture.Steadily(t, 10, func() {
		began := time.Now()
		slow()
		mu.Lock()
		defer mu.Unlock()
		took = append(took, time.Since(began))
	})
	fixture.Eventually(t, "slow requests have been answered", func() bool { return naps.Sent() >= 10 })
	w.flush(t)
	if e := w.traffic.Endpoint(slowName); e == nil || e.InFlight == 0 {
		t.Errorf("no slow request is in flight: %+v", e)
	}
	napped := naps.Stop()
	sent := busy.Stop()
	e := w.finish(t, slowName)
	checkEstimate(t, w.traffic.Endpoint(quickName), sent, 0.35)

	slices.Sort(took)
	p50, _ := e.Percentile(0.5)
	t.Logf("%d slow requests of %d, with a median of %v where the client's is %v: %v", e.Latency.Total(), napped, p50, took[len(took)/2], e.Statuses)
	if n := e.Latency.Total(); n < napped-1 || n > napped || e.Errors != 0 || len(e.Statuses) > 2 || e.Statuses[callgraph.Aborted] > 0 {
		t.Errorf("sent %d, and got %+v", napped, e)
	}
	if p50 < napMillis*time.Millisecond*85/100 || p50 > took[len(took)/2]*115/100 {
		t.Errorf("the median is %v, and the client's %v", p50, took[len(took)/2])
	}
	w.checkNothingKept(t)
}

func TestSlowRequestsAreCountedBesideBusyOnes(t *testing.T) {
	fixture.NeedKernel(t)
	exe := fixture.Build(t, "served", fixture.Stripped)
	path := fmt.Sprint("/sleep?n=", napMillis)
	for major := 1; major <= 2; major++ {
		t.Run(fmt.Sprint("HTTP", major), func(t *testing.T) {
			s := favoured(t, exe)
			c := newClient(t, []string{s.plain, s.secure}[major-1], major)
			checkSlowBesideBusy(t, s, fixture.RawClients(t, 4, s.plain, "/silent"), func() { c.do("GET", path) }, "GET /silent", "GET /sleep")
		})
	}
	t.Run("with a rewritten path", func(t *testing.T) {
		s := favoured(t, exe)
		c := newClient(t, s.plain, 1)
		checkSlowBesideBusy(t, s, fixture.RawClients(t, 4, s.plain, "/silent"), func() { c.do("GET", fmt.Sprint("/r%65write?n=", napMillis)) }, "GET /silent", "GET /rewrite")
	})
	t.Run("gRPC", func(t *testing.T) {
		s, call := startNapping(t)
		s.favour(t)
		checkSlowBesideBusy(t, s, slices.Repeat([]func(){func() { call("Quick", 0, 0) }}, 8), func() { call("Slow", napMillis, 0) },
			"gRPC /shop.v1.Cart/Quick", "gRPC /shop.v1.Cart/Slow")
	})
}

// favour keeps other packages' tests from starving a server or its load.
func (s *service) favour(t *testing.T) {
	fixture.Favour(t, s.PID)
	fixture.Favour(t, os.Getpid())
}

func startNapping(t *testing.T) (_ *service, call func(method string, millis, code int)) {
	mode := fixture.Stripped
	if mode.Before("1.26") {
		mode.Flags = []string{"-modfile=../old.mod", "-ldflags=-s -w"}
	}
	s := launch(t, fixture.Build(t, "servedrpc/napping", mode))
	conn := must(grpc.NewClient(s.Greeting, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { conn.Close() })
	return s, func(method string, millis, code int) {
		request := &health.HealthCheckRequest{Service: fmt.Sprint(millis, code)}
		_ = conn.Invoke(context.Background(), "/shop.v1.Cart/"+method, request, new(health.HealthCheckRequest))
	}
}

// A window is far shorter than these requests, and only the probes can see a gRPC status.
func TestSampledRequestsKeepTheirOutcomes(t *testing.T) {
	fixture.NeedKernel(t)
	s, call := startNapping(t)
	s.favour(t)
	w := s.watch(t, Options{Budget: uprobe.DefaultBudget})
	var calls atomic.Int64
	load := fixture.Saturate(t, slices.Repeat([]func(){func() {
		const internal = 13
		call("Quick", 20, int(calls.Add(1)%4/3*internal))
	}}, 40)...)
	w.awaitWindows(t)
	time.Sleep(3 * time.Second)
	sent := load.Stop()
	e := w.finish(t, "gRPC /shop.v1.Cart/Quick")
	checkEstimate(t, e, sent, 0.35)
	p50, _ := e.Percentile(0.5)
	if rate := float64(e.Errors) / float64(e.Checked()); rate < 0.15 || rate > 0.35 || e.Checked() < e.Latency.Total()/2 || p50 < 19*time.Millisecond {
		t.Errorf("a quarter failed, after 20 ms; got a median of %v, and %v", p50, e.Statuses)
	}
}

// A WebSocket's handler lives on, but its request ends when it takes the connection.
func TestARequestThatOutlastsTheBudgetKeepsNoProbeInPlace(t *testing.T) {
	fixture.NeedKernel(t)
	exe := fixture.Build(t, "served", fixture.Stripped)
	for path, status := range map[string]string{"/hang": "200", "/upgrade": Hijacked} {
		s := favoured(t, exe)
		w, c := s.watch(t, Options{Budget: 1e-6}), newClient(t, s.plain, 1)
		var wg sync.WaitGroup
		wg.Go(func() { c.do("GET", path) })
		w.await(t, 1)
		load := fixture.Saturate(t, fixture.RawClients(t, 4, s.plain, "/silent")...)
		fixture.Eventually(t, "the probes are removed", func() bool { return s.breakpoints() == 0 })
		load.Stop()
		w.await(t, 1)
		c.do("GET", "/release")
		wg.Wait()
		if e := w.finish(t, "GET "+path); e.Statuses[status] != 1 || e.Latency.Total() != 1 || e.Estimated() || w.traffic.Lost != 0 {
			t.Errorf("got %+v, and lost %d", e, w.traffic.Lost)
		}
		w.checkNothingKept(t)
	}
}

// The kernel's table holds 8,192 requests.
func TestManyOpenStreamsLeaveRoomForOtherRequests(t *testing.T) {
	fixture.NeedKernel(t)
	fixture.Slow(t)
	t.Parallel()
	s, call := startNapping(t)
	w := s.watch(t, Options{})
	const streams, atOnce = 9000, 1500
	for open := int64(atOnce); open <= streams; open += atOnce {
		for range atOnce {
			go call("Slow", 600_000, 0)
		}
		w.await(t, open)
		fixture.Eventually(t, "the table has room", func() bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return len(must(w.reader.inFlight())) <= maxInTable
		})
	}
	call("Quick", 0, 0)
	w.await(t, streams)
	if e := w.traffic.Endpoint("gRPC /shop.v1.Cart/Quick"); e == nil || e.Statuses["OK"] != 1 || w.traffic.Lost != 0 {
		t.Errorf("got %+v, and lost %d", e, w.traffic.Lost)
	}
}
