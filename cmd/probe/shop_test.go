package main

import (
	"encoding/xml"
	"errors"
	"io"
	"math"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

const (
	charge = "example.com/shop/payment.(*HTTPGateway).Charge"
	// The shop's provider sleeps for at least this long over each charge.
	leastChargeMs = 170
)

func startShop(t *testing.T) string {
	t.Helper()
	fixture.NeedKernel(t)
	return strconv.Itoa(startFavoured(t, built(t, "shop", fixture.Default), "-load", "8").PID)
}

func fitsOneScreen(t *testing.T, report string) {
	t.Helper()
	const rows, columns = 32, 160
	lines := strings.Split(strings.TrimSpace(report), "\n")
	if len(lines) > rows || slices.ContainsFunc(lines, func(line string) bool { return len([]rune(line)) > columns }) {
		t.Errorf("the report does not fit %d rows of %d columns:\n%s", rows, columns, report)
	}
}

func pprofTop(t *testing.T, path string) string {
	t.Helper()
	output, err := exec.Command(fixture.Tool(t, "go"), "tool", "pprof", "-top", "-nodefraction=0", "-symbolize=none", path).CombinedOutput()
	if err != nil {
		t.Fatalf("go tool pprof: %v\n%s", err, output)
	}
	return string(output)
}

// svgText returns the text that a strict parser finds in an SVG file, and the
// names of its elements.
func svgText(t *testing.T, svg string) (text string, elements []string) {
	t.Helper()
	var out strings.Builder
	for decoder := xml.NewDecoder(strings.NewReader(svg)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return out.String(), elements
		}
		check(t, err)
		switch token := token.(type) {
		case xml.CharData:
			out.Write(token)
		case xml.StartElement:
			elements = append(elements, token.Name.Local)
		}
	}
}

func TestShopFromAttachToAnswers(t *testing.T) {
	t.Parallel()
	sh, pid := newShell(t), startShop(t)
	report := sh.run(t, "attach", pid, "--duration", "4s", "-o", "attach.svg").stdout.String()

	t.Run("the report names the payment call and times it unasked", func(t *testing.T) {
		fitsOneScreen(t, report)
		if !regexp.MustCompile(`main\.processPayment .*waiting.* \d+ms +\d+ms +shop/checkout\.go:\d+`).MatchString(report) {
			t.Errorf("no line has processPayment's wait, latency and place:\n%s", report)
		}
		contains(t, report, "Charge takes", "probe context", "Wrote attach.svg")
		text, _ := svgText(t, string(readFile(t, sh.path("attach.svg"))))
		contains(t, text, "processPayment")
	})

	t.Run("search", func(t *testing.T) {
		j := sh.run(t, "search", "checkout", "--json", "--limit", "1")
		hasFields(t, j, "", "service_name query")
		hasFields(t, j, "results.0.", "function_id function_name file_path line_number offset score reason")
		results := decode[api.SearchReply](t, j).Results
		if len(results) != 1 || results[0].FunctionName != "main.handleCheckout" {
			t.Fatalf("got %+v", results)
		}
		lines := strings.Split(string(readFile(t, results[0].FilePath)), "\n")
		contains(t, lines[results[0].LineNumber-1], "func handleCheckout(")
		contains(t, sh.run(t, "search", "payment", "gateway").stdout.String(), "HTTPGateway", "payment/")
		contains(t, sh.run(t, "search", "zzyzx").stdout.String(), "No function of shop matches")
	})

	t.Run("context has the promised fields", func(t *testing.T) {
		j := sh.run(t, "context", "processPayment", "--json")
		hasFields(t, j, "", "service_name build_id from to self_pct spawns recommendation")
		hasFields(t, j, "function.", "function_id function_name package_name file_path line_number offset is_exported has_dwarf")
		hasFields(t, j, "called_by.0.", "function_name file_path call_frequency")
		hasFields(t, j, "calls.0.", calleeFields)
		hasFields(t, j, "performance.", "p50_latency_ms p95_latency_ms p99_latency_ms calls_per_minute error_rate")

		r := decode[api.ContextReply](t, j)
		between(t, "p50", r.Performance.P50LatencyMs, leastChargeMs, math.Inf(1))
		if c := r.Calls[0]; c.FunctionName != charge || c.CallType != "both" || c.Evidence != "sampled" || c.P95ContributionPct != nil || c.AvgDurationMs != nil {
			t.Errorf("the call through the interface is %+v", c)
		}
		if c := r.CalledBy[0]; c.FunctionName != "main.handleCheckout" || c.CallFrequency != nil {
			t.Errorf("the caller is %+v", c)
		}
		contains(t, sh.run(t, "context", "handleCheckout").stdout.String(), "main.processPayment", "CALLED BY", "probe context main.processPayment")
	})

	t.Run("what was not measured is null", func(t *testing.T) {
		r := ask[api.ContextReply](t, sh, "context", "handleHealth")
		if r.SelfPct != nil || r.CPUPct != nil || r.Performance != (api.Performance{}) {
			t.Errorf("a handler that nobody called has figures: %+v", r)
		}
		for _, c := range ask[api.ContextReply](t, sh, "context", "checkFlags").Calls {
			if c.Evidence != "static" || c.ContributionPct != nil || c.EstimatedContribution != nil || c.MarginPct != nil || c.Samples != nil || c.CPUPct != nil {
				t.Errorf("a call that ended before the measurement is %+v", c)
			}
		}
	})

	t.Run("shares sum to 100 and agree with call_graph", func(t *testing.T) {
		r := ask[api.ContextReply](t, sh, "context", "handleCheckout")
		if c := r.Calls[0]; c.FunctionName != "main.processPayment" || c.WaitReason == "" {
			t.Errorf("the largest share is %+v", c)
		}
		sumsTo100(t, r.Calls, r.SelfPct)
		agreesWithCallGraph(t, sh, r)
	})

	t.Run("export", func(t *testing.T) {
		sh.run(t, "export", "-o", "wall.pprof")
		contains(t, pprofTop(t, sh.path("wall.pprof")), "main.processPayment")
		text, _ := svgText(t, sh.run(t, "export").stdout.String())
		contains(t, text, "shop: wall time", "processPayment")
		folded := sh.run(t, "export", "--format", "folded", "--focus", "processPayment").stdout.String()
		contains(t, folded, "main.processPayment;"+charge)
		for line := range strings.Lines(folded) {
			if !regexp.MustCompile(`main\.processPayment.* \d+\n`).MatchString(line) {
				t.Errorf("out of focus, or without a weight: %s", line)
			}
		}
		if r := ask[api.ExportReply](t, sh, "export", "--type", "cpu", "-o", "cpu.folded"); r.Type != "cpu" || r.Format != "folded" {
			t.Errorf("got %+v", r)
		}
		sh.refuses(t, 2, []string{"export", "--format", "svg", "-o", sh.db}, "the store itself")
	})

	t.Run("services and sql", func(t *testing.T) {
		services := ask[api.ServicesReply](t, sh, "services").Services
		if len(services) != 1 || services[0].Measurements != 1 || float64(services[0].Functions) != sh.number(t, "SELECT count(*) FROM functions") {
			t.Errorf("got %+v", services)
		}
		contains(t, sh.run(t, "services").stdout.String(), "shop", services[0].BuildID[:12])
		contains(t, sh.run(t, "sql", "SELECT function_name, NULL AS nothing FROM functions WHERE function_name LIKE 'main.handle%'").stdout.String(), "main.handleCart", "NULL")
		sh.refuses(t, 1, []string{"sql", "DELETE FROM measurements"}, "SELECT")
	})

	t.Run("since", func(t *testing.T) {
		if r := ask[api.ContextReply](t, sh, "context", "handleCheckout", "--since", "1d"); r.Samples == 0 {
			t.Error("the last day has no samples")
		}
		r := ask[api.ContextReply](t, sh, "context", "handleCheckout", "--since", "0s")
		if r.Samples != 0 || r.Calls[0].Evidence != "static" || r.Performance.P50LatencyMs != nil {
			t.Errorf("the time since now has figures: %+v", r)
		}
		contains(t, r.Recommendation, "--since")
		sh.refuses(t, 1, []string{"export", "--since", "0s"}, "no samples", "--since")
	})
}

