package main

import (
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func startSteady(t *testing.T) (url, pid string) {
	fixture.NeedKernel(t)
	target := fixture.Start(t, built(t, "steady", fixture.Stripped))
	fixture.Favour(t, target.PID)
	return target.Greeting, strconv.Itoa(target.PID)
}

func requester(t *testing.T, url string) func() {
	transport := &http.Transport{MaxIdleConnsPerHost: 100}
	t.Cleanup(transport.CloseIdleConnections)
	return func() {
		reply, err := (&http.Client{Transport: transport}).Get(url)
		if err != nil {
			t.Error(err)
			return
		}
		reply.Body.Close()
	}
}

func countedEndpoint(t *testing.T, endpoints []api.Endpoint, name string) api.Endpoint {
	t.Helper()
	i := slices.IndexFunc(endpoints, func(e api.Endpoint) bool { return e.Endpoint == name && e.TotalCalls != nil })
	if i < 0 {
		t.Fatalf("%s was not counted: %+v", name, endpoints)
	}
	return endpoints[i]
}

// The functions that attach times by itself would take the whole of the same budget.
func TestASteadyLoadIsCountedWholeBesideTheTimings(t *testing.T) {
	t.Parallel()
	url, pid := startSteady(t)
	sh := newShell(t)
	attach := sh.attached(t, "attach", pid, "--no-source", "--duration", "0", "--json")
	load := fixture.Steadily(t, 145, requester(t, url+"/order"))
	fixture.Eventually(t, "the timings have had time to spend the budget", func() bool { return load.Sent() >= 145*6 })
	sent := load.Stop()
	time.Sleep(100 * time.Millisecond) // a client can have its answer before the server has done
	e := countedEndpoint(t, decode[api.AttachReply](t, attach.interrupt(t)).Endpoints, "GET /order")
	if *e.TotalCalls != sent || e.ObservedCalls != nil || e.CallsPerMinuteMargin != nil {
		t.Errorf("sent %d, and got %s", sent, attach)
	}
}

func TestOverlappingAttachesStoreEachRequestOnce(t *testing.T) {
	t.Parallel()
	url, pid := startSteady(t)
	sh := newShell(t)
	start := func() *job { return sh.attached(t, "attach", pid, "--no-source", "--duration", "0", "--json") }
	attaches := []*job{start()}
	load := fixture.Steadily(t, 30, requester(t, url+"/order"))
	more := func() {
		before := load.Sent()
		fixture.Eventually(t, "more requests are answered", func() bool { return load.Sent() >= before+15 })
	}
	for range 3 {
		more()
		attaches = append(attaches, start())
	}
	for _, attach := range []*job{attaches[1], attaches[0], attaches[2]} {
		more()
		// Its own report has all that it saw.
		if e := countedEndpoint(t, decode[api.AttachReply](t, attach.interrupt(t)).Endpoints, "GET /order"); *e.TotalCalls < 30 {
			t.Errorf("an attach saw %d requests", *e.TotalCalls)
		}
	}
	sent := float64(load.Stop())
	attaches[3].interrupt(t)
	between(t, "stored requests", new(sh.number(t, "SELECT sum(calls)::BIGINT FROM endpoint_metrics")), sent-1, sent+1)
	e := countedEndpoint(t, ask[api.EndpointsReply](t, sh, "endpoints").Endpoints, "GET /order")
	between(t, "listed requests", new(float64(*e.TotalCalls)), sent-1, sent+1)
}

// It fills the processors, so it does not run beside other tests.
func TestABurstHasOneEstimateEverywhere(t *testing.T) {
	url, pid := startSteady(t)
	fixture.Favour(t, os.Getpid())
	sh := newShell(t)
	attach := sh.attached(t, "attach", pid, "--no-source", "--duration", "0", "--json")
	lags := fixture.Steadily(t, 10, requester(t, url+"/lag"))
	time.Sleep(time.Second)
	burst := fixture.Saturate(t, fixture.RawClients(t, 8, url, "/fast")...)
	time.Sleep(3 * time.Second)
	fixture.Eventually(t, "the budget is spent many times over", func() bool { return burst.Sent() > 20_000 })
	sent, lagged := float64(burst.Stop()), float64(lags.Stop())
	report := decode[api.AttachReply](t, attach.interrupt(t))

	fast := countedEndpoint(t, report.Endpoints, "GET /fast")
	if fast.CallsPerMinuteMargin == nil || fast.ObservedCalls == nil {
		t.Fatalf("it is not marked as an estimate: %s", attach)
	}
	truth := sent / report.To.Sub(report.From).Minutes()
	between(t, "the reported rate", fast.CallsPerMinute, 0.8*truth, 1.2*truth)
	between(t, "its margin", fast.CallsPerMinuteMargin, math.Abs(*fast.CallsPerMinute-truth)/2, 2*truth)
	near := func(what string, rate *float64) {
		between(t, what, rate, 0.99**fast.CallsPerMinute, 1.01**fast.CallsPerMinute)
	}
	near("the listed rate", countedEndpoint(t, ask[api.EndpointsReply](t, sh, "endpoints").Endpoints, "GET /fast").CallsPerMinute)
	near("the view's rate", new(sh.number(t, `SELECT sum(calls_per_minute * epoch("timestamp" - period_start)) FILTER (endpoint = 'GET /fast')
		/ epoch(max("timestamp") - min(period_start)) FROM endpoint_metrics`)))
	contains(t, sh.run(t, "endpoints").String(), "/s ±", "estimated from")

	lag := countedEndpoint(t, report.Endpoints, "GET /lag")
	between(t, "slow requests", new(float64(*lag.TotalCalls)), lagged-3, lagged+3)
	between(t, "their median", lag.P50LatencyMs, 900, 1300)
}
