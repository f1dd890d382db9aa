package endpoint

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

func TestHTTP(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	for _, mode := range []fixture.Mode{fixture.Stripped, fixture.Distro.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) { testHTTP(t, fixture.Build(t, "served", mode)) })
	}
}

func testHTTP(t *testing.T, exe string) {
	for name, test := range map[string]func(*testing.T, *service, *watched, *client){
		"statuses": testStatuses, "panics": testPanics, "latency": testLatency, "recoveries": testRecoveries, "codes": testCodes,
	} {
		for major := 1; major <= 2; major++ {
			t.Run(fmt.Sprint(name, major), func(t *testing.T) {
				t.Parallel()
				s, opts := launch(t, exe), Options{}
				if name == "recoveries" {
					// Its 1,800 panics cost more than the default allows on an emulated machine.
					opts.Budget = 1000
				}
				test(t, s, s.watch(t, opts), newClient(t, []string{s.plain, s.secure}[major-1], major))
			})
		}
	}
}

func testStatuses(t *testing.T, _ *service, w *watched, c *client) {
	want := statuses{}
	for range 25 {
		for _, path := range []string{"/silent", "/write", "/hints", "/unmarshal", "/status?n=204", "/status?n=404", "/status?n=502"} {
			name, _, _ := strings.Cut(path, "?")
			want.add("GET "+name, c.do("GET", path))
		}
		want.add("POST /write", c.do("POST", "/write?token=secret"))
		want.add(NotFound, c.do("GET", "/wp-admin.php"))
		want.add(UnknownMethod, c.do("FROB", "/write"))
	}
	w.check(t, want)
	for _, e := range w.traffic.Endpoints {
		if e.Errors != want[e.Name]["502"] || len(e.Panics) > 0 {
			t.Errorf("%s has %d errors and the panics %v", e.Name, e.Errors, e.Panics)
		}
	}
	if period := w.traffic.To.Sub(w.traffic.From); w.traffic.Lost != 0 || w.traffic.Measured < period*9/10 || len(w.Warnings()) > 0 {
		t.Errorf("lost %d, measured %v of %v, warned %q", w.traffic.Lost, w.traffic.Measured, period, w.Warnings())
	}
}

func testPanics(t *testing.T, _ *service, w *watched, c *client) {
	const n = 10
	want := statuses{}
	for range n {
		for _, path := range []string{"/nil", "/index", "/refuse", "/abort"} {
			want.add("POST "+path, c.do("POST", path+"?n=7"))
		}
	}
	w.check(t, want)
	if want["POST /nil"][callgraph.Aborted] != n || want["POST /index"]["503"] != n || w.traffic.Lost != 0 {
		t.Errorf("the client saw %v, and %d requests were lost", want, w.traffic.Lost)
	}
	for path, origin := range map[string]callgraph.Panic{
		"nil":    {Function: "main.dereference", Type: "runtime.errorString"},
		"index":  {Function: "main.index", Type: "runtime.boundsError"},
		"refuse": {Function: "main.refuse", Type: "*errors.errorString"},
	} {
		e := w.traffic.Endpoint("POST /" + path)
		if len(e.Panics) != 1 || e.Errors != n {
			t.Fatalf("%s has %d errors and the panics %v", e.Name, e.Errors, e.Panics)
		}
		origin.File, origin.Count = e.Panics[0].File, n
		origin.Line = markedLine("served", "main.go", path)
		if e.Panics[0] != origin || !strings.HasSuffix(origin.File, "served/main.go") {
			t.Errorf("%s panicked at %+v, want %+v", e.Name, e.Panics[0], origin)
		}
	}
	if e := w.traffic.Endpoint("POST /abort"); e.Errors != 0 || len(e.Panics) != 0 {
		t.Errorf("ErrAbortHandler made %d errors and the panics %v", e.Errors, e.Panics)
	}
	w.checkNothingKept(t)
}

func (w *watched) checkNothingKept(t *testing.T) {
	t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if open := must(w.reader.inFlight()); len(open) > 0 || len(w.reader.panics.pending) > 0 {
		t.Errorf("%d requests and %d panics are still on record", len(open), len(w.reader.panics.pending))
	}
}

// Each request's time lies between the handler's own and the client's.
func testLatency(t *testing.T, s *service, w *watched, c *client) {
	const n = 40
	var wg sync.WaitGroup
	var outside, inside, measured [n]time.Duration
	for i := range n {
		wg.Go(func() {
			began := time.Now()
			c.do("GET", fmt.Sprint("/sleep?n=", 5*i))
			outside[i] = time.Since(began)
		})
	}
	wg.Wait()
	var naps []struct {
		Goroutine uint64
		Took      time.Duration
	}
	s.Ask(t, "naps", &naps)
	w.check(t, statuses{"GET /sleep": {"200": n}})
	if len(w.ended) != n || len(naps) != n {
		t.Fatalf("%d requests are in the log, and the server counted %d", len(w.ended), len(naps))
	}
	var total time.Duration
	for i, nap := range naps {
		inside[i], measured[i] = nap.Took, time.Duration(w.ended[i].End-w.ended[i].Start)
		total += measured[i]
		if !slices.ContainsFunc(w.ended, func(r Request) bool {
			return r.Goroutine == nap.Goroutine && time.Duration(r.End-r.Start) >= nap.Took
		}) {
			t.Errorf("no request has goroutine %d for %v", nap.Goroutine, nap.Took)
		}
	}
	slices.Sort(outside[:])
	slices.Sort(inside[:])
	slices.Sort(measured[:])
	for i := range n {
		if measured[i] < inside[i] || measured[i] > outside[i] {
			t.Errorf("request %d took %v, but %v by its handler and %v by its client", i, measured[i], inside[i], outside[i])
		}
	}
	if e := w.traffic.Endpoint("GET /sleep"); e.Total != total || e.Max != measured[n-1] || e.Latency.Total() != n {
		t.Errorf("%+v does not agree with the log's total of %v", e, total)
	}
}
