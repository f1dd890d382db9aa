package contract

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

var shop = query{Scope: store.Scope{Service: "shop"}}

func emptyStoreHasNothing(t *testing.T, s *subject) {
	s.matches(model{}, query{}, shop, query{Scope: store.Scope{Service: "shop", BuildID: "b"}})
	s.read(func(r store.Reader) {
		scope := store.Scope{Service: "shop", BuildID: "b"}
		_, found, err := r.Build("b")
		check(err)
		documents, _, err := r.Coverage("b", "m")
		check(err)
		same(t, "found", found, false)
		same(t, "index", must(r.Index("b")), &static.Index{})
		same(t, "lengths", []int{
			documents, len(must(r.Services())), len(must(r.Builds("shop"))), len(must(r.Functions("b"))), len(must(r.EdgesOf("b", []int32{0}))),
			len(must(r.Routes("b"))), len(must(r.SearchIndex("b"))), len(must(r.Embedded("m"))), len(must(r.Nearest("b", "m", []float32{1}, 5))),
			len(must(r.SlowCalls(scope, "f", 5))), len(must(r.Activity(scope))), len(must(r.RemoteCalls(scope))),
		}, make([]int, 12))
	})
	s.retain(start)
}

func scopesSelectWhatTheModelDoes(_ *testing.T, s *subject) {
	all := fleet()
	edge := all[20].Periods[0].Traffic // scopes that only touch it leave it out
	queries := []query{
		{}, shop, {key: "key3"}, {key: "key0", Scope: store.Scope{From: at(100)}},
		{Scope: store.Scope{Service: "cart"}},
		{Scope: store.Scope{Service: "none"}},
		{Scope: store.Scope{BuildID: "old"}},
		{Scope: store.Scope{Service: "shop", BuildID: "spans"}},
		{Scope: store.Scope{Service: "shop", Host: "h2"}},
		{Scope: store.Scope{Service: "shop", Host: "h1", To: at(500)}},
		{Scope: store.Scope{Service: "shop", From: at(600), To: at(1200)}},
		{Scope: store.Scope{Service: "shop", From: at(333), To: at(1501)}},
		{Scope: store.Scope{Service: "shop", BuildID: "new", From: edge.To}},
		{Scope: store.Scope{Service: "shop", BuildID: "new", To: edge.From}},
		{Scope: store.Scope{Service: "shop", From: at(9000)}},
	}
	// One host's flushes come last, as from a backlog.
	late := func(f *store.Flush) bool { return f.Measurement.Host == "h3" }
	prompt := slices.DeleteFunc(slices.Clone(all), late)
	backlog := slices.DeleteFunc(slices.Clone(all), func(f *store.Flush) bool { return !late(f) })
	s.add(prompt[:20]...)
	s.matches(model{flushes: prompt[:20]}, queries[:3]...)
	s.rollUp()
	s.add(prompt[20:]...)
	s.rollUp()
	s.add(backlog...)
	s.matches(model{flushes: all}, queries...)
	if s.server != "" {
		s.rollUp()
		s.matches(model{flushes: all}, queries...)
	}
}

func flushSentTwiceCountsOnce(t *testing.T, s *subject) {
	a, b := newAgent(1, "shop", "b", "h1", start), newAgent(2, "cart", "b", "h1", at(1))
	b.Key = a.Key // a key names a measurement only with its service
	a1, a2, a3, a4 := a.flush(1, time.Minute), a.flush(1, time.Minute), a.flush(2, time.Minute), a.flush(1, time.Minute)
	var id int64
	err := s.db.Write(t.Context(), func(w store.Writer) error {
		_, err := w.BeginMeasurement(a.Measurement)
		return err
	})
	if err == nil {
		t.Error("a measurement of an unknown build began")
	}
	s.write(func(w store.Writer) {
		check(w.PutService("shop", a1.Build, start))
		first := a1.Measurement
		first.To = time.Time{}
		id = must(w.BeginMeasurement(first))
		same(t, "a new measurement's end", must(w.Measurements(store.Scope{Measurement: id}))[0].To, start)
	})
	same(t, "added", s.add(a1, a1, a2, a1), []bool{true, false, true, false})
	s.rollUp()
	if s.server != "" {
		s.connect(s.server)
	}
	same(t, "added", s.add(a2, a4, a3), []bool{false, true, false})
	same(t, "added", s.add(a4), []bool{false})
	s.matches(model{flushes: []*store.Flush{a1, a2, a4}}, shop)
	same(t, "added", s.add(b.flush(1, time.Minute)), []bool{true})
	s.read(func(r store.Reader) {
		same(t, "the ID", must(r.Measurements(shop.Scope))[0].ID, id)
		same(t, "IDs that JSON carries", id > 0 && id < 1<<53, true)
	})
}

