package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/uprobe"
)

func TestMonitor(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	exe := fixture.Build(t, "served", fixture.Stripped)
	for name, test := range map[string]func(*testing.T, *service, *client){
		"routes": testRoutes, "hijack": testHijack, "hang and kill": testHangAndKill, "twin": testTwin,
		"seats": testSeats, "windows": testWindows, "lingering": testLingering, "outlasting": testOutlasting,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := launch(t, exe)
			test(t, s, newClient(t, s.plain, 1))
		})
	}
}

func testRoutes(t *testing.T, s *service, c *client) {
	w, want := s.watch(t, Options{}), statuses{}
	for i := range 300 {
		want.add("GET /users/{name}", c.do("GET", "/users/"+word(i)))
		want.add("GET /api/people/{id}/posts", c.do("GET", "/api/people/"+word(i)+"/posts"))
		want.add("GET /api/orders/{id}", c.do("GET", fmt.Sprint("/api/orders/", 200+i, "?card=4242")))
		want.add("PUT /api/carts/:cart", c.do("PUT", "/api/carts/mine"))
		want.add(NotFound, c.do("GET", "/"+word(i)))
	}
	want.add("GET /api/blobs/{rest...}", c.do("GET", "/api/blobs/"+strings.Repeat("x", 5000)))
	w.SetRoutes([]Route{{"PUT", "/api/carts/:cart", "main.putCart"}, {"GET", "/users/{name}", "main.user"}, {"", "/api/", "main.api"}})
	w.check(t, want)
	for name, handler := range map[string]string{"PUT /api/carts/:cart": "main.putCart", "GET /users/{name}": "main.user", "GET /api/orders/{id}": "main.api", NotFound: ""} {
		if e := w.traffic.Endpoint(name); e == nil || e.Handler != handler {
			t.Errorf("%s is %+v, want the handler %q", name, e, handler)
		}
	}
}

func testHijack(t *testing.T, s *service, c *client) {
	w := s.watch(t, Options{})
	for range 5 {
		if status := c.do("GET", "/hijack"); status != "204" {
			t.Fatal(status)
		}
	}
	w.check(t, statuses{"GET /hijack": {Hijacked: 5}})
	w.checkNothingKept(t)
}

func testHangAndKill(t *testing.T, s *service, c *client) {
	w := s.watch(t, Options{})
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { c.do("POST", "/hang") })
	}
	w.await(t, 3)
	for r := range w.log.All() {
		if got, ok := w.log.At(r.Goroutine, monotonic()); !ok || got.Endpoint != "POST /hang" || got.End != inFlight {
			t.Errorf("goroutine %d is in %+v", r.Goroutine, got)
		}
	}
	c.do("GET", "/write")
	s.Kill()
	wg.Wait()
	<-w.done
	w.flush(t)
	if e := w.traffic.Endpoint("GET /write"); e == nil || e.Statuses["200"] != 1 || w.traffic.Endpoint("POST /hang").InFlight != 3 || len(w.Warnings()) > 0 {
		t.Errorf("after the kill: %+v, %q", w.traffic, w.Warnings())
	}
}

// Another process of the same file is neither counted nor probed, with either
// kind of link, and nothing stays behind.
func testTwin(t *testing.T, _ *service, _ *client) {
	exe := fixture.Build(t, "served", fixture.Stripped)
	s, twin := launch(t, exe), launch(t, exe)
	for _, single := range []bool{false, true} {
		w, other := s.watch(t, Options{singleLinks: single}), twin.watch(t, Options{singleLinks: single})
		newClient(t, s.plain, 1).do("GET", "/write")
		newClient(t, twin.plain, 1).do("GET", "/silent")
		other.check(t, statuses{"GET /silent": {"200": 1}})
		other.Close()
		if s.breakpoints() == 0 || twin.breakpoints() != 0 {
			t.Errorf("%d breakpoints in the target, and %d in its twin", s.breakpoints(), twin.breakpoints())
		}
		w.Stop()
		newClient(t, s.plain, 1).do("GET", "/write")
		w.check(t, statuses{"GET /write": {"200": 1}})
		w.Close()
		if _, _, err := w.Flush(); s.breakpoints() != 0 || err == nil {
			t.Errorf("after Close there are %d breakpoints, and Flush gives %v", s.breakpoints(), err)
		}
	}
}

func testSeats(t *testing.T, s *service, _ *client) {
	layout := must(goruntime.ReadLayout(s.image.Binary))
	for range 4 {
		s.watch(t, Options{})
	}
	if _, err := Start(s.image, Options{Layout: layout}); !errors.Is(err, uprobe.ErrTooManyAllowances) {
		t.Errorf("a fifth monitor got %v", err)
	}
	for range uprobe.MaxSessions {
		session, err := uprobe.Start(s.image, []uprobe.Function{{Name: "sleep", Bodies: s.image.Lookup("main.sleep")}}, uprobe.Options{Layout: layout})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(session.Close)
	}
}

// load sends requests from some goroutines until the function that it returns is
// called. If mixed, every hundredth is slow. It returns when each was sent.
//
// The quick ones bypass net/http's client, which under the race detector on a busy
// machine cannot send enough to spend the budget.
func load(c *client, goroutines int, mixed bool) (stop func() []int64) {
	var stopped atomic.Bool
	var wg sync.WaitGroup
	var mu sync.Mutex
	var sent []int64
	deadline := time.Now().Add(2 * time.Minute)
	for range goroutines {
		wg.Go(func() {
			conn, reply := must(net.Dial("tcp", strings.TrimPrefix(c.url, "http://"))), make([]byte, 1024)
			defer conn.Close()
			for !stopped.Load() && time.Now().Before(deadline) {
				mu.Lock()
				sent = append(sent, monotonic())
				slow := mixed && len(sent)%100 == 0
				mu.Unlock()
				if slow {
					wg.Go(func() { c.do("GET", "/sleep?n=150") })
				} else if _, err := io.WriteString(conn, "GET /silent HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
					return
				} else if _, err := conn.Read(reply); err != nil { // it has no body, and comes in one piece
					return
				}
			}
		})
	}
	return func() []int64 {
		stopped.Store(true)
		wg.Wait()
		return sent
	}
}

