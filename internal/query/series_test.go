package query

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// minuteOf is the traffic of one minute, in which requests to "GET /" took the given times.
func minuteOf(minute int, build string, requests []time.Duration) store.TrafficPeriod {
	from := time.Date(2026, 3, 1, 12, minute, 0, 0, time.UTC)
	p := store.TrafficPeriod{Origin: store.Origin{BuildID: build}, Traffic: callgraph.Traffic{From: from, To: from.Add(time.Minute), Measured: time.Minute}}
	e := callgraph.Endpoint{Name: "GET /", Latency: callgraph.Histogram{}}
	for _, d := range requests {
		e.Latency[callgraph.BucketOf(d)]++
		e.Max = max(e.Max, d)
	}
	if len(requests) > 0 {
		p.Endpoints = []callgraph.Endpoint{e}
	}
	return p
}

func TestPointsHaveThePercentilesOfTheirRequests(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var periods []store.TrafficPeriod
		var requests [][]time.Duration
		for minute := range 1 + random.IntN(120) {
			if minute > 0 && random.IntN(5) == 0 {
				continue
			}
			var these []time.Duration
			for range random.IntN(3) * random.IntN(40) {
				these = append(these, time.Duration(1+minute%7*30)*time.Millisecond+time.Duration(random.IntN(1e7)))
			}
			periods, requests = append(periods, minuteOf(minute, string(rune('a'+minute/50)), these)), append(requests, these)
		}
		limit := 3 + random.IntN(150)
		points, _, omitted := series(periods, "GET /", limit)
		if len(points) > limit || omitted > 0 {
			t.Fatalf("%d points and %d omitted, for a limit of %d", len(points), omitted, limit)
		}
		next := 0
		for i, p := range points {
			var truth []time.Duration
			for ; next < len(periods) && periods[next].From.Before(p.To); next++ {
				if truth = append(truth, requests[next]...); periods[next].BuildID != p.BuildID {
					t.Fatalf("point %d blends builds", i)
				}
			}
			if gap := i > 0 && p.From.After(points[i-1].To); p.AfterGap != gap || *p.TotalCalls != int64(len(truth)) || (p.P95LatencyMs == nil) != (len(truth) == 0) {
				t.Fatalf("point %d is %+v, want %d calls and a gap of %v", i, p, len(truth), gap)
			}
			if slices.Sort(truth); len(truth) > 0 {
				if want := truth[(95*len(truth)+99)/100-1].Seconds() * 1000; math.Abs(*p.P95LatencyMs/want-1) > 0.02 {
					t.Fatalf("point %d has a p95 of %v ms, want %v", i, *p.P95LatencyMs, want)
				}
			}
		}
		if next != len(periods) {
			t.Fatalf("the points hold %d of %d periods", next, len(periods))
		}
	}
}

func TestAnomaliesThatHavePassedAreMarked(t *testing.T) {
	slow := func(minute int) bool { return minute >= 20 && minute < 30 }
	random := rand.New(rand.NewPCG(1, 2))
	var periods []store.TrafficPeriod
	for minute := range 40 {
		requests := make([]time.Duration, 200)
		for i := range requests {
			if requests[i] = time.Duration(50+random.IntN(20)) * time.Millisecond; slow(minute) {
				requests[i] *= 2
			}
		}
		periods = append(periods, minuteOf(minute, "a", requests))
	}
	periods[35].Endpoints[0].Errors = 40
	points, calls, _ := series(periods, "GET /", 40)
	markAnomalies(points, calls, 1.2)
	for minute, p := range points {
		if p.Slower != slow(minute) || p.Failing != (minute == 35) {
			t.Errorf("minute %d: slower %v, failing %v", minute, p.Slower, p.Failing)
		}
	}
}

func TestAPointHasAllProcessesOfItsTime(t *testing.T) {
	var periods []store.TrafficPeriod
	for minute := range 5 {
		for pid := range 2 {
			p := minuteOf(minute, "a", slices.Repeat([]time.Duration{time.Millisecond}, 60))
			late := time.Duration(pid) * 20 * time.Second
			p.Measurement, p.PID, p.From, p.To = int64(pid), pid, p.From.Add(late), p.To.Add(late)
			periods = append(periods, p)
		}
	}
	points, _, _ := series(periods, "GET /", 100)
	if len(points) != 5 || slices.ContainsFunc(points, func(p api.Point) bool { return *p.TotalCalls != 120 }) {
		t.Errorf("got %+v", points)
	}
}
