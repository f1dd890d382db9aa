package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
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
	receive(t, e, minute("a", 1, 1), blind,
		spans(0, 10),      // ends as the probes begin
		spans(0.5, 100),   // overlaps their start
		spans(1.5, 1000),  // and their end
		spans(2, 10_000),  // begins as they end
		spans(5, 100_000), // beside probes that saw nothing
	)
	const want = 110_011
	reply, err := api.ListEndpoints.On(t.Context(), e, api.EndpointsRequest{Selection: api.Selection{Service: "shop"}})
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
	receive(t, e, flushes...)
	for service, c := range cases {
		selection := api.Selection{Service: service, Host: c.host}
		endpoints, err := api.ListEndpoints.On(t.Context(), e, api.EndpointsRequest{Selection: selection})
		if err != nil {
			t.Fatal(err)
		}
		wantFigure(t, service+": the rate of requests", endpoints.Endpoints[0].CallsPerMinute, c.want)
		latency, err := api.GetFunctionLatency.On(t.Context(), e, api.LatencyRequest{Selection: selection, Function: "main.checkout"})
		if err != nil {
			t.Fatal(err)
		}
		wantFigure(t, service+": the rate of calls", latency.CallsPerMinute, c.want)
	}
}

// Each service has a watch of three minutes, and up to three traces anywhere within it.
func TestCallsThatSeveralMeasurementsTimedCountOnce(t *testing.T) {
	const services, perSecond = 12, 10
	e, start := newColony(t, nil), time.Now().Add(-20*time.Minute).Truncate(time.Second)
	random := rand.New(rand.NewPCG(1, 3))
	var flushes []*store.Flush
	for service := range services {
		measure := func(kind string, pid int, seconds ...int) {
			f := shopMinute("a", start, 1, time.Millisecond)
			m := &f.Measurement
			m.Service, m.Kind, m.PID, m.Key, m.To = fmt.Sprint("s", service), kind, pid, fmt.Sprint(len(flushes)), start.Add(3*time.Minute)
			f.Periods = nil
			for i, to := range seconds[1:] {
				length := time.Duration(to-seconds[i]) * time.Second
				calls, from, bucket := int64(perSecond*length.Seconds()), start.Add(time.Duration(seconds[i])*time.Second), callgraph.BucketOf(time.Millisecond)
				timing := callgraph.Timing{
					Function: "main.checkout", From: from, To: from.Add(length), Measured: length, Calls: calls,
					Latency: callgraph.Histogram{bucket: calls}, Max: time.Millisecond,
				}
				if kind == store.Continuous {
					f.Periods = append(f.Periods, store.Period{Timings: []callgraph.Timing{timing}})
					continue
				}
				if random.IntN(2) == 0 {
					timing.Time = callgraph.Histogram{bucket: calls * 1e6}
				}
				f.Timings = append(f.Timings, timing)
			}
			flushes = append(flushes, f)
		}
		measure(store.Continuous, 100+service, 0, 60, 120, 180)
		for range 1 + service%3 {
			from := random.IntN(170)
			measure("trace", 100+service, from, from+1+random.IntN(180-from))
		}
		measure("trace", 200+service, 30, 40) // of another process, so it adds its calls
	}
	receive(t, e, flushes...)
	const want = perSecond * (180 + 10)
	for service := range services {
		name := fmt.Sprint("s", service)
		reply, err := api.GetFunctionLatency.On(t.Context(), e, api.LatencyRequest{Selection: api.Selection{Service: name}, Function: "main.checkout"})
		if err != nil {
			t.Fatal(err)
		}
		var inHistogram int64
		for _, bucket := range reply.Histogram {
			inHistogram += bucket.Calls
		}
		if *reply.TotalCalls != want || inHistogram != want || math.Abs(*reply.CallsPerMinute-want/3.0) > 1 {
			t.Errorf("%s has %d calls, %d in its histogram and %v a minute; want %d", name, *reply.TotalCalls, inHistogram, *reply.CallsPerMinute, want)
		}
		table, err := e.store.Query(t.Context(), "SELECT sum(calls)::BIGINT, min(calls_per_minute) FROM function_metrics WHERE service_name = '"+name+"'", 1)
		if err != nil || table.Rows[0][0] != int64(want) || table.Rows[0][1] != 60.0*perSecond {
			t.Errorf("for %s the view gives %+v, %v; want %d", name, table, err, want)
		}
	}
}