func sumsTo100(t *testing.T, calls []api.Callee, self *float64) {
	t.Helper()
	if self == nil {
		t.Fatal("self_pct is null")
	}
	sum := *self
	for _, c := range calls {
		sum += max(c.Share(), 0)
	}
	between(t, "the sum of the shares", &sum, 99.9, 100.1)
}

func agreesWithCallGraph(t *testing.T, sh shell, r api.ContextReply) {
	t.Helper()
	rows := sh.rows(t, `SELECT function_name, avg_contribution_pct, evidence, call_type FROM call_graph JOIN functions ON function_id = callee_id
		WHERE avg_contribution_pct IS NOT NULL AND caller_id = '`+r.Function.FunctionID+`'`)
	if measured := slices.DeleteFunc(slices.Clone(r.Calls), func(c api.Callee) bool { return c.ContributionPct == nil }); len(rows) != len(measured) {
		t.Errorf("call_graph has %v, and context %+v", rows, measured)
	}
	for _, row := range rows {
		c, pct := calleeNamed(t, r.Calls, row[0].(string)), row[1].(float64)
		between(t, c.FunctionName, c.ContributionPct, pct-0.01, pct+0.01)
		if c.Evidence != row[2] || c.CallType != row[3] {
			t.Errorf("call_graph has %v, and context %+v", row, c)
		}
	}
}

func TestShopTimesOnlyWhatIsAsked(t *testing.T) {
	t.Parallel()
	sh, pid := newShell(t), startShop(t)

	report := sh.run(t, "attach", pid, "--duration", "2500ms", "--no-source", "--no-uprobes").stdout.String()
	contains(t, report, "Charge takes")
	if strings.Contains(report, "P50") || sh.number(t, "SELECT count(*) FROM function_metrics") != 0 {
		t.Errorf("--no-uprobes timed something:\n%s", report)
	}
	if rows := sh.rows(t, "SELECT call_type, origin FROM call_graph WHERE caller_name = 'main.processPayment' AND callee_name = '"+charge+"'"); len(rows) != 1 || rows[0][0] != "both" || rows[0][1] != "binary" {
		t.Errorf("without source, the call through the interface is %v", rows)
	}

	contains(t, sh.run(t, "attach", pid, "--duration", "1500ms", "--no-source", "--func", "HTTPGateway.Charge").stdout.String(), "TIMED")
	rows := sh.rows(t, `SELECT f.function_name, p50_latency_ms, p95_latency_ms, p99_latency_ms, calls_per_minute, error_rate
		FROM function_metrics JOIN functions f USING (function_id)`)
	if len(rows) != 1 || rows[0][0] != charge || slices.Contains(rows[0], nil) {
		t.Fatalf("function_metrics has %v", rows)
	}
	between(t, "p50", new(rows[0][1].(float64)), leastChargeMs, rows[0][2].(float64))
	between(t, "p99", new(rows[0][3].(float64)), rows[0][2].(float64), math.Inf(1))
	// Eight customers wait for one charge each, and each may have begun one more.
	between(t, "calls a minute", new(rows[0][4].(float64)), 1, 8*(60_000/leastChargeMs+60/1.5))
}
