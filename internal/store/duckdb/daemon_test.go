package duckdb

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const day = 24 * time.Hour

// service makes up what the daemon measures of a service.
type service struct {
	rng                  *rand.Rand
	popularity           *rand.Zipf
	code                 *callgraph.Profile // every stack that it can have
	perMinute            int                // distinct stacks
	endpoints, functions int
}

func newService(stacks, perMinute, endpoints, functions int) *service {
	rng := rand.New(rand.NewPCG(5, 6))
	code := randomProfile(1, stacks)
	code.Frames = code.Frames[:stacks/4]
	for _, stack := range code.Stacks {
		for i := range stack {
			stack[i] %= int32(len(code.Frames))
		}
	}
	return &service{rng, rand.NewZipf(rng, 1.2, 20, uint64(stacks-1)), code, perMinute, endpoints, functions}
}

type period struct {
	profile *callgraph.Profile
	traffic *callgraph.Traffic
	timings []callgraph.Timing
}

// latency draws from a log-normal distribution around 5 ms.
func (s *service) latency(calls int) (h callgraph.Histogram, total, longest time.Duration) {
	h = callgraph.Histogram{}
	for range calls {
		d := time.Duration(5e6 * math.Exp(s.rng.NormFloat64()))
		h[callgraph.BucketOf(d)]++
		total, longest = total+d, max(longest, d)
	}
	return h, total, longest
}

func endpointName(i int) string { return fmt.Sprintf("GET /api/v1/things%02d/{id}", i) }

// profile has the stacks of some minutes, numbered as a sampler would.
func (s *service) profile(from, to time.Time) *callgraph.Profile {
	p := &callgraph.Profile{From: from, To: to, Measured: to.Sub(from)}
	seen := map[uint64]int64{}
	for range p.Measured / time.Minute {
		for minute := map[uint64]bool{}; len(minute) < s.perMinute; {
			stack := s.popularity.Uint64()
			minute[stack] = true
			seen[stack]++
		}
	}
	frames := make(store.Numbering)
	for i, id := range slices.Sorted(maps.Keys(seen)) {
		var stack []int32
		for _, frame := range s.code.Stacks[id] {
			if stack = append(stack, frames.Of(int64(frame))); len(frames) > len(p.Frames) {
				p.Frames = append(p.Frames, s.code.Frames[frame])
			}
		}
		sample := s.code.Samples[id]
		sample.Stack, sample.Count = int32(i), seen[id]
		sample.Label = callgraph.Label{Endpoint: endpointName(int(id) % s.endpoints), Slow: id%20 == 1}
		if id%10 == 3 {
			sample.Awaited = callgraph.Awaited{Stack: 0, State: callgraph.Network}
		}
		for fold := range sample.Nanos {
			sample.Nanos[fold] = s.rng.Int64N(sample.Count * 1e7)
		}
		p.Stacks, p.Samples = append(p.Stacks, stack), append(p.Samples, sample)
	}
	p.Waits = []callgraph.Wait{{State: callgraph.Mutex, Goroutines: 1 + s.rng.IntN(99), Longest: time.Second}}
	return p
}

func (s *service) period(from time.Time, length time.Duration) period {
	to, calls := from.Add(length), 500*min(int(length/time.Minute), 10)
	p := period{profile: s.profile(from, to), traffic: &callgraph.Traffic{From: from, To: to, Measured: length / 2, Lost: 1}}
	for i := range s.endpoints {
		e := callgraph.Endpoint{
			Name: endpointName(i), Handler: fmt.Sprint("main.handle", i), Errors: 5, InFlight: s.rng.Int64N(9),
			Statuses: map[string]int64{"200": int64(calls) - 5, "500": 5},
		}
		if i == 0 {
			e.Panics = []callgraph.Panic{{Function: "main.boom", File: "/src/a.go", Line: 3, Type: "string", Count: 2}}
		}
		e.Latency, e.Total, e.Max = s.latency(calls)
		p.traffic.Endpoints = append(p.traffic.Endpoints, e)
	}
	for i := range s.functions {
		t := callgraph.Timing{
			Function: fmt.Sprint("main.f", i), From: from, To: to, Measured: length,
			Calls: int64(calls) + 1, Unfinished: 1, Checked: int64(calls), Errors: s.rng.Int64N(9),
		}
		t.Latency, _, t.Max = s.latency(calls)
		p.timings = append(p.timings, t)
	}
	return p
}

