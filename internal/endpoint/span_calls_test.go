package endpoint

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
)

// joined pairs links as the store does, and estimates the calls of each kind.
func joined(t *testing.T, reports []SpanReport) map[string]int64 {
	type end struct {
		service string
		callgraph.Link
	}
	ends := map[bool]map[int64]end{false: {}, true: {}}
	for _, r := range reports {
		for _, l := range r.Links {
			if l.ID < 0 || l.Weight&(l.Weight-1) != 0 || l.ID > math.MaxInt64/l.Weight {
				t.Fatalf("%+v should not have been kept", l)
			}
			if _, twice := ends[l.Served][l.ID]; twice && !l.Served {
				t.Fatalf("%+v was given twice", l)
			}
			ends[l.Served][l.ID] = end{r.Service, l}
		}
	}
	calls := map[string]int64{}
	for id, a := range ends[false] {
		if b, found := ends[true][id]; found {
			calls[fmt.Sprintf("%s|%s|%s > %s|%s", a.service, a.Endpoint, a.Function, b.service, b.Endpoint)] += max(a.Weight, b.Weight)
		}
	}
	return calls
}

func tracedSpan(service string, kind SpanKind, id, parent int, name, function string) Span {
	s := spanOf(service, kind, 1, id, parent, second(1))
	s.Name, s.Function = name, function
	return s
}

func TestLinksDoNotDependOnTheOrderOfArrival(t *testing.T) {
	t.Parallel()
	trace := []Span{
		tracedSpan("front", SpanServer, 1, 0, "buy", "front.buy"),
		tracedSpan("front", SpanClient, 2, 1, "", ""),
		tracedSpan("cart", SpanServer, 3, 2, "checkout", ""),
		tracedSpan("cart", SpanInternal, 4, 3, "", "cart.outer"),
		tracedSpan("cart", SpanInternal, 5, 4, "", "cart.charge"),
		tracedSpan("cart", SpanInternal, 6, 5, "", ""),
		tracedSpan("cart", SpanClient, 7, 6, "", ""),
		tracedSpan("pay", SpanServer, 8, 7, "charge", ""),
		tracedSpan("cart", SpanClient, 9, 3, "", ""), // front.buy is above its server span
		tracedSpan("stock", SpanServer, 10, 9, "count", ""),
		tracedSpan("cart", SpanClient, 11, 4, "", "cart.own"),
		tracedSpan("stock", SpanServer, 12, 11, "hold", ""),
		tracedSpan("pay", SpanStorage, 13, 8, "", ""),
		tracedSpan("db", SpanServer, 14, 13, "select", ""),
		tracedSpan("pay", SpanInternal, 15, 8, "", "pay.ask"), // two calls without client spans
		tracedSpan("bank", SpanServer, 16, 15, "debit", ""),
		tracedSpan("bank", SpanServer, 17, 15, "debit", ""),
		tracedSpan("mail", SpanInternal, 18, 4, "", "mail.consume"), // under no server span of its own
		tracedSpan("mail", SpanClient, 19, 18, "", ""),
		tracedSpan("smtp", SpanServer, 20, 19, "send", ""),
	}
	want := map[string]int64{
		"front|buy|front.buy > cart|checkout":    1,
		"cart|checkout|cart.charge > pay|charge": 1,
		"cart|checkout| > stock|count":           1,
		"cart|checkout|cart.own > stock|hold":    1,
		"pay|charge|pay.ask > bank|debit":        2,
		"mail||mail.consume > smtp|send":         1,
	}
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		spans := slices.Concat(trace, trace[random.IntN(len(trace)):]) // some are sent twice
		random.Shuffle(len(spans), func(i, j int) { spans[i], spans[j] = spans[j], spans[i] })
		// The start varies so that a generation of recent spans ends at every point.
		here, elsewhere, now := spansFrom(second(0)), spansFrom(second(0)), 40+20*random.Float64()
		here.Add([]Span{serverSpan(2, "/a", second(0))}, second(0))
		var reports []SpanReport
		for _, span := range spans {
			to := here
			if span.Service == "stock" {
				to = elsewhere
			}
			now += 0.5
			if to.Add([]Span{span}, second(now)); random.IntN(3) == 0 {
				reports = append(reports, to.Take(second(now), random.IntN(2) == 0)...)
			}
		}
		reports = slices.Concat(reports, here.Take(second(now), false), elsewhere.Take(second(now), false), here.Take(second(100), false))
		if diff := cmp.Diff(want, joined(t, reports)); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}
		if n := requestCounts(reports, "bank")["debit"]; n != 2 {
			t.Fatalf("seed %d: %d requests, want 2", seed, n)
		}
	}
}

