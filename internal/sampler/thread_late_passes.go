package sampler

import (
	"cmp"
	"slices"
)

// maxLatePasses is more than can occur between two readings of the kernel's buffer.
const maxLatePasses = 512

// latePasses records when the wall sampler ran late, so that off-CPU time is counted once.
//
// The kernel measures the head of an off-CPU interval, and passes measure the tail (see
// bpf/schedule.h). A punctual pass is a random instant, and stands for all the time since the
// previous pass. A late pass is not random, since the host was too busy to run it. It counts only
// the exact time of the tails that are still going on. Tails that ended in its window are counted
// from the intervals that the kernel sampled.
type latePasses struct {
	period uint64   // the mean time between passes
	last   uint64   // when the last pass began
	late   []window // in order
}

// window is the time between two passes.
type window struct{ from, to uint64 }

func (l *latePasses) isLate(w window) bool { return w.to-w.from > 2*l.period }

// pass records a pass, and returns the window that it ends.
func (l *latePasses) pass(now uint64) window {
	w := window{l.last, now}
	l.last = now
	if l.isLate(w) {
		l.late = append(l.late[max(len(l.late)-maxLatePasses, 0):], w)
	}
	return w
}

// countedByPass returns the time that a pass counts for an interval whose head ended at until.
func (l *latePasses) countedByPass(w window, until uint64) uint64 {
	if l.isLate(w) {
		w.from = min(max(w.from, until), w.to)
	}
	return w.to - w.from
}

// countedByKernel returns the parts of an interval that no pass counts: its head, and the rest of it
// that falls in the window of a late pass.
func (l *latePasses) countedByKernel(since, until, end uint64) (head, tail uint64) {
	if end <= until {
		return end - since, 0
	}
	i, _ := slices.BinarySearchFunc(l.late, end, func(w window, end uint64) int { return cmp.Compare(w.to, end) })
	if i < len(l.late) && l.late[i].from < end {
		tail = end - max(l.late[i].from, until)
	}
	return until - since, tail
}
