package uprobe

import (
	"math"
	"time"
)

const (
	// DefaultBudget is the fraction of one core that all probes on a target may
	// cost it. They may exceed that for a while, by at most burst.
	DefaultBudget = 0.02
	burst         = 200 * time.Millisecond

	// Probes that the user did not ask for have this part of the budget.
	unaskedShare = 0.25
	unaskedBurst = 20 * time.Millisecond

	// Within that part, counting requests has priority. Sessions are sure of this much of it.
	sessionShare = 0.2

	// rateWindow is the time constant over which rates of cost are averaged.
	rateWindow = time.Second
)

// spending is what one session's probes cost their target. Rates are fractions
// of a core.
type spending struct {
	Total     time.Duration // ever
	Rate      float64       // of the functions that are still probed
	Costliest float64       // the rate of the costliest of those
	Unasked   bool
}

// costMeter follows one function's cost.
type costMeter struct {
	total time.Duration
	rate  float64
}

func (m *costMeter) update(total, elapsed time.Duration) {
	if elapsed > 0 {
		kept := math.Exp(-float64(elapsed) / float64(rateWindow))
		m.rate = kept*m.rate + (1-kept)*float64(total-m.total)/float64(elapsed)
		m.total = total
	}
}

// account is a leaky bucket that some sessions' costs flow into.
type account struct {
	limit       float64
	burst       time.Duration
	unaskedOnly bool
	// hasPriority marks the account of an Allowance that has priority over sessions. It is
	// charged for their costs only up to sessionCredit, which grows by their sessionShare of the
	// limit. Sessions that spend more are ended by their own accounts.
	hasPriority   bool
	sessionCredit time.Duration
	debt          time.Duration
	seen          [numSlots]time.Duration // each slot's Total at the last settlement
}

// accounts returns those that a session must stay within.
func accounts(budget float64, unasked bool, slots *[numSlots]spending) []*account {
	all := []*account{{limit: budget, burst: burst}}
	if unasked {
		all = append(all, &account{limit: budget * unaskedShare, burst: unaskedBurst, unaskedOnly: true})
	}
	for _, a := range all {
		for i, s := range slots {
			a.seen[i] = s.Total
		}
	}
	return all
}

// settle brings the account up to date, and reports whether the session in slot
// mine must give up its costliest function: the burst is spent, the cost is
// still above the limit, and no other session has a costlier one.
func (a *account) settle(slots *[numSlots]spending, mine int, elapsed time.Duration) bool {
	rate, costliest := a.collect(slots, elapsed)
	a.debt = min(a.debt, a.burst)
	return a.debt == a.burst && rate > a.limit && slots[mine].Costliest == costliest
}

// collect adds what the slots have spent since it last ran, and returns the sum
// of their rates and the rate of their costliest function.
func (a *account) collect(slots *[numSlots]spending, elapsed time.Duration) (rate, costliest float64) {
	var bySessions, byAllowances time.Duration
	var allowanceRate float64
	for i, s := range slots {
		spent := max(s.Total-a.seen[i], 0)
		a.seen[i] = s.Total
		switch {
		case a.unaskedOnly && !s.Unasked:
		case i < MaxSessions:
			bySessions, rate, costliest = bySessions+spent, rate+s.Rate, max(costliest, s.Costliest)
		default:
			byAllowances, allowanceRate = byAllowances+spent, allowanceRate+s.Rate
		}
	}
	if a.unaskedOnly { // a session that the user asked for is never ended for an allowance
		rate += min(allowanceRate, (1-sessionShare)*a.limit)
	}
	income := time.Duration(a.limit * float64(elapsed))
	if a.hasPriority {
		// A quiet session publishes its cost seldom, so its credit may build up for that long.
		most := time.Duration(sessionShare * a.limit * float64(max(elapsed, checkQuietEvery)))
		a.sessionCredit = min(a.sessionCredit+time.Duration(sessionShare*float64(income)), most)
		bySessions = min(bySessions, a.sessionCredit)
		a.sessionCredit -= bySessions
	}
	a.debt = max(a.debt+bySessions+byAllowances-income, 0)
	return rate, costliest
}
