package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// page is a running `probe ui`.
type page struct {
	served
	token string
}

func (s shell) startUI(t *testing.T, args ...string) *page {
	t.Helper()
	p := &page{served: served{job: s.start(t, nil, append([]string{"ui"}, args...)...)}}
	fixture.Eventually(t, "the URL is printed", func() bool { return !p.running() || strings.HasSuffix(p.stdout.String(), "\n") })
	var found bool
	if p.url, p.token, found = strings.Cut(strings.TrimSpace(p.stdout.String()), "/#token="); !found {
		t.Fatalf("does not serve: %s", p.job)
	}
	p.pid = p.cmd.Process.Pid
	return p
}

// call carries out an operation as the page would.
func call[Request, Reply any](t *testing.T, p *page, op api.Operation[Request, Reply], body string) (reply Reply) {
	t.Helper()
	response, text := p.request(t, "POST /v1/"+op.Name, strings.NewReader(body), "Authorization", "Bearer "+p.token)
	if response.StatusCode != 200 {
		t.Fatalf("%s: %s", op.Name, text)
	}
	check(t, json.Unmarshal([]byte(text), &reply))
	return reply
}

// figureOn gives one of the figures of the latency panel.
func figureOn(name string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("#latency dt")].find(dt => dt.textContent == %q)?.nextSibling.textContent`, name)
}

func TestKeysLeadFromAQuestionToALiveTrace(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	fixture.NeedKernel(t)
	sh, shop := newShell(t), startFavoured(t, built(t, "shop", fixture.Default), "-load", "8", "-for", "10m").PID
	attach := sh.start(t, nil, "attach", strconv.Itoa(shop), "--duration", "3s", "--no-source")
	b := fixture.StartBrowser(t)
	attach.exits(t, 0)
	ui := sh.startUI(t)
	b.Open(ui.url + "/#token=" + ui.token)
	b.AwaitText("#series h2", "POST /api/checkout")
	b.Expect(fmt.Sprintf("(location.href + document.cookie + JSON.stringify(localStorage)).includes(%q)", ui.token), false)

	b.TabTo("#question")
	b.Type("Why is checkout slow?")
	b.Press("Enter")
	b.AwaitText(".finding", "payment.(*HTTPGateway).Charge")
	b.TabTo(".finding a")
	b.Press("Enter")
	b.AwaitText("h1", "(*HTTPGateway).Charge")
	b.AwaitText("#calls .callees", "waiting")

	traceSome := func() {
		t.Helper()
		// The longest trace outlasts every wait below, so only the page can end it.
		b.Eval(`document.querySelector("#latency select").value = 300`)
		b.TabTo("#trace")
		b.Press("Enter")
		b.AwaitText("#caption", "of 300 s")
		b.Await("parseInt("+figureOn("Calls")+") >= 10 && document.querySelectorAll('#latency details, #latency canvas').length > 1", true)
		if !patched(t, shop) {
			t.Fatal("no probe is in the shop")
		}
	}
	awaitDetached := func(what string) {
		t.Helper()
		fixture.Eventually(t, "the probes are gone after "+what, func() bool { return !patched(t, shop) })
		fixture.Eventually(t, "the session was stopped by "+what, func() bool {
			return call(t, ui, api.ListSessions, `{"status":"all"}`).Sessions[0].Status == "stopped"
		})
	}
	traceSome()
	b.Press("Enter")
	b.AwaitText("#caption", "Traced")
	awaitDetached("the button")
	b.Expect(fmt.Sprintf("(text => parseFloat(text) * (text.endsWith(' s') ? 1000 : 1))(%s) >= %d", figureOn("p50"), leastChargeMs), true)

	b.Reload()
	b.AwaitText("#latency details", "main.handleCheckout")
	traceSome()
	b.Eval("history.back()")
	b.AwaitText(".finding", "Charge")
	awaitDetached("going back")

	b.Open(ui.url + "/#/function?name=" + url.QueryEscape(charge))
	b.AwaitText("#latency details", "main.handleCheckout")
	traceSome()
	b.Open("about:blank")
	awaitDetached("leaving the page")
}

func TestPageNeedsATokenAndAKnownSite(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.refuses(t, 2, []string{"ui", "--listen", "0.0.0.0:0"}, "loopback")
	ui, other := sh.startUI(t), sh.startUI(t)
	bearer := "Bearer " + ui.token
	for _, c := range []struct {
		route, body string
		headers     []string
		status      int
	}{
		{"GET /", "", []string{"Authorization", ""}, 200},
		{"GET /static/main.js", "", []string{"Authorization", ""}, 200},
		{"GET /static/../v1/status", "", []string{"Authorization", ""}, 401},
		{"POST /", "", []string{"Authorization", ""}, 401},
		{"GET /", "", []string{"Host", "other.example"}, 403},
		{"GET /static/main.js", "", []string{"Origin", other.url}, 403},
		{"POST /v1/ListServices", "", []string{"Authorization", bearer}, 200},
		{"POST /v1/ListServices", "", []string{"Authorization", "Bearer " + other.token}, 401},
		{"POST /v1/ListServices", "", []string{"Authorization", bearer, "Origin", other.url}, 403},
		{"POST /v1/GetFlameGraph", `{"type":"heap"}`, []string{"Authorization", bearer}, 400},
		{"POST /v1/GetFlameGraph", `{"frames":1000000}`, []string{"Authorization", bearer}, 400},
		{"POST /v1/GetEndpointHistory", `{"points":-1}`, []string{"Authorization", bearer}, 400},
	} {
		response, text := ui.request(t, c.route, strings.NewReader(c.body), c.headers...)
		if response.StatusCode != c.status || len(response.Cookies()) > 0 {
			t.Errorf("%s %s with %q: %s, want %d: %.200s", c.route, c.body, c.headers, response.Status, c.status, text)
		}
		if c.status == 200 && strings.HasPrefix(c.route, "GET") {
			contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'")
		}
	}
	ui.interrupt(t)
}

func TestDaemonsPageKeepsToItsRules(t *testing.T) {
	t.Parallel()
	d := startServing(t, tokenSettings, "--listen", "127.0.0.1:0")
	// The reader's trace looks for a process by the service's name, and other tests
	// run desks too. With several, it would be asked to choose and not be refused.
	desk, service := built(t, "desk", fixture.Default), fmt.Sprint("desk", os.Getpid())
	program := filepath.Join(fixture.PublicDir(t), service)
	check(t, os.Link(desk, program))
	pid := strconv.Itoa(fixture.Start(t, program, "serve").PID)
	root := d.as(t, 0)
	root.run(t, "index", desk, "--no-source", "--service", "hidden")
	traced := ask[api.TraceReply](t, root, "trace", pid, "login", "--args", "--duration", "500ms", "--service", service).Results[0]

	// The reader sees the same calls, but none of their values.
	reader := &page{*d, readerToken}
	stored := call(t, reader, api.GetFunctionLatency, fmt.Sprintf(`{"service":%q,"function":"login"}`, service))
	if *stored.TotalCalls != traced.Statistics.TotalCalls || fmt.Sprint(stored.Histogram) != fmt.Sprint(traced.Histogram) || len(stored.SlowOutliers) != len(traced.SlowOutliers) {
		t.Fatalf("stored %+v, but traced %+v", stored, traced)
	}
	for i, o := range stored.SlowOutliers {
		if seen := traced.SlowOutliers[i]; len(seen.Args) == 0 || o.DurationMs != seen.DurationMs || o.Args != nil || o.Results != nil || o.Error != nil && o.Error.Text != "" {
			t.Errorf("stored %+v of %+v", o, seen)
		}
	}
	for _, operation := range []string{"GetFlameGraph", "GetEndpointHistory", "GetFunctionLatency"} {
		if response, text := d.request(t, "POST /v1/"+operation, strings.NewReader(`{"service":"hidden"}`)); response.StatusCode != 403 || len(d.audited(t, operation, "denied")) != 1 {
			t.Errorf("%s of a service that is not granted: %s", operation, text)
		}
	}
	// probe ui has the rights of its user, who has none here.
	if services := call(t, d.as(t, aliceUID).startUI(t), api.ListServices, "").Services; len(services) > 0 {
		t.Errorf("a stranger's page lists %+v", services)
	}

	b := fixture.StartBrowser(t)
	b.Open(d.url + "/#/function?service=" + service + "&name=main.login")
	b.Await("document.activeElement.id", "token")
	b.Type("a wrong guess")
	b.Press("Enter")
	b.AwaitText("[role=alert]", "refused")
	b.Type(readerToken)
	b.Press("Enter")
	b.AwaitText("#latency", "Slowest traced calls")
	b.TabTo("#trace")
	b.Press("Enter")
	b.AwaitText("#latency [role=alert]", "Not allowed")

	// The limit is three searches a minute, and these keys come at once.
	b.Eval(`{ const box = document.getElementById("search"); for (const key of "login") { box.value += key; box.dispatchEvent(new Event("input")) } }`)
	b.AwaitText(".results li", "main.login")
	if n := len(d.audited(t, "SearchFunctions", "ok")); n != 1 {
		t.Errorf("one word made %d searches", n)
	}
	for range 2 {
		call(t, reader, api.SearchFunctions, `{"query":"serve"}`)
	}
	b.Press("/")
	b.Type("serve")
	b.AwaitText("main", "will be tried again in")

	b.Open(d.url + "/#/flame?service=hidden")
	b.AwaitText("[role=alert]", "Not allowed")
	d.terminate(t)
	b.Open(d.url + "/#/overview?service=" + service)
	b.AwaitText("[role=alert]", "does not answer")
}
