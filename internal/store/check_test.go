package store

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func at(seconds int) time.Time { return noon.Add(time.Duration(seconds) * time.Second) }

func soundFlush() *Flush {
	from, to := at(0), at(60)
	return &Flush{
		Measurement: Measurement{Key: "k", Service: "shop", Host: "a", BuildID: "v1", Kind: Continuous, From: from, To: to},
		Build:       static.Build{ID: "v1"}, Sequence: 1,
		Periods: []Period{{
			Profile: &callgraph.Profile{
				From: from, To: to, Measured: time.Minute, Frames: []callgraph.Frame{{Function: "main.main"}}, Stacks: [][]int32{{0}},
				Samples: []callgraph.Sample{{Count: 1}},
			},
			Traffic: &callgraph.Traffic{From: from, To: to, Measured: time.Minute, Endpoints: []callgraph.Endpoint{{Name: "GET /"}}},
		}},
		Timings: []callgraph.Timing{{Function: "main.main", From: from, To: to}},
		Links:   []callgraph.Link{{End: to, Weight: 1}},
	}
}

func TestCheckPassesWhatAMeasurementCanGive(t *testing.T) {
	for name, change := range map[string]func(*Flush){
		"no period yet": func(f *Flush) { f.Periods = nil },
		"empty parts": func(f *Flush) {
			f.Periods = []Period{{}, {Profile: &callgraph.Profile{}, Traffic: &callgraph.Traffic{}}}
		},
		"running for years":         func(f *Flush) { f.Measurement.From = noon.AddDate(-3, 0, 0) },
		"the most thinned of links": func(f *Flush) { f.Links[0].Weight, f.Links[0].Duration = 1<<30, time.Millisecond },
		"a million goroutines for ten minutes": func(f *Flush) {
			for fold := range callgraph.NumFolds {
				f.Periods[0].Profile.Samples[0].Nanos[fold] = 1e6 * int64(10*time.Minute) / callgraph.NumFolds
			}
		},
	} {
		f := soundFlush()
		change(f)
		if err := f.Check(at(-3600), at(3600)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestCheckSaysWhatIsWrong(t *testing.T) {
	long := strings.Repeat("x", maxFunctionName+1)
	profile := func(f *Flush) *callgraph.Profile { return f.Periods[0].Profile }
	endpoint := func(f *Flush) *callgraph.Endpoint { return &f.Periods[0].Traffic.Endpoints[0] }
	for i, bad := range []struct {
		why   string
		spoil func(*Flush)
	}{
		{"host's name", func(f *Flush) { f.Measurement.Host = "" }},
		{"service's name", func(f *Flush) { f.Measurement.Service = long }},
		{"not the measurement's", func(f *Flush) { f.Build.ID = "v2" }},
		{"not a kind", func(f *Flush) { f.Measurement.Kind = "guess" }},
		{"spans, and nothing else", func(f *Flush) { f.Measurement.Kind = Spans }},
		{"sequence", func(f *Flush) { f.Sequence = 0 }},
		{"periods", func(f *Flush) { f.Periods = make([]Period, maxPeriods+1) }},
		{"before it begins", func(f *Flush) { profile(f).From = at(61) }},
		{"in the future", func(f *Flush) { f.Timings[0].To = at(3601) }},
		{"older than", func(f *Flush) { f.Links[0].End = at(-3601) }},
		{"names stack", func(f *Flush) { profile(f).Samples[0].Stack = 1 }},
		{"frames", func(f *Flush) { profile(f).Stacks[0] = make([]int32, maxDepth+1) }},
		{"neither", func(f *Flush) { profile(f).Samples[0].Kind = 2 }},
		{"an endpoint or a state", func(f *Flush) { profile(f).Samples[0].Endpoint = long }},
		{"add up", func(f *Flush) {
			profile(f).Samples = slices.Repeat([]callgraph.Sample{{Nanos: callgraph.Folds{maxNumber}}}, 32)
		}},
		{"add up", func(f *Flush) { endpoint(f).Latency = callgraph.Histogram{1: maxCounts, 2: maxCounts} }},
		{"negative", func(f *Flush) { profile(f).Measured = -1 }},
		{"negative", func(f *Flush) { f.Periods[0].Traffic = &callgraph.Traffic{Measured: -1} }},
		{"before it begins", func(f *Flush) { f.Periods[0].Traffic = &callgraph.Traffic{From: at(0)} }},
		{"negative", func(f *Flush) { endpoint(f).Panics = []callgraph.Panic{{Count: -1}} }},
		{"past the last", func(f *Flush) { endpoint(f).Latency = callgraph.Histogram{callgraph.NumBuckets: 1} }},
		{"order", func(f *Flush) { f.Periods[0].Traffic.Endpoints = []callgraph.Endpoint{{Name: "a"}, {Name: "a"}} }},
		{"it has over 20000 panics", func(f *Flush) {
			endpoint(f).Panics = make([]callgraph.Panic, maxStatuses)
			f.Periods = slices.Repeat(f.Periods, 21)
		}},
		{"timings", func(f *Flush) { f.Timings = slices.Repeat(f.Timings, maxTimings+1) }},
		{"function's name", func(f *Flush) { f.Timings[0].Function = long }},
		{"callees", func(f *Flush) { f.Timings[0].Callees = make([]callgraph.TimedCallee, maxCallees+1) }},
		{"share", func(f *Flush) { f.Busy = map[string]float64{"main.main": math.MaxFloat64} }},
		{"weight", func(f *Flush) { f.Links[0].Weight = 3 }},
		{"weight", func(f *Flush) { f.Links[0].Weight = math.MinInt64 }},
		{"a link", func(f *Flush) { f.Links[0].Weight, f.Links[0].Duration = maxWeight, maxNumber }},
	} {
		f := soundFlush()
		bad.spoil(f)
		if err := f.Check(at(-3600), at(3600)); err == nil || !strings.Contains(err.Error(), bad.why) {
			t.Errorf("case %d: got %v, want an error with %q", i, err, bad.why)
		}
	}
}
