package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

var sessionLines = regexp.MustCompile(`(?m)^Session ID: (\S+)\nExpires At: (\S+)$`)

// debugFlow goes from words to a function's timing as a model would, by the
// replies' text alone. It returns the final results.
func debugFlow(t *testing.T, a *assistant, pid int, query, function string) api.SessionReply {
	t.Helper()
	var size, objects int
	count := func() { size, objects = size+len(a.text), objects+len(a.object) }
	found := use[api.SearchReply](t, a, "coral_search_functions", toolArgs{"service": pid, "query": query})
	contains(t, a.text, "\n- "+function+" ")
	contains(t, string(a.object), `"function_name":"`+function+`"`)
	count()
	target := toolArgs{"service": found.ServiceName, "function": function}

	known := use[api.ContextReply](t, a, "coral_get_function_context", target)
	count()
	started := use[api.StartSessionReply](t, a, "coral_attach_uprobe", target)
	count()
	lines := sessionLines.FindStringSubmatch(a.text)
	if lines == nil || lines[1] != started.SessionID || started.Status != "active" || started.Function != function || *started.Offset != *known.Function.Offset {
		t.Fatalf("the session is %+v", started)
	}
	if expires, err := time.Parse(time.RFC3339, lines[2]); err != nil || (expires.Sub(started.StartedAt)-time.Minute).Abs() > time.Second {
		t.Errorf("a session that began at %v expires at %s (%v)", started.StartedAt, lines[2], err)
	}
	if !patched(t, pid) {
		t.Error("no probe shows in the target's code")
	}

	tool, session := a.suggested(t)
	var sofar api.SessionReply
	fixture.Eventually(t, "ten calls are timed", func() bool {
		time.Sleep(400 * time.Millisecond)
		sofar = use[api.SessionReply](t, a, tool, session)
		return sofar.Statistics.TimedCalls >= 10 || sofar.Status != "active"
	})
	count()
	final := use[api.SessionReply](t, a, "coral_detach_uprobe", session)
	count()
	if sofar.Status != "active" || final.Status != "stopped" || final.Statistics.TotalCalls < sofar.Statistics.TotalCalls || patched(t, pid) {
		t.Errorf("the session went from %s %+v to %s %+v; a probe is left: %v", sofar.Status, sofar.Statistics, final.Status, final.Statistics, patched(t, pid))
	}
	if t.Logf("the flow has %d bytes as text, and %d as objects", size, objects); max(size, objects) >= 15000 {
		t.Error("a flow must stay under 15,000 characters")
	}
	return final
}

// startShopAs runs a shop with customers, and returns its pid.
func startShopAs(t *testing.T, uid uint32) int {
	t.Helper()
	fixture.NeedKernel(t)
	shop, _ := startAs(t, uid, built(t, "shop", fixture.Default), "-load", "8", "-for", "5m")
	fixture.Favour(t, shop.PID)
	return shop.PID
}

func debugShop(t *testing.T, a *assistant, pid int) api.SessionReply {
	t.Helper()
	final := debugFlow(t, a, pid, "checkout", "main.handleCheckout")
	between(t, "p50", final.Statistics.P50LatencyMs, leastChargeMs, 100*leastChargeMs)
	if payment := calleeNamed(t, final.Calls, "main.processPayment"); payment.Evidence != api.Timed || final.Calls[0].FunctionName != payment.FunctionName {
		t.Errorf("the callees are %+v", final.Calls)
	}
	return final
}

