package flush

import (
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

const (
	// These bound the periods that wait in memory, when neither the store nor its spool
	// can be written.
	maxPeriods, maxBytes = 120, 32 << 20
	// largeBytes is the size at which a watch flushes without waiting for its interval.
	largeBytes = 3 << 20
)

// Buffer holds the periods that a measurement has collected since its last flush.
type Buffer struct {
	periods []store.Period
	// open means that the last period was cut short, and the next one continues it.
	open bool
}

func (b *Buffer) bytes() (size int) {
	for _, p := range b.periods {
		if p.Profile != nil {
			size += p.Profile.Size()
		}
	}
	return size
}

// Large reports whether the buffer should be flushed early.
func (b *Buffer) Large() bool { return b.bytes() > largeBytes }

// Add keeps a period. If it is left open, the next one is merged into it. So are all
// further ones once the buffer is full, which loses only detail in time.
func (b *Buffer) Add(p store.Period, leaveOpen bool) {
	if len(b.periods) == 0 || len(b.periods) < maxPeriods && b.bytes() < maxBytes && !b.open {
		b.periods = append(b.periods, p)
	} else {
		extend(&b.periods[len(b.periods)-1], p)
	}
	b.open = leaveOpen
}

// Take empties the buffer.
func (b *Buffer) Take() []store.Period {
	periods := b.periods
	b.periods = nil
	return periods
}

// extend merges a period into the one before it.
func extend(last *store.Period, p store.Period) {
	if last.Profile == nil {
		last.Profile = p.Profile
	} else if p.Profile != nil {
		var both callgraph.Builder
		both.Append(last.Profile)
		both.Append(p.Profile)
		last.Profile = both.Profile().Thin(maxBytes)
	}
	if last.Traffic == nil {
		last.Traffic = p.Traffic
	} else if p.Traffic != nil {
		last.Traffic.Merge(p.Traffic)
	}
	for _, t := range p.Timings {
		if i := slices.IndexFunc(last.Timings, func(old callgraph.Timing) bool { return old.Function == t.Function }); i >= 0 {
			last.Timings[i].Merge(&t)
			last.Timings[i].InFlight = t.InFlight
		} else {
			last.Timings = append(last.Timings, t)
		}
	}
}
