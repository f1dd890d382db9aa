package endpoint

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/bpf"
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
		"limit": testMonitorLimit,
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
	want.add("GET /api/{id}/{rest...}", c.do("GET", "/api/blobs/"+strings.Repeat("x", 5000)))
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
		if got, ok := w.log.At(r.Goroutine, bpf.Now()); !ok || got.Endpoint != "POST /hang" || got.End != inFlight {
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
		if _, err := w.Flush(); s.breakpoints() != 0 || err == nil {
			t.Errorf("after Close there are %d breakpoints, and Flush gives %v", s.breakpoints(), err)
		}
	}
}

func testMonitorLimit(t *testing.T, s *service, _ *client) {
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
