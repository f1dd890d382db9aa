package sampler

import (
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// request is a line in the log of testdata/fanout.
type request struct {
	Goroutine uint64
	Path      string
	From, To  int64
}

func labeller(log []request) Labeller {
	byGoroutine := map[uint64][]request{}
	for _, r := range log {
		byGoroutine[r.Goroutine] = append(byGoroutine[r.Goroutine], r)
	}
	return func(goroutine uint64, at int64) (callgraph.Label, bool) {
		for _, r := range byGoroutine[goroutine] {
			if r.From <= at && (at < r.To || r.To == 0) {
				return callgraph.Label{Endpoint: r.Path}, true
			}
		}
		return callgraph.Label{}, false
	}
}

func of(p *callgraph.Profile, endpoint string) *callgraph.Profile {
	return p.Filter(func(s *callgraph.Sample) bool { return s.Endpoint == endpoint })
}

func TestSamplesHaveTheLabelOfTheirRequest(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		t.Parallel()
		target := fixture.Start(t, fixture.Build(t, "fanout", mode), "-server", "-workers=4")
		s := startWith(t, target.PID, Options{CPUHz: 499, WallHz: 199, Labelled: true})
		target.Ask(t, "serve", nil)
		var log []request
		var p *callgraph.Profile
		for _, period := range []time.Duration{time.Second, 4 * time.Second} {
			time.Sleep(period)
			target.Ask(t, "requests", &log)
			p = must(s.FlushLabelled(labeller(log)))
		}

		truth := map[string]float64{}
		for _, r := range log {
			truth[r.Path] += float64(max(r.To-r.From, 0))
		}
		read, write := under(of(p, "/read"), "main.handle"), under(of(p, "/write"), "main.handle")
		got, want := 100*read/(read+write), 100*truth["/read"]/(truth["/read"]+truth["/write"])
		if t.Logf("/read has %.1f%% of the handler, and by the log %.1f%%", got, want); !(math.Abs(got-want) <= 6) {
			t.Error("those are too far apart")
		}

		own := map[string]string{"main.render": "/read", "main.encode": "/write", "main.hang": "/hang"}
		if s.opts.Layout.G.ParentID != 0 {
			own["main.replicate"], own["main.stuck"] = "/write", "/hang"
		}
		for function, endpoint := range own {
			if got, all := under(of(p, endpoint), function), under(p, function); all == 0 || got < 0.9*all {
				t.Errorf("%s has %.0f of the %.0f ns of %s", endpoint, got, all, function)
			}
		}
		for function, endpoint := range map[string]string{"main.render": "/read", "main.encode": "/write"} {
			if got, all := count(of(p, endpoint), callgraph.CPU, function), count(p, callgraph.CPU, function); all == 0 || got < all*9/10 {
				t.Errorf("%s has %d of the %d CPU samples of %s", endpoint, got, all, function)
			}
		}
		if wrong := under(of(p, "/read"), "main.encode") + under(of(p, "/write"), "main.render"); wrong > 0.01*(read+write) {
			t.Errorf("%.0f ns of running time went to the other endpoint", wrong)
		}
		for _, function := range []string{"main.bystander", "net/http.(*connReader).backgroundRead", "net/http.(*persistConn).readLoop"} {
			if got, all := under(of(p, ""), function), under(p, function); all == 0 || got < 0.97*all {
				t.Errorf("%s serves no request, but only %.0f of its %.0f ns have no label", function, got, all)
			}
		}
		followed := p.Followed()
		if under(of(followed, "/hang"), "main.hang", "main.stuck") < 0.9*under(p, "main.hang") ||
			under(of(followed, "/write"), "main.handle", "main.replicate") < 0.25*write {
			t.Error("labelled waits do not lead to their children")
		}
	})
}