func snapshotsReplace(t *testing.T, s *subject) {
	a := newAgent(1, "shop", "b", "h1", start)
	a.Kind = "trace"
	slow := func(function string, second, ms int) store.SlowCall {
		return store.SlowCall{
			Function: function, Start: at(second), Duration: time.Duration(ms) * time.Millisecond, Goroutine: 1<<63 + 5, ErrorType: "*fs.PathError",
			Callers: []store.CallSite{{Function: "main.main", File: "main.go", Line: 3}},
			Callees: []store.CalleeTime{{Function: "main.z", Inlined: true, Calls: 2, Duration: 7}},
		}
	}
	first, second, third := a.empty(10*time.Second), a.empty(10*time.Second), a.empty(10*time.Second)
	first.Timings = []callgraph.Timing{a.timing("f", start, at(10)), a.timing("g", start, at(10))}
	first.SlowCalls = []store.SlowCall{slow("f", 1, 900)}
	second.Timings = []callgraph.Timing{a.timing("f", start, at(19)), a.timing("f", start, at(20))}
	second.Timings[1].Time, second.Timings[1].Callees = a.histogram(), []callgraph.TimedCallee{{Function: "z", Calls: 1, Time: a.histogram()}, {Function: "a", Inlined: true}}
	second.SlowCalls = []store.SlowCall{slow("f", 2, 10), slow("f", 12, 30), slow("g", 13, 50), slow("f", 14, 20)}
	s.add(first)
	s.add(second, third)
	s.read(func(r store.Reader) {
		origin := originOf(&a.Measurement)
		origin.Measurement = must(r.Measurements(shop.Scope))[0].ID
		f, g := store.TimingPeriod{Origin: origin, Timing: second.Timings[1]}, store.TimingPeriod{Origin: origin, Timing: first.Timings[1]}
		same(t, "timings", must(r.Timings(shop.Scope)), []store.TimingPeriod{f, g})
		f.Time, f.Callees = nil, nil
		same(t, "history", must(r.TimingHistory(store.Scope{Service: "shop", From: at(10)})), []store.TimingPeriod{f})
		calls := second.SlowCalls
		same(t, "slow calls", must(r.SlowCalls(shop.Scope, "f", 2)), []store.SlowCall{calls[1], calls[3]})
		same(t, "slow calls in a period", must(r.SlowCalls(store.Scope{From: at(2), To: at(14)}, "f", 9)), []store.SlowCall{calls[1], calls[0]})
		same(t, "slow calls of another host", must(r.SlowCalls(store.Scope{Host: "h2"}, "f", 9)), nil)
	})
}

func activityIsOfTheLatest(t *testing.T, s *subject) {
	failing := func(function string, from, to time.Time, errors int64) []callgraph.Timing {
		return []callgraph.Timing{{Function: function, From: from, To: to, Checked: 100, Errors: errors}}
	}
	var flushes []*store.Flush
	for i := range 11 {
		a := newAgent(uint64(i), "shop", "b", fmt.Sprint("h", i), start)
		replaced, f := a.empty(time.Second), a.empty(time.Duration(600+i)*time.Second)
		replaced.Busy, f.Busy = map[string]float64{"replaced": 1}, map[string]float64{"busy": float64(50 - i)}
		f.Periods = []store.Period{
			{Timings: failing("periodic", at(0), at(99), 100)},
			{Timings: failing("periodic", at(99), at(100), int64(40-i))},
			{Timings: failing("periodic", at(100), at(300), 1)},
			{Timings: failing("sound", at(100), at(300), 0)},
		}
		f.Timings = failing("busy", start, at(600), int64(i))
		flushes = append(flushes, replaced, f)
	}
	s.add(flushes[:8]...)
	s.rollUp()
	s.add(flushes[8:]...)
	s.read(func(r store.Reader) {
		same(t, "activity", must(r.Activity(store.Scope{Service: "shop", BuildID: "b", From: at(100)})),
			map[string]store.Activity{"busy": {Share: 49, ErrorRate: 0.1}, "periodic": {ErrorRate: 0.2}})
	})
}

