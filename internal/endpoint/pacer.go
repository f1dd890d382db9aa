package endpoint

import (
	"math/rand/v2"
	"time"
)

const (
	// reserve is the part of the budget that counting every request leaves unspent, so that the
	// first windows need not wait for the budget to refill.
	reserve = 10 * time.Millisecond

	// Time is divided into slots, with one window in each. Slots are short at first, to locate a
	// burst well. They grow the longer sampling lasts, because placing the probes costs probe most
	// of a millisecond.
	minSlot, maxSlot = 100 * time.Millisecond, time.Second
	slotGrowth       = 1.0 / 100
	minWindow        = time.Millisecond
	// maxWindowCost bounds a window that is lengthened because its probes are slow to remove.
	maxWindowCost = 100 * time.Millisecond

	// The scanner makes this many passes in a slot, within this fraction of a core.
	passesPerSlot = 6
	scanBudget    = 0.005
)

// pacer plans windows from what earlier ones cost. A window's place and length depend on nothing
// that happens in its own slot, so each request has a known chance to be seen.
type pacer struct {
	since time.Time // when sampling began
	// cost and length are decaying sums over the windows so far: each counts half as much as the
	// next. overhead is a like mean of the cost after a window, while its probes were being removed.
	cost, length, overhead float64
}

// newPacer starts from what counting every request has just cost over some time. That gets little
// weight, since a burst may have filled only the end of that time.
func newPacer(now time.Time, cost, length time.Duration) pacer {
	return pacer{since: now, cost: float64(cost) / float64(max(length, minWindow)) * float64(minWindow), length: float64(minWindow)}
}

func (p *pacer) addWindow(cost, length time.Duration) {
	p.cost, p.length = p.cost/2+float64(cost), p.length/2+float64(length)
}

func (p *pacer) addOverhead(cost time.Duration) { p.overhead = (p.overhead + float64(cost)) / 2 }

// demand is the fraction of a core that probes would cost if they stayed.
func (p *pacer) demand() float64 { return p.cost / p.length }

func (p *pacer) slot(now time.Time) time.Duration {
	return min(max(time.Duration(slotGrowth*float64(now.Sub(p.since))), minSlot), maxSlot)
}

// affordsAll reports whether every request can be counted again.
func (p *pacer) affordsAll(limit float64, room time.Duration) bool {
	return p.demand() < limit && room > reserve+reserve/2
}

// slotPlan is one slot, and the window in it.
type slotPlan struct {
	slot, offset, length time.Duration
	cost                 time.Duration // that the window is expected to have
}

// next plans a slot. It spends faster than the limit while more than the reserve is left, and slower
// while less is. So monitors that share a budget divide it between them.
func (p *pacer) next(now time.Time, limit float64, room time.Duration) slotPlan {
	rate := limit * min(max(float64(room)/float64(reserve), 0.25), 2)
	slot, demand := jitter(float64(p.slot(now))), max(p.demand(), 1e-9)
	// At least half of what is spent should go on the window, and not on its overhead.
	cost := max(min(rate*slot-p.overhead, demand*slot), min(p.overhead, float64(maxWindowCost), demand*float64(maxSlot)))
	length := max(cost/demand, float64(minWindow))
	slot = min(max(slot, length, (length*demand+p.overhead)/max(rate, limit)), float64(time.Hour))
	return slotPlan{time.Duration(slot), time.Duration(rand.Float64() * (slot - length)), time.Duration(length), time.Duration(length * demand)}
}

// betweenPasses returns the time from one pass of the scanner to the next.
func (p *pacer) betweenPasses(now time.Time, passCost time.Duration) time.Duration {
	return time.Duration(jitter(max(float64(p.slot(now))/passesPerSlot, float64(passCost)/scanBudget)))
}

// jitter varies a time by a fifth either way, so that no period in the load keeps step with it.
func jitter(mean float64) float64 { return mean * (0.8 + 0.4*rand.Float64()) }