func testWindows(t *testing.T, s *service, c *client) {
	checkWindows(t, s, c, Options{Budget: uprobe.DefaultBudget})
}

// Single links are slow to go, which a longer window makes up for.
func testLingering(t *testing.T, s *service, c *client) {
	if overdraft := checkWindows(t, s, c, Options{Budget: uprobe.DefaultBudget, singleLinks: true}); overdraft == 0 {
		t.Error("the second window was no longer for it")
	}
}

func checkWindows(t *testing.T, s *service, c *client, opts Options) (overdraft time.Duration) {
	fixture.Favour(t, s.PID)
	fixture.Favour(t, os.Getpid()) // which sends the load
	budget := opts.Budget / 4
	w := s.watch(t, opts)
	began := time.Now()
	stop := load(c, 4, true)
	// The first window is longer than the rest, and the load may start late in it.
	fixture.Eventually(t, "the probes are removed", func() bool { return s.breakpoints() == 0 })
	w.flush(t)
	w.traffic, w.ended = callgraph.Traffic{}, nil
	fixture.Eventually(t, "another window opens", func() bool { w.flush(t); return len(w.ended) > 0 })
	fixture.Eventually(t, "the probes are removed again", func() bool { return s.breakpoints() == 0 })
	w.Stop()
	spent, elapsed := time.Duration(get(w.program.Spent)), time.Since(began)
	sent := stop()
	w.flush(t)

	// Beyond the budget there is the allowance, and the last window's draining.
	if limit := time.Duration(budget*float64(elapsed)) + 20*time.Millisecond + maxDrainCost + w.window.overdraft; spent > limit {
		t.Errorf("the probes cost %v in %v", spent, elapsed)
	}
	first := w.ended[0].Start
	for _, r := range w.ended {
		first = min(first, r.Start)
	}
	var want float64
	for _, at := range sent {
		if first <= at && at < first+int64(w.traffic.Measured) {
			want++
		}
	}
	got, slow := float64(len(w.ended)), float64(w.traffic.Endpoint("GET /sleep").Latency.Total())
	t.Logf("%v measured of %v for %v; %v of %d requests, %v slow; the client sent %v in that time", w.traffic.Measured, elapsed, spent, got, len(sent), slow, want)
	if got < 0.8*want || got > 1.2*want || int(got) > len(sent)*3/4 {
		t.Errorf("counted %v requests in %v, in which the client sent %v of its %d", got, w.traffic.Measured, want, len(sent))
	}
	if slow < got/100-3 || slow > got/100+3 || w.traffic.Lost != 0 {
		t.Errorf("%v of %v requests were slow, want one in 100; %d were lost", slow, got, w.traffic.Lost)
	}
	if warnings := w.Warnings(); len(warnings) != 1 || !strings.Contains(warnings[0], "windows") {
		t.Errorf("warnings: %q", warnings)
	}
	return w.window.overdraft
}

// A request that never ends does not keep the probes attached.
func testOutlasting(t *testing.T, s *service, c *client) {
	w := s.watch(t, Options{Budget: 1e-6, drainCost: 5 * time.Millisecond})
	var wg sync.WaitGroup
	wg.Go(func() { c.do("POST", "/hang") })
	w.await(t, 1)
	stop := load(c, 4, false) // a slow one would outlast so short a drain too
	fixture.Eventually(t, "the request is given up", func() bool { w.flush(t); return w.traffic.Lost > 0 })
	stop()
	if n := s.breakpoints(); n != 0 || w.traffic.Lost != 1 || len(w.Warnings()) != 2 {
		t.Errorf("%d breakpoints, %d lost, warnings %q", n, w.traffic.Lost, w.Warnings())
	}
	w.checkNothingKept(t)
	c.do("GET", "/release")
	wg.Wait()
}

func TestNoServer(t *testing.T) {
	t.Parallel()
	s := open(t, fixture.Start(t, fixture.Build(t, "timed", fixture.Default)).PID)
	if _, err := Start(s.image, Options{}); !errors.Is(err, ErrNoServer) {
		t.Errorf("got %v", err)
	}
}

func TestPrometheus(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	p := fixture.StartPrometheus(t)
	s := open(t, p.PID)
	w := s.watch(t, Options{Budget: uprobe.DefaultBudget})
	before := p.Answered()
	fixture.Eventually(t, "it has answered queries and scraped itself", func() bool {
		w.flush(t)
		return p.Answered() >= before+20 && w.traffic.Endpoint("GET /metrics") != nil
	})
	answered := p.Answered() - before
	w.Stop()
	w.flush(t)
	for _, e := range w.traffic.Endpoints {
		p95, _ := e.Percentile(0.95)
		t.Logf("%s: %v, p95 %v", e.Name, e.Statuses, p95)
	}
	// One client is at most one request ahead or behind at each end.
	e := w.traffic.Endpoint("GET /api/v1/query_range")
	if e == nil || e.Statuses["200"] < answered-1 || e.Statuses["200"] > p.Answered()-before+2 || len(w.traffic.Endpoints) != 2 {
		t.Errorf("after %d queries: %+v", answered, w.traffic)
	}
	p.CheckHealthy(t)
}