func serve(t testing.TB, tx *Tx, service, build string, from time.Time) int64 {
	check(t, tx.PutService(service, static.Build{ID: build}, from))
	return must(tx.BeginMeasurement(store.Measurement{Service: service, BuildID: build, Kind: "serve", From: from}))
}

func (p period) add(t testing.TB, tx *Tx, id int64) {
	tx.addProfile(id, p.profile)
	tx.addTraffic(id, p.traffic)
	tx.addTimings(id, p.timings)
	tx.updateMeasurement(id, &store.Measurement{To: p.profile.To, Taken: 1}, 1)
}

func TestPeriodsComeBackAcrossBuilds(t *testing.T) {
	t.Parallel()
	s, shop := newStore(t), newService(400, 50, 3, 2)
	first, second := shop.period(at(0), time.Minute), shop.period(at(60), time.Minute)
	quiet := callgraph.Traffic{From: at(120), To: at(180), Measured: time.Second}
	second.traffic.Endpoints[1] = callgraph.Endpoint{Name: endpointName(1), InFlight: 1}
	write(t, s, func(tx *Tx) {
		first.add(t, tx, serve(t, tx, "cart", "b1", at(-9)))
		old, id := serve(t, tx, "shop", "b1", at(0)), serve(t, tx, "shop", "b2", at(60))
		tx.addTraffic(id, &quiet)
		second.add(t, tx, id)
		first.add(t, tx, old)
	})
	read(t, s, func(tx *Tx) {
		b1, b2 := store.Origin{Measurement: 2, BuildID: "b1"}, store.Origin{Measurement: 3, BuildID: "b2"}
		traffic := []store.TrafficPeriod{{Origin: b1, Traffic: *first.traffic}, {Origin: b2, Traffic: *second.traffic}, {Origin: b2, Traffic: quiet}}
		timings := []store.TimingPeriod{{Origin: b1, Timing: first.timings[0]}, {Origin: b1, Timing: first.timings[1]}, {Origin: b2, Timing: second.timings[0]}, {Origin: b2, Timing: second.timings[1]}}
		for _, scope := range []store.Scope{{}, {Service: "shop"}} {
			same(t, "traffic", must(tx.Traffic(scope)), traffic)
			same(t, "timings", must(tx.TimingHistory(scope)), timings)
		}
		same(t, "one build's traffic", must(tx.Traffic(store.Scope{Service: "shop", BuildID: "b1"})), traffic[:1])
		same(t, "late traffic", must(tx.Traffic(store.Scope{Service: "shop", From: at(120)})), traffic[2:])
		same(t, "late timings", must(tx.TimingHistory(store.Scope{Service: "shop", From: at(60)})), timings[2:])
		same(t, "nobody's traffic", must(tx.Traffic(store.Scope{Service: "nobody"})), nil)
		same(t, "profile", spelled(must(tx.Profile(store.Scope{Service: "shop"}))), spelled(second.profile))
	})
	same(t, "endpoints of samples", rowsOf(t, s, "SELECT DISTINCT endpoint FROM stack_samples ORDER BY 1"),
		[][]any{{endpointName(0)}, {endpointName(1)}, {endpointName(2)}})
}

func TestSamplesDifferByLabelAndByWhatTheyAwait(t *testing.T) {
	t.Parallel()
	p := &callgraph.Profile{Frames: []callgraph.Frame{{Function: "handler"}, {Function: "child"}}, Stacks: [][]int32{{0}, {1}}}
	for i, s := range []callgraph.Sample{
		{}, {Label: callgraph.Label{Endpoint: "GET /"}}, {Label: callgraph.Label{Endpoint: "GET /", Slow: true}},
		{Awaited: callgraph.Awaited{Stack: 1, State: callgraph.Network}}, {Awaited: callgraph.Awaited{Stack: 1, State: callgraph.Mutex}},
		{Awaited: callgraph.Awaited{Stack: 0, State: callgraph.Mutex}},
	} {
		s.Count = int64(i + 1)
		p.Samples = append(p.Samples, s)
	}
	write(t, newStore(t), func(tx *Tx) {
		tx.addProfile(begin(t, tx, "shop", "b", noon), p)
		got := spelled(must(tx.Profile(store.Scope{})))
		same(t, "samples", got, spelled(p))
		same(t, "their number", len(got), 6)
	})
}

