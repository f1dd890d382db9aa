package main

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// receiver returns the address at which a daemon takes spans over HTTP.
func (d *served) receiver(t *testing.T) (address string) {
	t.Helper()
	fixture.Eventually(t, "the receiver is named", func() bool {
		match := regexp.MustCompile(`OTLP/HTTP at (\S+)\n`).FindStringSubmatch(d.stderr.String())
		if match != nil {
			address = match[1]
		}
		return match != nil
	})
	return address
}

// span is one in OTLP's JSON. Its kind is 2 for a server's and 3 for a client's.
type span struct {
	service           string
	kind              int
	trace, id, parent int
	route             string
	took, ago         time.Duration
}

func sendSpans(t *testing.T, address string, spans []span) {
	t.Helper()
	var resources []string
	for _, s := range spans {
		end, parent := time.Now().Add(-s.ago), ""
		if s.parent != 0 {
			parent = fmt.Sprintf("%016x", s.parent)
		}
		resources = append(resources, fmt.Sprintf(`{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":%q}}]},"scopeSpans":[{"spans":[
			{"traceId":"%032x","spanId":"%016x","parentSpanId":%q,"kind":%d,"name":"x","startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":[
			{"key":"http.method","value":{"stringValue":"GET"}},{"key":"http.route","value":{"stringValue":%q}},{"key":"http.status_code","value":{"intValue":"200"}}]}]}]}`,
			s.service, s.trace, s.id, parent, s.kind, end.Add(-s.took).UnixNano(), end.UnixNano(), s.route))
	}
	response, err := http.Post("http://"+address+"/v1/traces", "application/json", strings.NewReader(`{"resourceSpans":[`+strings.Join(resources, ",")+"]}"))
	check(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
}

// These services run nowhere: spans are all that there is of them.
func TestAcceptedSpansAreStoredOnShutdown(t *testing.T) {
	t.Parallel()
	d := startServing(t, "", "--otlp-http", "127.0.0.1:0")
	var callers, callees []span
	for trace := 1; trace <= 100; trace++ {
		took := time.Duration(trace) * time.Millisecond
		callees = append(callees, span{service: "ledger's", kind: 2, trace: trace, id: 3, parent: 2, route: "/books/{id}", took: took * 9 / 10})
		callers = append(callers, span{service: "portal", kind: 3, trace: trace, id: 2, parent: 1, took: took},
			span{service: "portal", kind: 2, trace: trace, id: 1, route: "/statement", took: took + time.Millisecond})
	}
	sendSpans(t, d.receiver(t), callees[:50])
	sendSpans(t, d.receiver(t), callers)
	sendSpans(t, d.receiver(t), callees[50:])
	d.terminate(t)

	sh := d.own
	if rows := fmt.Sprint(sh.rows(t, `SELECT service_name, endpoint, source, sum(calls)::INT FROM endpoint_metrics GROUP BY ALL ORDER BY ALL`)); rows != "[[ledger's GET /books/{id} spans 100] [portal GET /statement spans 100]]" {
		t.Errorf("endpoint_metrics has %s", rows)
	}
	if rows := fmt.Sprint(sh.rows(t, `SELECT caller_service, caller_function, callee_service, callee_endpoint, avg_latency_ms, p95_latency_ms FROM cross_service_calls`)); rows != "[[portal <nil> ledger's GET /books/{id} 50.5 95]]" {
		t.Errorf("cross_service_calls has %s", rows)
	}
	r := ask[api.AskReply](t, sh, "ask", "why is the statement slow?")
	if r.Bottleneck != nil || len(r.Hops) != 1 || r.Hops[0].CalleeService != "ledger's" || r.ServiceName != "portal" {
		t.Fatalf("got %+v", r)
	}
	between(t, "the callee's share", &r.Hops[0].ContributionPct, 100*45.45/51.5-0.1, 100*45.45/51.5+0.1)
	contains(t, r.Recommendation, "waiting for GET /books/{id} of ledger's", "--watch")
	contains(t, sh.run(t, "endpoints", "--service", "portal").stdout.String(), "GET /statement")
	contains(t, sh.run(t, "search", "--service", "portal", "statement").stderr.String(), "known only from its spans")
}

func TestEdgeThatIsNoLongerSeenAgesOut(t *testing.T) {
	t.Parallel()
	d := startServing(t, "", "--otlp-http", "127.0.0.1:0")
	for trace, callee := range map[int]string{1: "present", 30: "retired"} {
		ago := time.Duration(trace) * time.Minute
		sendSpans(t, d.receiver(t), []span{
			{service: "portal", kind: 3, trace: trace, id: 1, took: time.Second, ago: ago},
			{service: callee, kind: 2, trace: trace, id: 2, parent: 1, route: "/x", took: time.Second, ago: ago},
		})
	}
	d.terminate(t)
	const callees = `SELECT callee_service FROM cross_service_calls ORDER BY 1`
	if rows := fmt.Sprint(d.own.rows(t, callees)); rows != "[[present] [retired]]" {
		t.Errorf("in an hour: %s", rows)
	}
	check(t, os.WriteFile(d.own.path("short.yaml"), []byte("colony.discovery.call_graph.contribution_window: 20m"), 0o600))
	if rows := fmt.Sprint(ask[api.SQLReply](t, d.own, "sql", callees, "--config", "short.yaml").Rows); rows != "[[present]]" {
		t.Errorf("in 20 minutes: %s", rows)
	}
}

func TestRequestsThatProbesAndSpansBothSawCountOnce(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	// The program needs the receiver's address, and the daemon the program's pid.
	address := fixture.FreeAddress(t)
	payment := fixture.Start(t, built(t, "fleet/payment", fixture.Default), "-otlp-http", address)
	d := startServing(t, briefWatch+tokenSettings, "--watch", strconv.Itoa(payment.PID), "--service", "till", "--otlp-http", address, "--listen", "127.0.0.1:0")
	fixture.Eventually(t, "it is watched", func() bool { return strings.Contains(d.stderr.String(), "watching till") })
	const series = `probe_endpoint_duration_seconds_%s{endpoint="POST /charge",service="till",source=%q%s}`
	const timed = `probe_function_duration_seconds_count{function="main.screenForFraud",service="till"}`
	requests := 0.0
	fixture.Eventually(t, "the busiest function is timed", func() bool {
		for range 10 {
			response, err := http.Post(payment.Greeting+"/charge", "", nil)
			check(t, err)
			response.Body.Close()
			requests++
		}
		return d.metrics(t)[timed] > 0
	})
	payment.Ask(t, "flush", nil)
	var page map[string]float64
	defer func() { t.Logf("after %v requests, the metrics are %v", requests, page) }()
	fixture.Eventually(t, "both sources have counted every request", func() bool {
		page = d.metrics(t)
		return page[fmt.Sprintf(series, "count", "probes", "")] == requests && page[fmt.Sprintf(series, "count", "spans", "")] == requests
	})
	// Each request sleeps for 40 ms.
	if quick, sum := page[fmt.Sprintf(series, "bucket", "probes", `,le="0.025"`)], page[fmt.Sprintf(series, "sum", "probes", "")]; quick != 0 || sum < 0.04*requests {
		t.Errorf("%v of %v requests were quick, and all took %v s", quick, requests, sum)
	}
	if page[`probe_cpu_samples_total{service="till"}`] == 0 || page["probe_accepted_spans_total"] != requests {
		t.Error("the metrics have no CPU samples, or another number of spans")
	}
	d.passesPromtool(t)
	if response, text := d.request(t, "GET /metrics", nil); response.StatusCode != 200 || strings.Contains(text, "till") {
		t.Errorf("a reader of another service got %s:\n%s", response.Status, text)
	}
	if response, _ := d.request(t, "GET /metrics", nil, "Authorization", ""); response.StatusCode != 401 {
		t.Errorf("a stranger got %s", response.Status)
	}

	if e := endpointNamed(t, ask[api.EndpointsReply](t, d.as(t, 0), "endpoints"), "POST /charge"); float64(*e.TotalCalls) != requests {
		t.Errorf("%d of %v requests are listed", *e.TotalCalls, requests)
	}
	d.terminate(t)
	if rows, want := fmt.Sprint(d.own.rows(t, `SELECT service_name, source, sum(calls)::INT FROM endpoint_metrics GROUP BY ALL`)), fmt.Sprintf("[[till probes %v]]", requests); rows != want {
		t.Errorf("endpoint_metrics has %s, want %s", rows, want)
	}
}

func TestReceiverOffLoopbackNeedsATokenAndTLS(t *testing.T) {
	t.Parallel()
	host, _ := fixture.StartNetwork(t, 0)
	sh := newShell(t)
	sh.through = host.CommandPrefix()
	serve := []string{"serve", "--otlp-grpc", host.IP + ":4317", "--otlp-http", host.IP + ":4318"}
	sh.refuses(t, 1, serve, "would need a token", "`spans`")
	settings := strings.Replace(colonyAccess, `read: checkout`, `spans: "check*"`, 1)
	check(t, os.WriteFile(sh.path("plain.yaml"), []byte(settings), 0o600))
	sh.refuses(t, 1, append(serve, "--config", "plain.yaml"), "in the clear")

	certificate, key := fixture.Certificate(t, host.IP)
	d := shellOn(t, host).servesWith(t, settings+fmt.Sprintf("serve.tls: {certificate: %s, key: %s}", certificate, key), serve[1:]...)
	for token, status := range map[string]int{"": 401, "a-wrong-guess": 401, agentToken: 401, readerToken: 200} {
		request, err := http.NewRequest("POST", "https://"+d.receiver(t)+"/v1/traces", strings.NewReader("{}"))
		check(t, err)
		request.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		response, err := host.Client(certificate).Do(request)
		check(t, err)
		if response.Body.Close(); response.StatusCode != status {
			t.Errorf("the token %q got %s", token, response.Status)
		}
	}
}