func TestACallWaitsForItsAncestorsOnlySoLong(t *testing.T) {
	orphan := []Span{tracedSpan("cart", SpanClient, 3, 2, "", ""), tracedSpan("cart", SpanInternal, 2, 1, "", "cart.charge")}
	s := spansFrom(second(0))
	s.Add(orphan, second(1))
	if got := s.Take(second(30), true); got != nil {
		t.Errorf("a query gave %+v", got)
	}
	held := spansFrom(second(0))
	held.Add(orphan, second(1))
	for _, got := range [][]SpanReport{s.Take(second(31), false), held.Drain(second(2))} {
		if len(got) != 1 || len(got[0].Links) != 1 || got[0].Links[0].Function != "cart.charge" || got[0].Links[0].Endpoint != "" {
			t.Errorf("got %+v, want the call with its function", got)
		}
	}
}

func TestSpansThatAreEachOthersParentsEnd(t *testing.T) {
	s := spansFrom(second(0))
	s.Add([]Span{tracedSpan("a", SpanClient, 1, 2, "", ""), tracedSpan("a", SpanInternal, 2, 1, "", "")}, second(1))
	if got := s.Take(second(2), false); len(got) != 1 || len(got[0].Links) != 1 {
		t.Errorf("got %+v, want one link", got)
	}
}

func TestEndsThatShareASpanID(t *testing.T) {
	spans := []Span{tracedSpan("a", SpanServer, 1, 0, "buy", ""), tracedSpan("a", SpanClient, 2, 1, "", ""), tracedSpan("b", SpanServer, 2, 1, "pay", "")}
	s := spansFrom(second(0))
	s.Add(slices.Concat(spans, spans), second(1))
	reports := s.Drain(second(2))
	if calls, n := joined(t, reports), requestCounts(reports, "b")["pay"]; calls["a|buy| > b|pay"] != 1 || n != 1 {
		t.Errorf("calls %v and %d requests, want one of each", calls, n)
	}
}

func TestLinkIDsAreFixed(t *testing.T) {
	if got := linkID([16]byte{1, 15: 2}, [8]byte{3, 7: 4}); got != 6624851032154547886 {
		t.Errorf("the hash is %d, so links no longer join those of other releases", got)
	}
}

// The ids, and so the estimates, are the same in every run.
func TestWeightsEstimateTheCalls(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name                        string
		seconds, perSecond, callers int
		mostLinks                   int
	}{
		{"steady", 180, 250, 1, 4500},
		{"burst", 1, 40_000, 1, 1000},
		{"many callers", 1, 60_000, 100, maxLinks},
	} {
		s, trace, links := spansFrom(second(0)), 0, 0
		var reports []SpanReport
		call := func(function, endpoint string, at float64) {
			trace++
			client, server := spanOf("a", SpanClient, trace, 1, 0, second(at)), spanOf("b", SpanServer, trace, 2, 1, second(at))
			client.Function, server.Name = function, endpoint
			s.Add([]Span{server, client}, second(at))
		}
		for at := range c.seconds {
			call("rare", "rare", float64(at))
			for i := range c.perSecond {
				call(word(i%c.callers), word(i%c.callers), float64(at))
			}
			if at%10 == 9 {
				reports = append(reports, s.Take(second(float64(at)), false)...)
			}
		}
		reports = append(reports, s.Drain(second(float64(c.seconds)))...)
		for _, r := range reports {
			if r.Service == "a" {
				links += len(r.Links)
			}
		}
		calls, total := joined(t, reports), int64(0)
		for _, n := range calls {
			total += n
		}
		ratio, rare := float64(total)/float64(trace), calls["a||rare > b|rare"]
		if math.Abs(ratio-1) > 0.15 || links > c.mostLinks+c.seconds || rare != int64(c.seconds) {
			t.Errorf("%s: %d links stand for %.2f of the calls, with %d of %d rare ones", c.name, links, ratio, rare, c.seconds)
		}
	}
}
