package sampler

import (
	"cmp"
	"slices"
)

// maxLapses is more than can occur between two readings of the kernel's buffer.
const maxLapses = 512

// lapses divides the later part of absences between the passes and the kernel.
//
// A pass that is on time is a random instant, which stands for the time since the
// last. One that is late is not: the host was too busy to run it. It then counts
// only what it knows, which is the absences that still go on, and those that ended
// meanwhile are counted from the ones that the kernel drew.
type lapses struct {
	period uint64   // the mean time between passes
	last   uint64   // when the last pass began
	late   []window // in order
}

// window is the time between two passes.
type window struct{ from, to uint64 }

func (l *lapses) isLate(w window) bool { return w.to-w.from > 2*l.period }

// pass returns the window that a pass ends.
func (l *lapses) pass(now uint64) window {
	w := window{l.last, now}
	if l.last = now; l.isLate(w) {
		l.late = append(l.late[max(len(l.late)-maxLapses, 0):], w)
	}
	return w
}

// seen returns the time that a pass counts for an absence whose start ended at until.
func (l *lapses) seen(w window, until uint64) uint64 {
	if l.isLate(w) {
		w.from = min(max(w.from, until), w.to)
	}
	return w.to - w.from
}

// unseen returns the times at the start and at the end of an absence that no pass counts.
func (l *lapses) unseen(since, until, end uint64) (start, rest uint64) {
	if end <= until {
		return end - since, 0
	}
	i, _ := slices.BinarySearchFunc(l.late, end, func(w window, end uint64) int { return cmp.Compare(w.to, end) })
	if i < len(l.late) && l.late[i].from < end {
		rest = end - max(l.late[i].from, until)
	}
	return until - since, rest
}
