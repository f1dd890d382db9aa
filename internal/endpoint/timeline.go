package endpoint

import (
	"cmp"
	"slices"
)

// coverage says how the requests that began in a stretch of time were recorded.
type coverage uint8

const (
	gap      coverage = iota // not at all
	complete                 // all of them
	sample                   // all of them, in a window that also stands for the gaps around it
)

// stretch is a time through which the coverage stayed the same.
type stretch struct {
	from, to int64 // CLOCK_MONOTONIC
	coverage coverage
	activity activity
	// standsFor is the length of the gaps that a sample was drawn from, as a multiple
	// of its own.
	standsFor float64
	// weight is how many requests each one in the stretch counts as. It is set when its period ends.
	weight float64
}

// timeline divides a monitor's life into stretches. It keeps those in which a request that is yet to
// be counted may have begun. The zero timeline treats every request as completely recorded.
type timeline struct {
	stretches []stretch
	settled   int // how many of them belong to periods that have ended

	// These describe the stretch in progress.
	edge     counterReading // where it began
	coverage coverage
	skipped  float64 // the length of the gaps that a sample is drawn from
	planned  float64 // the length that the sample is meant to have
}

// begin ends the stretch in progress, and begins another. The lengths apply only to a sample.
func (t *timeline) begin(now counterReading, c coverage, skipped, planned int64) {
	t.end(now, true)
	t.coverage, t.skipped, t.planned = c, float64(skipped), float64(planned)
}

// split ends the stretch in progress, and goes on with one of the same coverage.
func (t *timeline) split(now counterReading) { t.end(now, false) }

// closeAt begins a gap at a time that may be a little before now, as when the kernel
// ended a window and user space has only now woken up.
func (t *timeline) closeAt(at int64, now counterReading) {
	at = max(at, t.edge.at)
	if at < now.at {
		part := float64(now.at-at) / float64(now.at-t.edge.at)
		now = counterReading{at, now.counters.plus(part, t.edge.counters.plus(-1, now.counters))}
	}
	t.begin(now, gap, 0, 0)
}

func (t *timeline) end(now counterReading, whole bool) {
	from := t.edge
	t.edge = now
	if from.at == 0 || now.at <= from.at {
		return
	}
	s := stretch{from: from.at, to: now.at, coverage: t.coverage, activity: now.counters.plus(-1, from.counters)}
	if length := s.activity[elapsed]; s.coverage == sample {
		// A window that is split shares its gaps among its parts. One that ran for
		// longer or shorter than planned still stands for the same gaps.
		part := t.skipped
		if !whole && length < t.planned {
			part *= length / t.planned
		}
		s.standsFor, t.skipped, t.planned = part/length, t.skipped-part, t.planned-length
	}
	t.stretches = append(t.stretches, s)
}

// find returns the number of the stretch that holds a time, or -1.
func (t *timeline) find(at int64) int {
	i, _ := slices.BinarySearchFunc(t.stretches, at, func(s stretch, at int64) int { return cmp.Compare(s.to, at) })
	if i == len(t.stretches) || at <= t.stretches[i].from {
		return -1
	}
	return i
}

func (t *timeline) inGap(at int64) bool {
	i := t.find(at)
	return i >= 0 && t.stretches[i].coverage == gap
}

// forget drops the settled stretches that ended before a time, except those that hold one of starts.
func (t *timeline) forget(before int64, starts []int64) {
	needed := map[int]bool{}
	for _, start := range starts {
		needed[t.find(start)] = true
	}
	kept := t.stretches[:0]
	for i, s := range t.stretches {
		if i >= t.settled || s.to > before || needed[i] {
			kept = append(kept, s)
		}
	}
	t.stretches, t.settled = kept, t.settled-(len(t.stretches)-len(kept))
}