func TestAssistantDebugsOverStdio(t *testing.T) {
	t.Parallel()
	pid, sh := startShopAs(t, 0), newShell(t)
	a, _ := sh.assistant(t, "--tools", "all")
	a.misses(t, "coral_search_functions", toolArgs{"query": "checkout"}, "coral_list_services")
	final := debugShop(t, a, pid)

	tool, args := a.suggested(t)
	if next := use[api.ContextReply](t, a, tool, args); next.Function.FunctionName != "main.processPayment" {
		t.Errorf("the suggested call led to %s", next.Function.FunctionName)
	}
	for format, want := range map[string][2]bool{"summary": {false, true}, "full": {true, true}, "histogram": {true, false}} {
		use[any](t, a, "coral_get_debug_results", toolArgs{"session_id": final.SessionID, "format": format})
		if got := [2]bool{strings.Contains(a.text, "Calls by latency"), strings.Contains(a.text, "main.processPayment")}; got != want {
			t.Errorf("%s has a histogram and callees: %v", format, got)
		}
	}
	if active := use[api.SessionsReply](t, a, "coral_list_debug_sessions", nil); len(active.Sessions) > 0 {
		t.Errorf("still active: %+v", active.Sessions)
	}
	use[any](t, a, "coral_list_debug_sessions", toolArgs{"status": "expired"})
	contains(t, a.text, final.SessionID+" | stopped")
	use[any](t, a, "coral_list_services", nil)
	contains(t, a.text, "\n- shop | ")

	for _, c := range []struct {
		tool    string
		args    toolArgs
		command []string
	}{
		{"coral_search_functions", toolArgs{"query": "charge", "limit": "3"}, []string{"search", "charge", "--limit", "3"}},
		{"coral_get_function_context", toolArgs{"function_name": "handleCheckout"}, []string{"context", "handleCheckout"}},
		{"coral_find_call_path", toolArgs{"from": "handleCheckout", "to": charge}, []string{"path", "handleCheckout", charge}},
		{"coral_impact", toolArgs{"function": "processPayment"}, []string{"impact", "processPayment"}},
	} {
		c.args["service_name"] = "shop"
		got, want := use[toolArgs](t, a, c.tool, c.args), ask[toolArgs](t, sh, append(c.command, "--service", "shop")...)
		for _, own := range []string{"recommendation", "next_steps", "now"} {
			delete(got, own)
			delete(want, own)
		}
		// A list that was cut is the start of the command's, and counts the rest.
		for _, list := range []string{"calls", "called_by"} {
			kept, _ := got[list].([]any)
			if all, _ := want[list].([]any); len(kept) > 0 && len(kept) < len(all) {
				omitted, _ := want[list+"_omitted"].(float64)
				want[list], want[list+"_omitted"] = all[:len(kept)], omitted+float64(len(all)-len(kept))
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s differs from --json:\n%s", c.tool, diff)
		}
	}
	bare := use[api.ContextReply](t, a, "coral_get_function_context", toolArgs{"function": "processPayment", "include_callers": false})
	if bare.CalledBy != nil || len(bare.Calls) == 0 || strings.Contains(a.text, "handleCheckout") {
		t.Errorf("without callers, the reply is %+v", bare)
	}
	bare = use[api.ContextReply](t, a, "coral_get_function_context", toolArgs{"function": "handleCheckout", "include_callees": false, "include_metrics": false})
	if bare.Calls != nil || len(bare.CalledBy) == 0 || bare.Performance.P50LatencyMs != nil || strings.Contains(a.text, "validateCart") || strings.Contains(a.text, "p50") {
		t.Errorf("without callees and metrics, the reply is %+v", bare)
	}

	use[any](t, a, "coral_search_functions", toolArgs{"query": "zzyzxqq"})
	contains(t, a.text, "Try other or fewer words")
	use[any](t, a, "coral_find_call_path", toolArgs{"from": "processPayment", "to": "handleHealth"})
	contains(t, a.text, "No call path", "Callees of main.processPayment")
	a.misses(t, "coral_get_function_context", toolArgs{"function": "handleChekout"}, "\n- main.handleCheckout", "coral_search_functions")
	a.misses(t, "coral_get_function_context", toolArgs{"function": "Pay", "service": "no-such-shop"}, "shop", "coral_list_services")
	a.misses(t, "coral_attach_uprobe", toolArgs{"function": "runtime.mallocgc"}, "attach to a caller")
	a.misses(t, "coral_detach_uprobe", toolArgs{"session_id": "none"}, "coral_list_debug_sessions")
}

func TestAssistantDebugsOverHTTP(t *testing.T) {
	t.Parallel()
	pid, a := startShopAs(t, 0), serveAssistants(t).assistant(t)
	if version := a.InitializeResult().ProtocolVersion; version != "2025-11-25" {
		t.Errorf("the protocol's revision is %s, want the last with sessions", version)
	}
	debugShop(t, a, pid)

	before := a.progress.Load()
	waited := use[api.SessionReply](t, a, "coral_attach_uprobe", toolArgs{"function": "processPayment", "duration": "2s", "wait": true, "capture_args": true})
	if waited.Status != "expired" || waited.Statistics.TotalCalls == 0 || a.progress.Load() == before || patched(t, pid) {
		t.Errorf("after %d reports of progress, the results are %+v", a.progress.Load()-before, waited)
	}
	isBottleneck := func(b *api.Bottleneck) {
		t.Helper()
		if contains(t, a.text, "Bottleneck: "+charge); b == nil || b.FunctionName != charge {
			t.Errorf("the bottleneck is %+v", b)
		}
	}
	isBottleneck(use[api.AttachReply](t, a, "coral_profile", toolArgs{"service": pid, "duration": "3s"}).Bottleneck)
	isBottleneck(use[api.RequestPathReply](t, a, "coral_trace_request_path", toolArgs{"path": "/api/checkout", "duration": "3s"}).Bottleneck)
	isBottleneck(use[api.AskReply](t, a, "coral_investigate", toolArgs{"question": "why is checkout slow?", "duration": "3s"}).Bottleneck)
}

func TestServiceMeansTheStoredOneBeforeANamesake(t *testing.T) {
	t.Parallel()
	desk, _ := startDesk(t, fixture.Default, "serve")
	startDesk(t, fixture.Default, "serve")
	a, _ := newShell(t).assistant(t)
	name := use[api.AttachReply](t, a, "coral_profile", toolArgs{"service": desk.PID, "duration": "300ms"}).ServiceName
	if r := use[api.StartSessionReply](t, a, "coral_attach_uprobe", toolArgs{"service": name, "function": "main.serve"}); r.PID != desk.PID {
		t.Errorf("pid %d was probed, not %d", r.PID, desk.PID)
	}
	if r := use[api.AttachReply](t, a, "coral_profile", toolArgs{"service": name, "duration": "300ms"}); r.PID != desk.PID {
		t.Errorf("pid %d was profiled, not %d", r.PID, desk.PID)
	}
}

func TestUnprivilegedAssistantDebugsThroughTheDaemon(t *testing.T) {
	t.Parallel()
	pid, d := startShopAs(t, aliceUID), startServing(t, "")
	a, _ := d.as(t, aliceUID).assistant(t)
	debugShop(t, a, pid)

	attach := toolArgs{"service": pid, "function": "handleCheckout"}
	other, _ := d.as(t, bobUID).assistant(t)
	other.misses(t, "coral_attach_uprobe", attach, "permission denied", "grant")
	sh := d.as(t, aliceUID)
	alone, _ := sh.assistant(t, "--db", sh.db)
	alone.misses(t, "coral_attach_uprobe", attach, "needs root", "sudo probe serve")
	if patched(t, pid) {
		t.Error("a refused call left a probe")
	}
}

func TestFlowOnPrometheusFitsItsBudget(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	prometheus := fixture.StartPrometheus(t)
	a, _ := newShell(t).assistant(t)
	const function = "github.com/prometheus/prometheus/web/api/v1.(*API).queryRange"
	debugFlow(t, a, prometheus.PID, "query range", function)
	prometheus.CheckHealthy(t)

	// A name in the text must lead to that function, and not to a namesake.
	use[any](t, a, "coral_get_function_context", toolArgs{"function": function})
	rows := regexp.MustCompile(`(?m)^- (\S+) .*\|`).FindAllStringSubmatch(a.text, -1)
	if len(rows) < 5 {
		t.Fatal("too few functions are listed")
	}
	for _, row := range rows[:5] {
		if got := use[api.ContextReply](t, a, "coral_get_function_context", toolArgs{"function": row[1]}); got.Function.FunctionName != row[1] {
			t.Errorf("%s led to %s", row[1], got.Function.FunctionName)
		}
	}
}
