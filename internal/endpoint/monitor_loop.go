package endpoint

import (
	"cmp"
	"errors"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/uprobe"
)

const (
	// After a window, the probes that end requests stay until at most followedPart of its requests
	// are left for the scanner to follow, or until maxDrainTime or maxDrainCost.
	followedPart = 0.1
	maxDrainTime = 100 * time.Millisecond
	maxDrainCost = 20 * time.Millisecond
	// For requests that the scanner cannot follow, they stay up to this multiple of that cost.
	longDrainFactor = 3
	// The kernel's table holds twice maxInTable requests. Past maxInTable, the oldest are left to
	// the scanner.
	maxInTable = 4096
	// sweepEvery is short enough that the default budget cannot fill the table in between.
	sweepEvery = 2 * time.Second
)

// step does what is due, and returns how long the next step can wait. Probes are attached and
// detached outside the lock, because that can take an RCU grace period.
func (m *Monitor) step() (time.Duration, error) {
	if err := m.place(); err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	w := &m.window
	if err := m.restart(); err != nil {
		return 0, err
	}
	if err := m.advance(); err != nil {
		return 0, err
	}
	next, err := m.scan()
	if err == nil && m.aggregator.full() {
		if err = m.gather(); err == nil {
			m.aggregator.closePeriod()
		}
	}
	return min(max(time.Duration(min(next, w.due)-bpf.Now()), 0), tick), err
}

// place attaches the probes and opens a window, if it is time.
func (m *Monitor) place() error {
	w := &m.window
	if w.phase != waiting || bpf.Now() < w.due {
		return nil
	}
	if err := cmp.Or(m.prepareWindow(), w.attach()); errors.Is(err, uprobe.ErrRemoved) {
		w.giveUp()
		return nil
	} else if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	w.endingsAtOpen = m.reader.endings
	if w.pacer.affordsAll(w.allowance.Limit(), w.room) {
		w.countAll()
		m.timeline.begin(m.meter.read(), complete, 0, 0)
		m.reader.scanner.pause()
		return nil
	}
	w.sample()
	now := m.meter.read()
	length := int64(w.plan.length)
	w.due, w.slotEnd = now.at+length, max(w.slotEnd, now.at+length)
	m.timeline.begin(now, sample, w.slotEnd-w.covered-length, length)
	w.covered = w.slotEnd
	return nil
}

func (m *Monitor) prepareWindow() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.reader.prepareWindow()
}

// noteRemoval ends the timeline's window if the keeper has removed the probes, as it does while
// probe is stopped.
func (m *Monitor) noteRemoval() {
	removal := m.program.attacher.Removed()
	if removal == nil {
		return
	}
	now := m.meter.read()
	at := now.at - int64(time.Since(removal.At))
	if closed := get(m.program.ClosedAt); closed != 0 {
		at = min(at, closed)
	}
	m.timeline.closeAt(at, now)
	m.removed = true
	m.warn("requests were not counted for a while, and are estimated for that time: " + removal.Reason)
}

// restart starts again after the probes were taken away. The requests that were in
// flight then have ended at times that nobody saw.
func (m *Monitor) restart() error {
	m.noteRemoval()
	if !m.removed {
		return nil
	}
	m.removed = false
	m.window.giveUp()
	return m.reader.dropAll()
}

// advance leaves each phase that is over, and sets when the current one is due.
func (m *Monitor) advance() error {
	w := &m.window
	if w.phase == counting {
		w.settle()
		if w.room > reserve/2 && !w.closedByKernel() {
			return cmp.Or(m.continueCounting(), m.reader.readEvents())
		}
		m.shut()
	}
	if w.phase == sampling && (bpf.Now() >= w.due || w.closedByKernel()) {
		m.shut()
	}
	if w.phase == draining {
		if err := m.drain(); err != nil {
			return err
		}
	}
	if w.phase == resting {
		m.rest()
	}
	return m.reader.readEvents()
}

