package uprobe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/panics"
)

// Cause is why a function is no longer probed.
type Cause uint8

// The causes. The zero Cause is that of a function that still is.
const (
	Expired Cause = iota + 1
	Requested
	TargetEnded
	OverBudget
	Failed
	Removed // by the keeper
)

// Stop is a cause, and its explanation for the user.
type Stop struct {
	Cause  Cause
	Reason string
}

const (
	// checkEvery is the longest that a session goes without looking at its target
	// and at other sessions. Its own costs wake it sooner.
	checkEvery = 500 * time.Millisecond
	// checkQuietEvery replaces it for an endless session that is quiet.
	checkQuietEvery = 5 * time.Second
	sweepEvery      = time.Minute
)

// supervise enforces the limits until no function is left.
func (s *Session) supervise(deadline time.Time) {
	defer close(s.done)
	var record ringbuf.Record
	pause := checkEvery
	for live := true; live; {
		if !s.opts.Endless {
			pause = min(pause, checkEvery, time.Until(deadline))
		}
		s.wakeups.SetDeadline(time.Now().Add(pause))
		err := s.wakeups.ReadInto(&record)
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ringbuf.ErrFlushed) {
			err = nil
		}
		err = errors.Join(err, s.failureLog.drain())

		s.mu.Lock()
		// The checks read the target's memory and files, which it can make say anything.
		if err := panics.Catch(func() error { pause = s.check(deadline, err); return nil }); err != nil {
			s.end(Stop{Failed, err.Error()}, s.active()...)
		}
		live = len(s.active()) > 0
		s.mu.Unlock()
	}
	s.detachAll()
}

// check ends what must end, given any error from the wait for the kernel. It returns
// how soon to check again.
func (s *Session) check(deadline time.Time, err error) (pause time.Duration) {
	s.noticeRemoval()
	if s.hasNative() {
		err = errors.Join(err, s.probeNewCallers())
		s.endIfLibraryMoved()
	}
	if err != nil {
		s.end(Stop{Failed, fmt.Sprintf("waiting for the kernel: %v", err)}, s.active()...)
	}
	if !s.image.Process.Alive() {
		s.end(Stop{TargetEnded, "the process ended"}, s.active()...)
	}
	if !s.opts.Endless && !time.Now().Before(deadline) {
		s.end(Stop{Cause: Expired}, s.active()...)
	}
	pause = checkEvery
	if s.enforceBudget() {
		pause = checkQuietEvery
	}
	if s.opts.Endless && time.Since(s.swept) > sweepEvery {
		s.sweep()
		s.swept = time.Now()
	}
	return min(pause, s.unprobeChildren())
}

// endIfLibraryMoved ends the timing of functions in libraries once a probe has been hit at
// an unknown address. The kernel probes a file wherever it is mapped, and such hits cannot be
// charged to any function.
func (s *Session) endIfLibraryMoved() {
	var strays uint64
	if s.objects.Strays.Get(&strays) == nil && strays > 0 {
		ids := slices.DeleteFunc(s.active(), func(id int) bool { return !s.functions[id].inLibrary })
		s.end(Stop{Failed, "a probed library was loaded again, at another address; trace the function anew"}, ids...)
	}
}

// active returns the functions that are being timed.
func (s *Session) active() (ids []int) {
	for id := range s.functions {
		if s.phases[id] == bpf.TimerPhasePHASE_ON {
			ids = append(ids, id)
		}
	}
	return ids
}

// noticeRemoval ends all timing as of the moment when the keeper removed the probes,
// if it has.
func (s *Session) noticeRemoval() bool {
	removal := s.keeper.removed()
	if removal != nil {
		s.endAt(removal.At, Stop{Removed, removal.Reason}, s.active())
	}
	return removal != nil
}

// end stops timing functions, and starts to remove their probes.
func (s *Session) end(why Stop, ids ...int) {
	if now := time.Now(); !s.noticeRemoval() {
		s.endAt(now, why, ids)
	}
}

func (s *Session) endAt(now time.Time, why Stop, ids []int) {
	if len(ids) == 0 {
		return
	}
	// Which calls were abandoned can be told only while returns are still seen.
	var err error
	if why.Cause != Removed {
		s.setPhase(bpf.TimerPhasePHASE_CLOSING, ids...)
		err = panics.Catch(func() error { return s.findAbandoned(ids) })
	}
	s.setPhase(bpf.TimerPhasePHASE_OFF, ids...)
	_ = s.chargeCallersToActive() // only replaces entries, which cannot fail for want of room
	for _, id := range ids {
		f := s.functions[id]
		f.to, f.stop = now, why
		s.closing.Go(f.links.close)
		f.links = nil
		if err != nil {
			f.warn(fmt.Sprintf("calls that panicked may be counted as in flight: %v", err))
		}
	}
}

func (s *Session) counters() (counters [MaxFunctions]bpf.TimerCounters) {
	// This only copies from memory that is shared with the kernel.
	_ = s.objects.Counters.Get(&counters)
	return counters
}

// enforceBudget drops the costliest functions until the rest are affordable. It
// reports whether the target is quiet: all sessions together cost it less than
// unasked probes may, so no other session is waiting for this one to drop a function.
func (s *Session) enforceBudget() (quiet bool) {
	now := time.Now()
	elapsed := now.Sub(s.settled)
	s.settled = now
	counters := s.counters()
	for id, f := range s.functions {
		f.meter.update(time.Duration(counters[id].Spent), elapsed)
	}
	for over := true; over; elapsed = 0 {
		active := s.active()
		slices.SortFunc(active, func(a, b int) int { return cmp.Compare(s.functions[b].meter.rate, s.functions[a].meter.rate) })
		mine := spending{Unasked: s.opts.Unasked}
		for id, f := range s.functions {
			mine.Total += f.meter.total
			if slices.Contains(active, id) {
				mine.Rate += f.meter.rate
				mine.Costliest = max(mine.Costliest, f.meter.rate)
			}
		}
		slots := s.slot.publish(mine)
		var rate float64
		for _, other := range slots {
			rate += other.Rate
		}
		quiet = rate < s.opts.Budget*unaskedShare
		var exceeded *account
		for _, a := range s.accounts {
			if a.settle(slots, s.slot.index, elapsed) {
				exceeded = a
			}
		}
		over = exceeded != nil && len(active) > 0
		if over {
			s.end(s.overBudget(active[0], counters[active[0]].Calls, exceeded), active[0])
		}
	}
	return quiet
}

func (s *Session) overBudget(id int, calls uint64, a *account) Stop {
	f := s.functions[id]
	elapsed := time.Since(f.from)
	instead := advice.Textf("sample it with %v, or trace a caller that is called less often", advice.Attach)
	if s.opts.Callees {
		instead = advice.Textf("%v, or %v", advice.NoCallees, instead)
	}
	reason := advice.Textf("over the probe budget (%.3g%% of a core, after an allowance of %v): its probes cost the target about %v in %v, for %d calls; %v",
		100*a.limit, a.burst, f.meter.total.Round(time.Millisecond), elapsed.Round(time.Millisecond), calls, instead)
	f.advice = []advice.Text{reason}
	return Stop{OverBudget, reason.String()}
}
