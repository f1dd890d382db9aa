package endpoint

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

func TestOverlappingMonitorsTakeEachRequestOnce(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	s := launch(t, fixture.Build(t, "served", fixture.Stripped))
	c, random := newClient(t, s.plain, 1), rand.New(rand.NewPCG(1, 2))
	var stored, elsewhere callgraph.Traffic
	take := func(w *watched, into *callgraph.Traffic) { into.Merge(must(w.Flush()).Unclaimed) }
	first, other := s.watch(t, Options{Store: "one"}), s.watch(t, Options{Store: "another"})
	file := first.aggregator.estimator.claims.file.Name()

	// Some requests are in flight whenever a monitor starts, flushes or stops.
	load := fixture.Steadily(t, 100, func() { c.do("GET", "/sleep?n=40") })
	for range 3 {
		later := []*watched{s.watch(t, Options{Store: "one"}), s.watch(t, Options{Store: "one"})}
		for range 4 {
			time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
			take(append(later, first)[random.IntN(3)], &stored)
		}
		for _, w := range later {
			w.Stop()
			take(w, &stored)
			w.Close()
		}
	}
	sent := load.Stop()
	fixture.Eventually(t, "all have ended", func() bool {
		take(other, &elsewhere)
		return elsewhere.Endpoint("GET /sleep").Latency.Total() == sent
	})
	first.Stop()
	take(first, &stored)
	first.Close()

	// Each monitor's probe reads the clock for itself, so one request may fall on both sides of an edge.
	e := stored.Endpoint("GET /sleep")
	if ended, begun := e.Latency.Total(), e.Begun(); max(ended, begun) > sent+1 || min(ended, begun) < sent-1 {
		t.Errorf("%d requests were sent; %d began and %d ended", sent, begun, ended)
	}
	if whole := first.aggregator.estimator.fromTime.Sub(elsewhere.From); (stored.Measured - whole).Abs() > whole/2 {
		t.Errorf("%v were taken of about %v", stored.Measured, whole)
	}
	if _, err := os.Stat(file); err == nil {
		t.Errorf("%s is left behind", file)
	}
}

func TestGapsAreWhatNoClaimCovers(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	between := func() interval {
		from := random.Int64N(50)
		return interval{from, from + 1 + random.Int64N(20)}
	}
	for range 2000 {
		var claims claimList
		for range random.IntN(5) {
			claims = append(claims, claim{Ended: between()})
		}
		whole := between()
		gaps := claims.gapsIn(whole)
		for at := int64(0); at < 80; at++ {
			holders := 0
			for _, gap := range gaps {
				if gap.From < at && at <= gap.To {
					holders++
				}
			}
			if free := whole.From < at && at <= whole.To && !claims.cover(at, at); holders > 1 || free != (holders == 1) {
				t.Fatalf("%v has the gaps %v in %v, which is wrong at %d", claims, gaps, whole, at)
			}
		}
	}
}