func TestEndpointBaselineIsThatOfTheDaysMergedRequests(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	add := func(tx *Tx, id int64, from time.Duration, name string, latency time.Duration, calls int64) {
		tx.addTraffic(id, &callgraph.Traffic{
			From: noon.Add(from), To: noon.Add(from + time.Minute), Measured: 30 * time.Second,
			Endpoints: []callgraph.Endpoint{{Name: name, Latency: callgraph.Histogram{callgraph.BucketOf(latency): calls}, Max: latency, Errors: calls / 4}},
		})
	}
	// Each of these is the midpoint of its bucket.
	fast, slow := callgraph.BucketOf(time.Millisecond).Mid(), callgraph.BucketOf(time.Second).Mid()
	write(t, s, func(tx *Tx) {
		old, id := serve(t, tx, "shop", "b1", noon), serve(t, tx, "shop", "b2", noon)
		add(tx, serve(t, tx, "cart", "b1", noon), 0, "GET /", time.Hour, 1e6)
		add(tx, old, 0, "GET /other", time.Hour, 1e6)
		add(tx, old, 0, "GET /", fast, 1000)
		add(tx, id, time.Hour, "GET /", slow, 4)
		add(tx, id, 2*time.Hour, "GET /", fast, 4)
		add(tx, id, day+30*time.Minute, "GET /", fast, 8)
		add(tx, id, 3*day, "GET /", fast, 0)
	})
	f, l := float64(fast)/1e6, float64(slow)/1e6
	same(t, "metrics", rowsOf(t, s, `SELECT p95_latency_ms, baseline_p95_latency_ms, calls_per_minute, error_rate, build_id
		FROM endpoint_metrics WHERE service_name = 'shop' AND endpoint = 'GET /' ORDER BY "timestamp"`), [][]any{
		{f, nil, 2000.0, 0.25, "b1"}, {l, f, 8.0, 0.25, "b2"}, {f, f, 8.0, 0.25, "b2"}, {f, l, 16.0, 0.25, "b2"}, {nil, nil, 0.0, nil, "b2"},
	})
}

func TestViewsHaveARowForEachPeriodAndFollowTheWindow(t *testing.T) {
	t.Parallel()
	s := newStore(t)
	write(t, s, func(tx *Tx) {
		id := serve(t, tx, "shop", "b", noon)
		for i, ns := range []int64{100, 30, 10} {
			from := at(2400 * i)
			tx.addTimings(id, []callgraph.Timing{{
				Function: "a", From: from, To: from.Add(time.Minute), Calls: ns, Checked: ns, Errors: 7,
				Latency: callgraph.Histogram{5: 1}, Time: callgraph.Histogram{5: 100},
				Callees: []callgraph.TimedCallee{{Function: "b", Time: callgraph.Histogram{5: ns}}},
			}})
		}
		tx.updateMeasurement(id, &store.Measurement{To: at(5000)}, 1)
		same(t, "activity", must(tx.Activity(store.Scope{Service: "shop", BuildID: "b", From: at(100)})), map[string]store.Activity{"a": {ErrorRate: 14.0 / 40}})
	})
	same(t, "periods", rowsOf(t, s, `SELECT calls FROM function_metrics ORDER BY "timestamp"`), [][]any{{int64(100)}, {int64(30)}, {int64(10)}})
	for window, want := range map[time.Duration]float64{0: 20, time.Minute: 10, day: 140.0 / 3} {
		s := New(Options{Path: s.opts.Path, ContributionWindow: window})
		same(t, fmt.Sprint("share over ", window), rowsOf(t, s, "SELECT avg_contribution_pct FROM call_graph"), [][]any{{want}})
	}
}

func TestOwnerIsNobodyUntilSet(t *testing.T) {
	t.Parallel()
	write(t, newStore(t), func(tx *Tx) {
		begin(t, tx, "cart", "b", at(0))
		begin(t, tx, "shop", "b", at(1))
		for _, uid := range []int{-1, 0, 1<<32 - 2, 1<<32 - 2, -1} {
			check(t, tx.SetOwner("shop", uid))
			services := must(tx.Services())
			same(t, "owners", []int{services[0].Owner, services[1].Owner}, []int{uid, -1})
		}
	})
}
