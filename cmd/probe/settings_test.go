package main

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// under returns the arguments of a command that has some settings below colony.discovery.
func (s shell) under(t *testing.T, settings string, args ...string) []string {
	t.Helper()
	check(t, os.WriteFile(s.path("discovery.yaml"), []byte("colony: {discovery: {"+settings+"}}"), 0o600))
	return append(args, "--config", "discovery.yaml")
}

func TestDiscoverySettingsChangeReplies(t *testing.T) {
	t.Parallel()
	a := startAgency(t, "dependency")
	s := a.shell
	a.turn(t, "off")
	a.measure(t)
	a.turn(t, "on")
	a.measure(t)
	a.Kill() // so that no question measures again

	kinds := func(settings string) (kinds []string) {
		for _, c := range ask[api.ContextReply](t, s, s.under(t, settings, "context", "createBooking")...).Calls {
			kinds = append(kinds, c.CallType)
		}
		slices.Sort(kinds)
		return slices.Compact(kinds)
	}
	for settings, want := range map[string]string{
		"call_graph: {enabled: true}":           "both static",
		"call_graph: {static_analysis: false}":  "dynamic",
		"call_graph: {dynamic_analysis: false}": "static",
		"call_graph: {enabled: false}":          "",
	} {
		if got := strings.Join(kinds(settings), " "); got != want {
			t.Errorf("with %s the calls are %q, want %q", settings, got, want)
		}
	}
	span := func(settings string) time.Duration {
		reply := ask[api.ContextReply](t, s, s.under(t, settings, "context", "createBooking")...)
		return reply.To.Sub(reply.From)
	}
	if all, last := span(""), span("call_graph: {contribution_window: 2s}"); last > all-2*time.Second {
		t.Errorf("a window of 2 s read %v of %v", last, all)
	}
	for settings, want := range map[string]bool{
		"":                                      true,
		"auto_context: {enabled: false}":        false,
		"auto_context: {anomaly_threshold: 90}": false,
	} {
		reply := ask[api.AskReply](t, s, s.under(t, settings, "ask", "why are bookings slow?")...)
		if got := len(reply.PerformanceAnomalies) > 0; got != want || reply.Bottleneck == nil {
			t.Errorf("with %q: anomalies %+v, bottleneck %v", settings, reply.PerformanceAnomalies, reply.Bottleneck)
		}
	}
	fixture.Eventually(t, "the evidence is older than the anomaly window", func() bool {
		reply := ask[api.AskReply](t, s, s.under(t, "auto_context: {anomaly_window: 1s}", "ask", "why are bookings slow?")...)
		return reply.Confidence != "high" && strings.Contains(strings.Join(reply.Warnings, "\n"), "could not measure now")
	})
	s.refuses(t, 1, s.under(t, "enabled: false", "search", "booking"), "colony.discovery.enabled")
	fresh := newShell(t)
	fresh.refuses(t, 1, fresh.under(t, "function_registry: {max_functions_per_service: 100}", "index", built(t, "faults", fixture.Trimpath)), "max_functions_per_service is 100")
}

func TestTheDaemonFindsARegressionInItsOwnHistory(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	a := agency{Program: startFavoured(t, built(t, "faults", fixture.Trimpath), "dependency")}
	d := startServing(t, "serve: {flush_interval: 1s}", "--watch", strconv.Itoa(a.PID))
	s := d.as(t, 0)
	fixture.Eventually(t, "it is watched", func() bool { return strings.Contains(d.stderr.String(), "watching") })
	bookings := func() (e api.Endpoint) {
		endpoints := ask[api.EndpointsReply](t, s, "endpoints").Endpoints
		return endpoints[slices.IndexFunc(endpoints, func(e api.Endpoint) bool { return e.Endpoint == "POST /api/bookings" })]
	}
	a.turn(t, "off")
	fixture.Eventually(t, "there is a baseline", func() bool { e := bookings(); return e.TotalCalls != nil && *e.TotalCalls > 100 })
	a.turn(t, "on")
	fixture.Eventually(t, "the endpoint is flagged", func() bool { return bookings().BaselineP95Ms != nil && a.seen(t).Answered > 100 })

	reply := ask[api.AskReply](t, s, "ask", "what got slower?")
	if len(reply.PerformanceAnomalies) == 0 || reply.PerformanceAnomalies[0].Endpoint != "POST /api/bookings" ||
		reply.Bottleneck == nil || !strings.HasSuffix(reply.Bottleneck.FunctionName, ".capture") {
		t.Errorf("anomalies %+v, bottleneck %+v", reply.PerformanceAnomalies, reply.Bottleneck)
	}
	unused := ask[api.EndpointsReply](t, s, "endpoints", "--unused").Endpoints
	named := func(name string) bool {
		return slices.ContainsFunc(unused, func(e api.Endpoint) bool { return e.Endpoint == name })
	}
	if named("POST /api/bookings") || !named("POST /api/checkin") {
		t.Errorf("the unused routes are %+v", unused)
	}
}

func TestAskSaysWhenItHasNoEvidence(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	s.refuses(t, 1, []string{"ask", "why is it slow?"}, "--service")
	s.run(t, "index", built(t, "shop", fixture.Trimpath), "--no-source", "--service", "unstarted")
	s.refuses(t, 2, []string{"ask", " "}, "question")
	reply := ask[api.AskReply](t, s, "ask", "why is checkout slow?")
	if reply.Confidence != "none" || reply.Bottleneck != nil || len(reply.Matches) == 0 || !strings.Contains(reply.Recommendation, "probe attach") {
		t.Errorf("without a measurement: %+v", reply)
	}
	contains(t, s.run(t, "ask", "where is the card charged?").stdout.String(), "Charge")
}