func TestAHangIsReportedAtTheDaemonsRates(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	target := fixture.Start(t, fixture.Build(t, "fanout", fixture.Stripped), "-server", "-workers=0", "-idle=20000")
	s := startWith(t, target.PID, Options{CPUHz: 19, WallHz: 9, Labelled: true})
	target.Ask(t, "serve", nil)
	fixture.Eventually(t, "the handler is reported as waiting, and has its label", func() bool {
		var log []request
		target.Ask(t, "requests", &log)
		p := must(s.FlushLabelled(labeller(log)))
		return under(of(p, "/hang"), "main.hang") > 0 && slices.ContainsFunc(p.Waits, func(w callgraph.Wait) bool {
			return w.Longest > 4*time.Second && w.State == callgraph.Group && slices.Contains(names(p, w.Stack), "main.hang")
		})
	})
	// Goroutines that are still, and serve no request, keep no observations.
	must(s.Flush())
	time.Sleep(time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.aggregator.observations {
		if o.entry != nil && o.entry.info != nil && slices.Contains(o.entry.info.functions, "main.park.func1") {
			t.Fatal("an idle goroutine has an observation")
		}
	}
}

func TestAChildInheritsOnlyTheRequestThatStartedIt(t *testing.T) {
	ask := labeller([]request{{1, "/a", 100, 200}, {1, "/b", 200, 300}, {1, "/a", 500, 0}, {2, "/own", 150, 160}})
	for _, c := range []struct {
		born, at time.Duration
		want     string
	}{{110, 190, "/a"}, {110, 155, "/own"}, {110, 250, ""}, {110, 400, ""}, {110, 600, ""}, {50, 120, ""}, {510, 9000, "/a"}} {
		l := lineage{at: c.at, ids: [4]uint64{2, 1}, firstSeen: [3]time.Duration{c.born}}
		if got := l.label(ask).Endpoint; got != c.want {
			t.Errorf("born at %d, it has %q at %d, want %q", c.born, got, c.at, c.want)
		}
	}
}

func TestObservationsAreBoundedAndKeepTotalsAndLabels(t *testing.T) {
	t.Parallel()
	for _, stacks := range []int{5, 100_000} {
		agg, random := newAggregator(), rand.New(rand.NewPCG(3, 4))
		var total, early, count int64
		const events = 8 * maxObservations
		for i := range events {
			o := observation{count: 1, fold: uint8(random.IntN(callgraph.NumFolds)), nanos: 1 + random.Int64N(1000)}
			o.entry = agg.find([]process.Addr{process.Addr(random.IntN(stacks))}, stackAttrs{status: goruntime.Runnable})
			o.lineage.at, o.lineage.ids[0] = time.Duration(i), 1
			if total += o.nanos; i < events/10 {
				early += o.nanos
			}
			if agg.keep(o); len(agg.observations) > maxObservations {
				t.Fatalf("%d observations", len(agg.observations))
			}
		}
		agg.label(labeller([]request{{1, "/early", 0, events / 10}}))
		p := testFlusher(t)(agg)
		for _, s := range p.Samples {
			count += s.Count
		}
		if got := under(p); got != float64(total) || count != events {
			t.Errorf("%d stacks: %d observations and %.0f ns, want %d and %d", stacks, count, got, events, total)
		}
		if got := under(of(p, "/early")); stacks == 5 && math.Abs(got/float64(early)-1) > 0.05 {
			t.Errorf("the first requests have %.0f ns, want %d", got, early)
		}
	}
}

func TestAnEndpointNeverBorrowsAnothersCPUSamples(t *testing.T) {
	agg, handlers := newAggregator(), startGroup{100, goruntime.Running}
	labels := []callgraph.Label{{}, {Endpoint: "/a"}, {Endpoint: "/a", Slow: true}, {Endpoint: "/b"}}
	onCPU := agg.find(make([]process.Addr, 5), stackAttrs{kind: callgraph.CPU, status: goruntime.Running, startPC: 100})
	agg.keep(observation{entry: onCPU, count: 1, nanos: 1, lineage: lineage{ids: [4]uint64{2}}})
	for i := range labels {
		agg.keep(observation{group: handlers, count: 1, nanos: 1000, lineage: lineage{ids: [4]uint64{uint64(1 + i)}}})
	}
	agg.label(func(goroutine uint64, _ int64) (callgraph.Label, bool) { return labels[goroutine-1], goroutine > 1 })
	p := testFlusher(t)(agg)
	for _, label := range labels {
		own := p.Filter(func(s *callgraph.Sample) bool { return s.Label == label })
		if all, unsampled := under(own), under(own, callgraph.UnsampledFrame); all != 1000 || (unsampled > 0) != (label.Endpoint == "/b") {
			t.Errorf("%+v has %.0f ns, of which %.0f have no stack", label, all, unsampled)
		}
	}
}

// BenchmarkContinuous reports the sampler's CPU time at the daemon's rates, on a
// server with some 100 goroutines. Each round is one flush.
func BenchmarkContinuous(b *testing.B) {
	target := fixture.Start(b, fixture.Build(b, "fanout", fixture.Stripped), "-server", "-workers=18")
	target.Ask(b, "serve", nil)
	s := startWith(b, target.PID, Options{CPUHz: 19, WallHz: 9, Labelled: true})
	var sampling, flushing time.Duration
	for b.Loop() {
		before := fixture.CPUTime(b, os.Getpid())
		time.Sleep(10 * time.Second)
		sampling += fixture.CPUTime(b, os.Getpid()) - before
		var log []request
		target.Ask(b, "requests", &log)
		ask := labeller(log)
		before = fixture.CPUTime(b, os.Getpid())
		must(s.FlushLabelled(ask))
		flushing += fixture.CPUTime(b, os.Getpid()) - before
	}
	b.ReportMetric(100*sampling.Seconds()/b.Elapsed().Seconds(), "%core-sampling")
	b.ReportMetric(100*flushing.Seconds()/b.Elapsed().Seconds(), "%core-flushing")
	b.ReportMetric(float64(must(s.Stats()).Goroutines), "goroutines")
}
