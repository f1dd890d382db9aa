package engine

import (
	"testing"
	"time"

	"github.com/probe/probe/internal/store"
)

func TestSpansCountOnlyWhereProbesDidNot(t *testing.T) {
	e, start := newColony(t, nil), time.Now().Add(-20*time.Minute).Truncate(time.Second)
	// Each period has its own digit in the total.
	minute := func(host string, n float64, calls int64) *store.Flush {
		return shopMinute(host, start.Add(time.Duration(n*float64(time.Minute))), calls, time.Microsecond)
	}
	spans := func(n float64, calls int64) *store.Flush {
		f := minute("receiver", n, calls)
		f.Build, f.Measurement.BuildID, f.Measurement.Kind = store.SpanBuild, store.SpanBuild.ID, store.Spans
		f.Periods = []store.Period{{Traffic: f.Periods[0].Traffic}}
		return f
	}
	blind := minute("a", 5, 1)
	blind.Periods[0].Traffic.Endpoints = nil
	receiveNow(t, e, minute("a", 1, 1), blind,
		spans(0, 10),      // ends as the probes begin
		spans(0.5, 100),   // overlaps their start
		spans(1.5, 1000),  // and their end
		spans(2, 10_000),  // begins as they end
		spans(5, 100_000), // beside probes that saw nothing
	)
	const want = 110_011
	reply, err := e.Endpoints(t.Context(), EndpointsRequest{Selection: Selection{Service: "shop"}})
	if err != nil {
		t.Fatal(err)
	}
	if got := *reply.Endpoints[0].TotalCalls; got != want {
		t.Errorf("the engine counts %d requests, want %d", got, want)
	}
	table, err := e.store.Query(t.Context(), "SELECT sum(calls)::BIGINT FROM endpoint_metrics", 1)
	if err != nil || table.Rows[0][0] != int64(want) {
		t.Errorf("the view gives %+v, %v; want %d", table, err, want)
	}
}

func TestRatesAreOfTheWholeService(t *testing.T) {
	e, start := newColony(t, nil), time.Now().Add(-20*time.Minute)
	// In each case, every measurement counts 60 calls in its minute.
	type process struct {
		host        string
		pid, minute int
	}
	cases := map[string]struct {
		measured []process
		host     string
		want     float64
	}{
		"three hosts at once":     {[]process{{"a", 1, 0}, {"b", 1, 0}, {"c", 1, 0}}, "", 180},
		"one of two hosts":        {[]process{{"a", 1, 0}, {"b", 1, 0}}, "b", 60},
		"two hosts in turn":       {[]process{{"a", 1, 0}, {"b", 1, 5}}, "", 60},
		"a second host joins":     {[]process{{"a", 1, 0}, {"a", 1, 1}, {"b", 1, 1}}, "", 90},
		"two processes of a host": {[]process{{"a", 1, 0}, {"a", 2, 0}}, "", 120},
		"one process twice":       {[]process{{"a", 1, 0}, {"a", 1, 0}}, "", 60},
	}
	var flushes []*store.Flush
	for service, c := range cases {
		for i, p := range c.measured {
			f := shopMinute(p.host, start.Add(time.Duration(p.minute)*time.Minute), 60, time.Millisecond)
			f.Measurement.Service, f.Measurement.PID, f.Measurement.Key = service, p.pid, string(rune('a'+i))
			flushes = append(flushes, f)
		}
	}
	receiveNow(t, e, flushes...)
	for service, c := range cases {
		selection := Selection{Service: service, Host: c.host}
		endpoints, err := e.Endpoints(t.Context(), EndpointsRequest{Selection: selection})
		if err != nil {
			t.Fatal(err)
		}
		wantFigure(t, service+": the rate of requests", endpoints.Endpoints[0].CallsPerMinute, c.want)
		latency, err := e.FunctionLatency(t.Context(), LatencyRequest{selection, "main.checkout"})
		if err != nil {
			t.Fatal(err)
		}
		wantFigure(t, service+": the rate of calls", latency.CallsPerMinute, c.want)
	}
}
