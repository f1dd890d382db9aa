package contract

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// stepOf names the merged period into which a period falls, given the last one's start.
func stepOf(build string, from, last time.Time) string {
	step := time.Minute
	if from.Before(last.Add(-30 * time.Minute).Truncate(10 * time.Minute)) {
		step = 10 * time.Minute
	}
	return fmt.Sprint(build, " ", from.Truncate(step))
}

func mergeTraffic(all []store.TrafficPeriod) []store.TrafficPeriod {
	sums, most := map[string]store.TrafficPeriod{}, map[string]int64{}
	for _, p := range all {
		key := stepOf(p.BuildID, p.From, all[len(all)-1].From)
		sum := sums[key]
		sum.Merge(&p.Traffic)
		sum.BuildID, sum.Spanned = p.BuildID, sum.Spanned+p.To.Sub(p.From)
		for i := range sum.Endpoints {
			e := &sum.Endpoints[i]
			most[key+e.Name] = max(most[key+e.Name], e.InFlight)
			e.InFlight = most[key+e.Name]
			slices.SortFunc(e.Panics, func(a, b callgraph.Panic) int { return b.Line - a.Line })
		}
		sums[key] = sum
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b store.TrafficPeriod) int { return a.From.Compare(b.From) })
}

func mergeTimings(all []store.TimingPeriod) []store.TimingPeriod {
	sums := map[string]store.TimingPeriod{}
	for _, p := range all {
		key := stepOf(p.BuildID, p.From, all[len(all)-1].From) + p.Function
		sum := sums[key]
		inFlight := max(sum.InFlight, p.InFlight)
		sum.Merge(&p.Timing)
		sum.Function, sum.InFlight, sum.BuildID, sum.Spanned = p.Function, inFlight, p.BuildID, sum.Spanned+p.To.Sub(p.From)
		sums[key] = sum
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b store.TimingPeriod) int {
		return cmp.Or(a.From.Compare(b.From), cmp.Compare(a.Function, b.Function))
	})
}

func manyPeriodsMergeAlikeWithAndWithoutRollUp(t *testing.T, s *subject) {
	var rounds [3][]*store.Flush
	var m model
	for host := range 8 {
		a := newAgent(uint64(host), "shop", []string{"old", "new", "new", "new"}[host%4], fmt.Sprint("h", host/7), at(host))
		for i := range 30 {
			f := a.flush(9, 20*time.Second)
			// Some hosts are a round behind.
			round := min(i/10+host%2, 2)
			rounds[round], m.flushes = append(rounds[round], f), append(m.flushes, f)
		}
	}
	compare := func(stage string) {
		s.read(func(r store.Reader) {
			for _, scope := range []store.Scope{
				{Service: "shop"}, {Service: "shop", From: at(777), To: at(4999)}, {Service: "shop", BuildID: "new", From: at(600)}, {Service: "shop", Host: "h0"},
			} {
				q, what := query{Scope: scope}, fmt.Sprintf(" %s of %+v", stage, scope)
				s.matchesProfile(r, m, q)
				same(t, "traffic"+what, must(r.Traffic(scope)), mergeTraffic(m.traffic(q)))
				same(t, "timings"+what, must(r.Timings(scope)), mergeTimings(m.timings(q, false)))
				same(t, "history"+what, must(r.TimingHistory(scope)), mergeTimings(m.timings(q, true)))
			}
		})
	}
	s.add(rounds[0]...)
	s.rollUp()
	s.add(rounds[1]...)
	s.add(rounds[2]...)
	compare("partly rolled up")
	s.rollUp()
	compare("rolled up")
	s.matches(m, query{Scope: store.Scope{Service: "shop", From: at(1000), To: at(1500)}})
	m.cutoff = at(930)
	s.retain(m.cutoff)
	compare("after retention")

	// Whole minutes come from the rolled rows alone.
	m.cutoff = time.Time{}
	s.rollUp()
	s.sql("TRUNCATE TABLE {db}.samples")
	s.read(func(r store.Reader) { s.matchesProfile(r, m, shop) })
}

func manyLinksAreSampledWithoutBias(t *testing.T, s *subject) {
	const calls = 250_000
	rng := rand.New(rand.NewPCG(5, 6))
	out, in := newAgent(1, "shop", "spans", "h", start).empty(time.Hour), newAgent(2, "cart", "spans", "h", start).empty(time.Hour)
	var low int64
	for range calls {
		l := callgraph.Link{ID: rng.Int64(), End: at(5), Duration: time.Millisecond, Weight: 1}
		out.Links = append(out.Links, l)
		l.Served = true
		if in.Links = append(in.Links, l); l.ID < 1<<62 {
			low++
		}
	}
	s.add(out, in)
	s.read(func(r store.Reader) {
		c := must(r.RemoteCalls(shop.Scope))[0]
		same(t, "matched and estimated calls", []int64{c.Matched, c.Latency.Total(), int64(c.Total / time.Millisecond)}, []int64{low, 2 * low, 2 * low})
	})
}
