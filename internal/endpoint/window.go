package endpoint

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/uprobe"
)

const (
	// tick is the longest time between two checks of the events, the target and the budget. The
	// kernel wakes the monitor sooner if any is urgent.
	tick = 500 * time.Millisecond
	// placingCost is charged for each window: to place and remove a probe, the kernel
	// locks the target's mappings and interrupts its threads to flush their TLBs.
	placingCost = 50 * time.Microsecond
)

// phase is what the probes are doing. They count every request for as long as the budget
// allows. From then on each slot of time goes through the other phases, in this order.
type phase uint8

const (
	counting phase = iota
	waiting        // for the slot's window; no probe is in place
	sampling       // in the window
	draining       // only the probes that end requests are in place
	resting        // until the slot is over, and the probes have gone
)

// window places the probes, and accounts for their cost.
type window struct {
	program   *program
	allowance *uprobe.Allowance
	phase     phase

	detachBegins, detachOthers func() // nil unless those probes are attached
	detaching                  sync.WaitGroup
	pendingDetaches            atomic.Int32 // how many of those calls have not returned

	placing time.Duration // charged so far
	spent   time.Duration // by the probes' hits
	room    time.Duration // left in the budget

	pacer pacer
	plan  slotPlan
	// All times here are of CLOCK_MONOTONIC. due is when the phase ends, if a time ends it, and
	// covered is the end of the last slot that had a window.
	due, covered, slotEnd int64
	// While every request is counted, each tick is treated as the opening of a new window.
	openedAt, shutAt int64
	spentAtOpen      time.Duration
	spentAtShut      time.Duration
	endingsAtOpen    int
}

func (w *window) isOpen() bool { return w.phase == counting || w.phase == sampling }

// closedByKernel reports whether the BPF program has ended the window because of its cost.
func (w *window) closedByKernel() bool { return get(w.program.ClosedAt) != 0 }

// probesGone reports whether no probe is left in the target. A uprobe_multi link removes all its
// probes at once and only then waits for a grace period, so its detaching need not be awaited.
func (w *window) probesGone() bool {
	return !w.program.attacher.Lingers() || w.pendingDetaches.Load() == 0
}

// settle reports what has been spent to the shared budget, and updates room.
func (w *window) settle() {
	w.spent = time.Duration(get(w.program.Spent))
	w.room = w.allowance.Settle(w.spent + w.placing)
}

// allow lets the probes spend this much more. Past that, the kernel closes the window if it is open,
// and wakes the monitor.
func (w *window) allow(cost time.Duration) { set(w.program.Limit, int64(w.spent+cost)) }

// attach places the probes that end requests first, so that no end is missed.
func (w *window) attach() (err error) {
	p := w.program
	w.placing += placingCost
	if w.detachOthers, err = p.attacher.Attach(p.OnHit, p.others); err != nil {
		return err
	}
	w.detachBegins, err = p.attacher.Attach(p.OnHit, p.begins)
	return err
}

// countAll opens a window that lasts while the budget does.
func (w *window) countAll() {
	w.settle()
	w.extend()
	w.open(counting)
}

// extend lets the probes spend the room, and what is added to it by the next tick.
func (w *window) extend() {
	earned := min(w.allowance.Limit()*float64(tick), float64(time.Hour))
	w.allow(w.room - reserve + time.Duration(earned))
}

// sample opens the planned window. The kernel closes it early only if it costs far more than
// expected.
func (w *window) sample() {
	w.settle()
	w.allow(max(w.room, 0) + 2*w.plan.cost)
	w.open(sampling)
}

func (w *window) open(p phase) {
	set(w.program.ClosedAt, 0)
	w.phase, w.openedAt, w.spentAtOpen = p, bpf.Now(), w.spent
}

// shut stops recording, unless the kernel already has, and starts to remove the probes at which
// requests begin.
func (w *window) shut(now int64) {
	w.shutAt = get(w.program.ClosedAt)
	if w.shutAt == 0 || w.shutAt > now {
		w.shutAt = now
		set(w.program.ClosedAt, now)
	}
	w.remove(&w.detachBegins)
	w.settle()
	if cost, length := w.spent-w.spentAtOpen, time.Duration(now-w.openedAt); w.phase == sampling {
		w.pacer.addWindow(cost, length)
	} else {
		w.pacer, w.covered, w.slotEnd = newPacer(time.Now(), cost, length), w.shutAt, w.shutAt
	}
	w.phase, w.spentAtShut = draining, w.spent
}

// giveUp ends the slot, whose probes have been taken away.
func (w *window) giveUp() {
	now := bpf.Now()
	if w.isOpen() {
		w.shut(now)
	}
	w.remove(&w.detachBegins)
	w.remove(&w.detachOthers)
	w.phase, w.slotEnd = resting, now
}

// remove starts to detach some probes, if they are attached.
func (w *window) remove(detach *func()) {
	if call := *detach; call != nil {
		*detach = nil
		w.pendingDetaches.Add(1)
		w.detaching.Go(func() {
			call()
			w.pendingDetaches.Add(-1)
		})
	}
}

// planSlot begins a slot now.
func (w *window) planSlot(now int64) {
	w.plan = w.pacer.next(time.Now(), w.allowance.Limit(), w.room)
	w.phase, w.due, w.slotEnd = waiting, now+int64(w.plan.offset), now+int64(w.plan.slot)
}

// leave removes all probes, and gives up the monitor's place in the shared budget.
func (w *window) leave() {
	w.remove(&w.detachBegins)
	w.remove(&w.detachOthers)
	w.detaching.Wait()
	if w.allowance != nil {
		w.settle()
		w.allowance.Leave()
	}
}