func hostileNamesSurvive(t *testing.T, s *subject) {
	names := []string{`it's`, `back\`, `\'); DROP TABLE flushes; --`, "nul\x00", "bad\xff\xc3", "\"tab\t\n`{x:String}` ? $1 %d /*", "Über 世界"}
	flushOf := func(i int, name string) *store.Flush {
		a := newAgent(uint64(i), name, name, name, at(i))
		a.Key = name
		f := a.flush(1, time.Minute)
		p := &f.Periods[0]
		p.Profile.Frames[0] = callgraph.Frame{Function: name, File: name, Module: name, ModuleID: name}
		p.Profile.Samples[0].Endpoint, p.Profile.Samples[1].State = name, callgraph.State(name)
		p.Traffic.Endpoints = []callgraph.Endpoint{{Name: name, Handler: name, Statuses: map[string]int64{name: 1}, Panics: []callgraph.Panic{{Function: name, File: name, Type: name, Count: 1}}}}
		p.Timings = p.Timings[:1]
		p.Timings[0].Function, p.Timings[0].Callees = name, []callgraph.TimedCallee{{Function: name}}
		f.SlowCalls = []store.SlowCall{{Function: name, Start: at(i), ErrorType: name}}
		f.Links = []callgraph.Link{{ID: int64(i), End: at(i), Weight: 1, Function: name}, {ID: int64(i+1) % int64(len(names)), Served: true, End: at(i), Weight: 1}}
		return f
	}
	var sent []*store.Flush
	var m model
	var queries []query
	for i, name := range names {
		sent, m.flushes = append(sent, flushOf(i, name)), append(m.flushes, flushOf(i, store.Storable(name)))
		name = store.Storable(name)
		queries = append(queries, query{Scope: store.Scope{Service: name, BuildID: name, Host: name}})
	}
	s.add(sent...)
	s.rollUp()
	s.matches(m, queries...)
	s.write(func(w store.Writer) {
		for i, name := range names {
			scope := store.Scope{Service: name, BuildID: name, Host: name}
			check(w.AddEmbeddings(name, []store.Embedding{{Hash: int64(i), Vector: []float32{1}}}))
			same(t, "vectors", must(w.Embedded(name)), map[int64]bool{int64(i): true})
			same(t, "builds", must(w.Builds(name))[0].ID, store.Storable(name))
			same(t, "traffic", len(must(w.Traffic(scope))), 1)
			same(t, "slow calls", must(w.SlowCalls(scope, name, 1))[0].ErrorType, store.Storable(name))
			same(t, "remote calls", must(w.RemoteCalls(scope))[0].CallerFunction, store.Storable(name))
		}
	})
}

func retentionRemovesTheOld(t *testing.T, s *subject) {
	// DuckDB would merge the periods of the daemon.
	kept, gone := newAgent(1, "shop", "new", "h1", at(5)), newAgent(2, "shop", "old", "h2", start)
	ended := newAgent(3, "cart", "cart", "h1", at(9))
	kept.Kind, gone.Kind, ended.Kind = "attach", "attach", "attach"
	m := model{flushes: []*store.Flush{kept.flush(20, 45*time.Second), gone.flush(3, time.Minute), ended.flush(3, time.Minute)}, cutoff: at(630)}
	m.flushes[0].SlowCalls = []store.SlowCall{{Function: "f", Start: at(629)}, {Function: "f", Start: at(630)}}
	s.add(m.flushes...)
	s.write(func(w store.Writer) {
		check(w.SetOwner("cart", 7))
		for i, id := range []string{"old", "new"} {
			check(w.PutIndex(sampleIndex(id, 5)))
			check(w.PutDocuments(id, []store.Document{{Hash: int64(i)}}))
			check(w.AddEmbeddings("m", []store.Embedding{{Hash: int64(i), Vector: []float32{1}}}))
		}
	})
	s.retain(m.cutoff)
	s.matches(m, query{}, shop, query{Scope: store.Scope{Service: "cart"}}, query{Scope: store.Scope{Service: "shop", BuildID: "old"}})
	s.read(func(r store.Reader) {
		services := must(r.Services())
		same(t, "services", len(services), 1)
		same(t, "its builds and measurements", []int{services[0].Builds, services[0].Measurements}, []int{1, 1})
		same(t, "the old index", must(r.Index("old")), &static.Index{})
		same(t, "the new index", must(r.Index("new")), sampleIndex("new", 5))
		same(t, "slow calls", must(r.SlowCalls(shop.Scope, "f", 9)), m.flushes[0].SlowCalls[1:])
	})
	fixture.Eventually(t, "the old build's vector is gone", func() (gone bool) {
		s.read(func(r store.Reader) { gone = !must(r.Embedded("m"))[0] })
		return gone
	})
	s.write(func(w store.Writer) {
		same(t, "vectors", must(w.Embedded("m")), map[int64]bool{1: true})
		check(w.PutService("cart", static.Build{ID: "old"}, at(9000)))
		back := must(w.Services())[0]
		same(t, "a service that comes back", back, store.Service{Name: "cart", Build: static.Build{ID: "old"}, Builds: 1, LastSeen: at(9000), Owner: -1})
	})
	if err := s.db.Write(t.Context(), func(w store.Writer) error { return w.Retain(time.Now(), 0) }); err == nil {
		t.Error("a retention of zero was accepted")
	}
}

func longPeriodReachesIntoScope(_ *testing.T, s *subject) {
	m := model{flushes: []*store.Flush{
		newAgent(1, "shop", "b", "h1", start).flush(1, time.Hour),
		newAgent(2, "shop", "b", "h2", at(700)).flush(1, time.Minute),
		newAgent(3, "shop", "b", "h3", at(1900)).flush(1, time.Minute),
	}}
	s.add(m.flushes...)
	s.rollUp()
	s.matches(m, query{Scope: store.Scope{Service: "shop", From: at(1800)}})
}

func idleMeasurementComesBack(t *testing.T, s *subject) {
	a := newAgent(1, "shop", "b", "h", start)
	s.add(a.flush(1, time.Minute))
	s.retain(at(600))
	a.To = at(900)
	m := model{flushes: []*store.Flush{a.flush(1, time.Minute)}}
	s.add(m.flushes...)
	s.matches(m, shop)
	s.read(func(r store.Reader) { same(t, "services", len(must(r.Services())), 1) })
}
