package uprobe

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

func TestHotFunctionTripsTheBudgetAndOthersGoOn(t *testing.T) {
	x := launch(t, buildTimed(t, fixture.Default))
	s := x.probe(t, Options{}, "main.sleeper", "main.endsInCall")
	x.do(t, "hot", 0)
	fixture.Eventually(t, "the hot function's probes are gone", func() bool { return x.breakpoints(x.functions("main.endsInCall")...) == 0 })
	x.do(t, "sleep", 10)
	results := finish(s)
	checkCounts(t, results[0], allTimed(10))
	if hot := results[1]; hot.Stop.Cause != OverBudget || !strings.Contains(hot.Stop.Reason, "2% of a core") || hot.Cost < burst {
		t.Errorf("stopped at a cost of %v: %+v", hot.Cost, hot.Stop)
	}
}

func TestSessionsShareOneBudget(t *testing.T) {
	x := launch(t, buildTimed(t, fixture.Default))
	// The first has no limit of its own, and spends what the second may.
	x.probe(t, Options{Budget: unlimited}, "main.frameless")
	second := x.probe(t, Options{}, "main.sleeper")
	x.do(t, "hot", 0)
	fixture.Eventually(t, "the second session sees the first one's cost", func() bool {
		second.mu.Lock()
		defer second.mu.Unlock()
		return second.accounts[0].debt == burst
	})
	if r := must(second.Progress())[0]; r.Stop.Cause != 0 {
		t.Errorf("the cheap function was dropped for the costly one: %+v", r.Stop)
	}
}

// simulate runs sessions of one function each, at steady rates, and returns
// which were dropped and what all cost together.
func simulate(rates []float64, unasked bool, total time.Duration) (dropped []bool, spent time.Duration) {
	const step = 10 * time.Millisecond
	var slots [numSlots]spending
	meters, books := make([]costMeter, len(rates)), make([][]*account, len(rates))
	dropped = make([]bool, len(rates))
	for i := range rates {
		books[i] = accounts(DefaultBudget, unasked, &slots)
	}
	for steps := total / step; steps > 0 && slices.Contains(dropped, false); steps-- {
		for i, rate := range rates {
			if dropped[i] {
				continue
			}
			cost := time.Duration(rate * float64(step))
			spent += cost
			meters[i].update(meters[i].total+cost, step)
			slots[i] = spending{meters[i].total, meters[i].rate, meters[i].rate, unasked}
			for _, a := range books[i] {
				dropped[i] = a.settle(&slots, i, step) || dropped[i]
			}
			if dropped[i] {
				slots[i].Rate, slots[i].Costliest = 0, 0
			}
		}
	}
	return dropped, spent
}

func TestBudgetBoundsTheCostAndDropsOnlyTheCostliest(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		unasked, limit, allowance := random.IntN(2) == 0, DefaultBudget, burst
		if unasked {
			limit, allowance = 0.005, unaskedBurst
		}
		rates, sum := make([]float64, 1+random.IntN(MaxSessions)), 0.0
		for i := range rates {
			rates[i] = limit * random.ExpFloat64() * random.Float64()
			sum += rates[i]
		}
		const total = 100 * time.Second
		dropped, spent := simulate(rates, unasked, total)
		if most := time.Duration(1.02*limit*float64(total)) + allowance; spent > most {
			t.Fatalf("rates %v cost %v, over %v", rates, spent, most)
		}
		for i := range rates {
			for j := range rates {
				if dropped[i] && (sum < limit || !dropped[j] && rates[j] > 1.05*rates[i]) {
					t.Fatalf("of rates %v under a limit of %v, dropped %v", rates, limit, dropped)
				}
			}
		}
	}
}

// The allowance here would spend any amount, as the probes on a busy server's requests do.
func TestUnaskedTimingsGiveWayToRequests(t *testing.T) {
	t.Parallel()
	const step, total, limit = 10 * time.Millisecond, 200 * time.Second, DefaultBudget * unaskedShare
	for _, c := range []struct {
		part             float64 // of the unasked limit, that the session costs
		unasked, dropped bool
	}{{0.15, true, false}, {0.3, true, true}, {0.9, true, true}, {3.5, false, false}} {
		var slots [numSlots]spending
		var timings, requests costMeter
		sessionBooks, allowanceBooks := accounts(DefaultBudget, c.unasked, &slots), accounts(DefaultBudget, true, &slots)
		allowanceBooks[1].hasPriority = true
		dropped := false
		for range total / step {
			room := time.Hour
			for _, a := range allowanceBooks {
				a.collect(&slots, step)
				room = min(room, a.burst-a.debt)
			}
			requests.update(requests.total+max(room, 0), step)
			slots[MaxSessions] = spending{Total: requests.total, Rate: min(requests.rate, (1-sessionShare)*limit), Unasked: true}
			if slots[0].Rate = 0; !dropped {
				timings.update(timings.total+time.Duration(c.part*limit*float64(step)), step)
				slots[0] = spending{timings.total, timings.rate, timings.rate, c.unasked}
				for _, a := range sessionBooks {
					dropped = a.settle(&slots, 0, step) || dropped
				}
			}
		}
		part := func(spent time.Duration) float64 { return float64(spent) / float64(total) / limit }
		if dropped != c.dropped || c.unasked && (part(requests.total) < 1-sessionShare || part(requests.total+timings.total) > 1.05) {
			t.Errorf("%+v: dropped is %v; requests got %.2f of the limit, and timings %.2f", c, dropped, part(requests.total), part(timings.total))
		}
	}
}
