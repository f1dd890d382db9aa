package contract

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// agent makes the flushes of one measurement. Equal arguments give equal flushes.
type agent struct {
	store.Measurement
	rng      *rand.Rand
	sequence int64
}

func newAgent(seed uint64, service, build, host string, from time.Time) *agent {
	kind := store.Continuous
	if build == store.SpanBuild.ID {
		kind = store.Spans
	}
	return &agent{rng: rand.New(rand.NewPCG(seed, 1)), Measurement: store.Measurement{
		Key: fmt.Sprint("key", seed), Service: service, BuildID: build, Host: host, Kind: kind, PID: 100 + int(seed), From: from, To: from, CPUHz: 99, WallHz: 19,
	}}
}

// empty returns the next flush, which reaches some time further and holds nothing.
func (a *agent) empty(length time.Duration) *store.Flush {
	a.sequence++
	a.To, a.Taken, a.Lost = a.To.Add(length), a.Taken+10, a.Lost+1
	return &store.Flush{Measurement: a.Measurement, Build: static.Build{ID: a.BuildID}, Sequence: a.sequence}
}

// flush returns the next flush, with some periods of about a length.
func (a *agent) flush(periods int, length time.Duration) *store.Flush {
	var all []store.Period
	for range periods {
		from := a.To
		a.To = from.Add(length + time.Duration(a.rng.IntN(1e6))*time.Microsecond)
		p := store.Period{Traffic: a.traffic(from, a.To)}
		if a.Kind != store.Spans {
			p.Profile, p.Timings = a.profile(from, a.To), []callgraph.Timing{a.timing("main.pay", from, a.To), a.timing("main.ship", from, a.To)}
		}
		all = append(all, p)
	}
	f := a.empty(0)
	f.Periods = all
	return f
}

func (a *agent) number() int64 { return 1 + a.rng.Int64N(1000) }

func (a *agent) histogram() callgraph.Histogram {
	h := callgraph.Histogram{}
	for range 1 + a.rng.IntN(4) {
		h[callgraph.Bucket(a.rng.IntN(8)*(callgraph.NumBuckets-1)/7)] += a.number()
	}
	return h
}

// profile numbers the same few frames and stacks differently each time.
func (a *agent) profile(from, to time.Time) *callgraph.Profile {
	p := &callgraph.Profile{From: from, To: to, Measured: to.Sub(from) - time.Duration(a.number())}
	order := a.rng.Perm(4)
	for _, i := range order {
		p.Frames = append(p.Frames, callgraph.Frame{
			Function: fmt.Sprint("main.f", i), File: "/src/main.go", Line: 10 + i, StartLine: i, Inlined: i == 1, Address: 1<<63 + uint64(i), Module: "lib"[:i], ModuleID: "abc"[i:],
		})
	}
	for range 4 {
		p.Stacks = append(p.Stacks, []int32{int32(slices.Index(order, 0)), a.rng.Int32N(4), a.rng.Int32N(4)}[:1+a.rng.IntN(3)])
	}
	for range 6 {
		s := callgraph.Sample{Kind: callgraph.Kind(a.rng.IntN(2)), Stack: a.rng.Int32N(4), State: callgraph.Running, Count: a.number()}
		switch a.rng.IntN(4) {
		case 0:
			s.Label = callgraph.Label{Endpoint: "GET /a", Slow: a.rng.IntN(2) == 0}
		case 1:
			s.State, s.Awaited = callgraph.Mutex, callgraph.Awaited{Stack: a.rng.Int32N(4), State: callgraph.Network}
		}
		for fold := range s.Nanos {
			s.Nanos[fold] = a.rng.Int64N(1e10)
		}
		p.Samples = append(p.Samples, s)
	}
	for range a.rng.IntN(4) {
		p.Waits = append(p.Waits, callgraph.Wait{Stack: a.rng.Int32N(4), State: callgraph.Mutex, Goroutines: int(a.number()), Longest: time.Duration(a.number())})
	}
	return p
}

func (a *agent) traffic(from, to time.Time) *callgraph.Traffic {
	t := &callgraph.Traffic{From: from, To: to, Measured: to.Sub(from) / 2, Lost: a.number()}
	for _, name := range []string{"GET /a", "GET /b", "POST /c"} {
		if a.rng.IntN(3) == 0 {
			continue
		}
		e := callgraph.Endpoint{
			Name: name, Handler: []string{"", "main.handle"}[a.rng.IntN(2)], Latency: a.histogram(), Total: time.Duration(a.number()), Max: time.Duration(a.number()),
			Statuses: map[string]int64{"200": a.number(), fmt.Sprint(500 + a.rng.IntN(3)): a.number()}, Errors: a.number(), InFlight: a.number(),
		}
		for line := range max(a.rng.IntN(6)-3, 0) {
			e.Panics = append(e.Panics, callgraph.Panic{Function: "main.boom", File: "boom.go", Line: 9 - line, Type: "string", Count: a.number()})
		}
		t.Endpoints = append(t.Endpoints, e)
	}
	return t
}

func (a *agent) timing(function string, from, to time.Time) callgraph.Timing {
	t := callgraph.Timing{
		Function: function, From: from, To: to, Measured: to.Sub(from) / 3, Calls: a.number(), Unfinished: a.number(), InFlight: a.number(), Lost: a.number(),
		Latency: a.histogram(), Max: time.Duration(a.number()), Checked: 1000 + a.number(), Errors: a.number(),
	}
	if a.rng.IntN(4) == 0 {
		t.Time = a.histogram()
		for _, name := range []string{"main.z", "main.a"} {
			t.Callees = append(t.Callees, callgraph.TimedCallee{
				Function: name, Calls: a.number(), Within: a.number(), Nanos: a.number(), Time: a.histogram(), Inlined: name == "main.a", Samples: a.number(), Margin: a.number(),
			})
		}
	}
	return t
}

// fleet returns about half an hour of flushes, in the order of their ends. Two
// services share a build, a host runs two processes, and one changes its build.
func fleet() (all []*store.Flush) {
	for i, process := range []struct {
		service, build, host string
		from, flushes        int
	}{
		{"shop", "old", "h1", 0, 8}, {"shop", "new", "h1", 900, 8}, {"shop", "new", "h2", 5, 14}, {"shop", "new", "h2", 400, 4},
		{"shop", "new", "h3", 10, 14}, {"cart", "new", "h1", 20, 6}, {"shop", "spans", "h9", 1000, 4},
	} {
		a := newAgent(uint64(i), process.service, process.build, process.host, at(process.from))
		for n := range process.flushes {
			all = append(all, a.flush(1+n%3, time.Duration(25+10*i)*time.Second))
		}
	}
	slices.SortFunc(all, func(a, b *store.Flush) int { return a.Measurement.To.Compare(b.Measurement.To) })
	return all
}
