package contract

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func linksJoinInAnyOrder(t *testing.T, s *subject) {
	rng := rand.New(rand.NewPCG(3, 4))
	services := []string{"shop", "cart", "mail"}
	ends := map[string][]callgraph.Link{}
	scope := store.Scope{Service: "shop", From: at(3500), To: at(3800)}
	sums := map[string]*callgraph.RemoteCall{}
	for range 2000 {
		caller, callee := services[rng.IntN(3)], services[rng.IntN(3)]
		out := callgraph.Link{
			ID: rng.Int64N(1 << 60), End: at(3400 + rng.IntN(500)), Duration: time.Duration(rng.IntN(1e9)),
			Endpoint: fmt.Sprint("GET /", rng.IntN(2)), Function: []string{"", "main.call"}[rng.IntN(2)], Weight: 1 << rng.IntN(3), Failed: rng.IntN(2) == 0,
		}
		// The callee's clock is behind.
		in := callgraph.Link{
			ID: out.ID, Served: true, End: out.End.Add(-time.Minute), Duration: time.Duration(rng.IntN(1e9)),
			Endpoint: fmt.Sprint("POST /", rng.IntN(2)), Weight: 1 << rng.IntN(3), Failed: rng.IntN(5) == 0,
		}
		outs, ins := rng.IntN(3), rng.IntN(3) // how often each end arrives
		ends[caller] = append(ends[caller], slices.Repeat([]callgraph.Link{out}, outs)...)
		ends[callee] = append(ends[callee], slices.Repeat([]callgraph.Link{in}, ins)...)
		if outs == 0 || ins == 0 || caller != "shop" || callee == "shop" || out.End.Before(scope.From) || !out.End.Before(scope.To) {
			continue
		}
		key := fmt.Sprint(out.Endpoint, out.Function, callee, in.Endpoint)
		if sums[key] == nil {
			sums[key] = &callgraph.RemoteCall{
				CallerService: caller, CallerEndpoint: out.Endpoint, CallerFunction: out.Function, CalleeService: callee, CalleeEndpoint: in.Endpoint, Latency: callgraph.Histogram{},
			}
		}
		c, weight := sums[key], max(out.Weight, in.Weight)
		c.Matched++
		c.Latency[callgraph.BucketOf(out.Duration)] += weight
		c.Total += time.Duration(weight) * out.Duration
		c.Served += time.Duration(weight) * min(out.Duration, in.Duration)
		c.Max, c.LastSeen = max(c.Max, out.Duration), latest(c.LastSeen, out.End)
		if in.Failed {
			c.Errors += weight
		}
	}
	for i, service := range services {
		a, links := newAgent(uint64(i), service, "spans", "h", start), ends[service]
		rng.Shuffle(len(links), func(i, j int) { links[i], links[j] = links[j], links[i] })
		for some := range slices.Chunk(links, 700) {
			f := a.empty(time.Hour)
			f.Links = some
			s.add(f)
		}
	}
	var want []callgraph.RemoteCall
	for _, c := range sums {
		want = append(want, *c)
	}
	slices.SortFunc(want, func(a, b callgraph.RemoteCall) int { return int(b.Total - a.Total) })
	s.read(func(r store.Reader) { same(t, "calls", must(r.RemoteCalls(scope)), want) })

	s.write(func(w store.Writer) { check(w.Retain(at(3900).Add(store.KeepLinks), 30*24*time.Hour)) })
	s.read(func(r store.Reader) { same(t, "calls a day later", must(r.RemoteCalls(shop.Scope)), nil) })
}
