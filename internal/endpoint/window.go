package endpoint

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/probe/probe/internal/uprobe"
)

const (
	// tick is the longest between two looks at the events, the target and the
	// budget. The kernel wakes the monitor sooner if any is urgent.
	tick = 500 * time.Millisecond

	// A window opens once the budget has room for a random cost in this range, so
	// that windows do not fall in step with periodic traffic.
	minWindowCost = 8 * time.Millisecond
	maxWindowCost = 18 * time.Millisecond

	// After a window, its requests' ends are awaited up to this cost and time.
	maxDrainCost = 100 * time.Millisecond
	maxDrainTime = 30 * time.Second

	maxOverdraft = 100 * time.Millisecond
)

// window decides when requests are recorded. It is open for as long as the
// budget allows. Then it drains, with only the probes that end requests, and
// then there are no probes until the cost has been made up for.
type window struct {
	program   *program
	allowance *uprobe.Allowance
	drainCost time.Duration

	detachBegins, detachOthers func() // nil unless those probes are attached
	detaching                  sync.WaitGroup

	spent, room time.Duration
	wanted      time.Duration // the room that the next window waits for
	drainFrom   time.Time
	drainLimit  time.Duration // of spent
	// Probes that linger cost much after each window. The next then runs into debt
	// by as much, so that about half of the budget still buys measurements.
	shutAt, overdraft time.Duration

	mu       sync.Mutex // for what Flush uses
	since    int64      // from when open time is not yet in measured; 0 if shut
	measured time.Duration
}

func (w *window) isOpen() bool   { return w.detachBegins != nil }
func (w *window) draining() bool { return !w.isOpen() && w.detachOthers != nil }
func (w *window) mayOpen() bool  { return !w.isOpen() && w.room >= w.wanted }

func (w *window) drainIsOver() bool {
	return w.spent >= w.drainLimit || time.Since(w.drainFrom) >= maxDrainTime
}

func (w *window) settle() {
	w.spent = time.Duration(get(w.program.Spent))
	w.room = w.allowance.Settle(w.spent)
}

// enforce brings the budget up to date, and reports whether that ended a window.
func (w *window) enforce() bool {
	w.settle()
	if !w.isOpen() {
		return false
	}
	if w.room+w.overdraft > 0 && get(w.program.ClosedAt) == 0 {
		w.extend()
		return false
	}
	w.shut()
	w.wanted = minWindowCost + rand.N(maxWindowCost-minWindowCost)
	w.drainFrom, w.shutAt, w.drainLimit = time.Now(), w.spent, w.spent+w.drainCost
	set(w.program.Limit, int64(w.drainLimit))
	return true
}

// extend lets the probes spend the room, and what is added to it by the next tick.
func (w *window) extend() {
	earned := min(w.allowance.Limit()*float64(tick), float64(time.Hour))
	set(w.program.Limit, int64(w.spent+w.room+w.overdraft)+int64(earned))
}

// attach places the ends first, so that none is missed.
func (w *window) attach() (err error) {
	w.detaching.Wait()
	p := w.program
	if w.detachOthers == nil {
		if w.detachOthers, err = p.attacher.Attach(p.OnHit, p.others); err != nil {
			return err
		}
	}
	w.detachBegins, err = p.attacher.Attach(p.OnHit, p.begins)
	return err
}

func (w *window) open() {
	w.settle()
	if w.program.attacher.Lingers() && w.shutAt > 0 {
		w.overdraft = min(w.spent-w.shutAt, maxOverdraft)
	}
	w.extend()
	w.mu.Lock()
	defer w.mu.Unlock()
	set(w.program.ClosedAt, 0)
	w.since = monotonic()
}

// shut stops recording, if the kernel has not, and starts to remove the probes
// at which requests begin.
func (w *window) shut() {
	if !w.isOpen() {
		return
	}
	w.detaching.Go(w.detachBegins)
	w.detachBegins = nil
	w.mu.Lock()
	defer w.mu.Unlock()
	if get(w.program.ClosedAt) == 0 {
		set(w.program.ClosedAt, monotonic())
	}
	w.count()
	w.since = 0
}

// detach removes all probes of a window that is shut.
func (w *window) detach() {
	if w.detachOthers != nil {
		w.detachOthers()
		w.detachOthers = nil
	}
	w.detaching.Wait()
}

func (w *window) leave() {
	w.detach()
	if w.allowance != nil {
		w.settle()
		w.allowance.Leave()
	}
}

// nextStep returns the time until something may be due.
func (w *window) nextStep() time.Duration {
	if w.isOpen() {
		return tick
	}
	wait := time.Duration(min(float64(w.wanted-w.room)/w.allowance.Limit(), float64(tick)))
	if w.draining() {
		wait = min(wait, time.Since(w.drainFrom)/2)
	}
	return max(wait, 2*time.Millisecond)
}

func (w *window) count() {
	if w.since == 0 {
		return
	}
	until := get(w.program.ClosedAt)
	if until == 0 {
		until = monotonic()
	}
	if until > w.since {
		w.measured += time.Duration(until - w.since)
		w.since = until
	}
}

// takeMeasured returns for how long windows have been open since it last did.
func (w *window) takeMeasured() (measured time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count()
	measured, w.measured = w.measured, 0
	return measured
}
