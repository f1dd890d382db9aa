package uprobe

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/probe/probe/internal/process"
)

// ErrTooManyAllowances is the refusal of an Allowance past the limit.
var ErrTooManyAllowances = fmt.Errorf("%d runs of probe already measure this process's requests, which is the limit; wait for one to end", maxAllowances)

// Allowance is a share of a target's budget for probes that can be paused, such as those
// that count requests. It gets whatever the sessions that a user asked for do not spend.
// If it is Unasked itself, it has priority over Unasked sessions. Unlike a session, it must
// make up for all that it overspends.
type Allowance struct {
	slot     budgetSlot
	unasked  bool
	accounts []*account
	meter    costMeter
	settled  time.Time
}

// NewAllowance joins the budget of a process, with the meanings of Options. After
// any error but ErrTooManyAllowances the Allowance works, but takes no
// account of what others spend.
func NewAllowance(p *process.Process, budget float64, unasked bool) (*Allowance, error) {
	slot, err := claimSlotAmong(p, MaxSessions, numSlots, ErrTooManyAllowances)
	a := &Allowance{slot: slot, unasked: unasked, settled: time.Now()}
	a.accounts = accounts(cmp.Or(budget, DefaultBudget), unasked, a.slot.publish(spending{Unasked: unasked}))
	a.accounts[len(a.accounts)-1].hasPriority = unasked
	return a, err
}

// Settle takes what the probes have cost in all, and returns how much more they
// may cost right now, which is negative after overspending.
func (a *Allowance) Settle(spent time.Duration) time.Duration {
	now := time.Now()
	mine := spending{Total: spent, Unasked: a.unasked}
	a.meter.update(spent, now.Sub(a.settled))
	if a.unasked {
		mine.Rate = min(a.meter.rate, (1-sessionShare)*a.Limit())
	}
	slots := a.slot.publish(mine)
	room := time.Duration(math.MaxInt64)
	for _, account := range a.accounts {
		account.collect(slots, now.Sub(a.settled))
		room = min(room, account.burst-account.debt)
	}
	a.settled = now
	return room
}

// Limit is the rate, as a fraction of a core, at which what may be spent grows back.
func (a *Allowance) Limit() float64 { return a.accounts[len(a.accounts)-1].limit }

// Leave frees the Allowance's slot in the budget.
func (a *Allowance) Leave() { a.slot.release() }