func (m *Monitor) continueCounting() error {
	w, r := &m.window, m.reader
	w.extend()
	if now := bpf.Now(); now >= w.due {
		// Stretches are kept short, so that the last one shows the requests just before a gap.
		m.timeline.split(m.meter.read())
		w.due, w.openedAt, w.spentAtOpen, w.endingsAtOpen = now+int64(tick), now, w.spent, r.endings
	}
	if time.Since(m.swept) < sweepEvery {
		return nil
	}
	m.swept = time.Now()
	open, err := r.sweep(true)
	if err == nil && len(open)+maxShared > maxInTable {
		slices.SortFunc(open, func(a, b record) int { return cmp.Compare(a.Start, b.Start) })
		_, err = r.adopt(open[:len(open)-maxInTable/2])
	}
	return err
}

// shut ends the open window.
func (m *Monitor) shut() {
	w, now := &m.window, m.meter.read()
	w.shut(now.at)
	m.timeline.closeAt(w.shutAt, now)
	m.timeline.split(now)
	w.allow(longDrainFactor * maxDrainCost)
}

// drain removes the last probes once they have seen most of the window's requests end.
func (m *Monitor) drain() error {
	w, r := &m.window, m.reader
	open, err := r.sweep(true)
	if err != nil {
		return err
	}
	w.settle()
	now := bpf.Now()
	waited, cost := time.Duration(now-w.shutAt), w.spent-w.spentAtShut
	few := float64(len(open)) <= followedPart*float64(r.endings-w.endingsAtOpen) && waited >= minWindow
	if len(open) > 0 && (few || waited >= maxDrainTime || cost >= maxDrainCost) {
		if open, err = r.adopt(open); err != nil {
			return err
		}
	}
	if len(open) > 0 && cost < longDrainFactor*maxDrainCost && waited < time.Minute {
		w.due = now + int64(max(waited/2, minWindow))
		return nil
	}
	w.remove(&w.detachOthers)
	r.drop(open)
	w.phase = resting
	return nil
}

// rest plans the next slot, once the last is over and there is room in the budget.
func (m *Monitor) rest() {
	w, now := &m.window, bpf.Now()
	w.due = max(w.slotEnd, now+int64(minSlot/10))
	if now < w.slotEnd || !w.probesGone() {
		return
	}
	w.settle()
	if w.room <= 0 {
		w.due = now + int64(min(float64(minWindow-w.room)/w.allowance.Limit(), float64(tick)))
		return
	}
	w.pacer.addOverhead(w.spent - w.spentAtShut + placingCost)
	w.planSlot(now)
}

// scan has the scanner do what is due, and returns when it next has work.
func (m *Monitor) scan() (int64, error) {
	w, r := &m.window, m.reader
	next := w.due
	if w.phase != counting {
		// A pass inside a short window would make the window longer.
		if bpf.Now() >= m.nextPass && (w.phase != sampling || w.plan.length > 4*m.passCost) {
			var cost time.Duration
			if err := r.withScanner(func() (err error) { cost, err = cpuTimeOf(r.scanner.pass); return err }); err != nil {
				return 0, err
			}
			m.passCost += (cost - m.passCost) / 8
			m.nextPass = bpf.Now() + int64(w.pacer.betweenPasses(time.Now(), m.passCost))
		}
		if w.phase != sampling || m.nextPass > bpf.Now() {
			next = m.nextPass
		}
	}
	var err error
	if bpf.Now() >= r.scanner.nextCheck {
		err = r.withScanner(r.scanner.checkDue)
	}
	return min(next, r.scanner.nextCheck), err
}

// cpuTimeOf returns the processor time that a call takes. On a crowded host the wall clock
// would also count other threads' turns.
func cpuTimeOf(call func() error) (time.Duration, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var before, after unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &before)
	err := call()
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &after)
	return time.Duration(after.Nano() - before.Nano()), err
}
