package flush

import (
	"context"
	"errors"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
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

// Queue numbers one measurement's flushes, and keeps them until they are stored. It is
// not safe for concurrent use.
type Queue struct {
	writer   *Writer
	permit   access.Permit
	sequence int64 // of the last flush that was made
	waiting  []*store.Flush

	// Spooled means that the last flush found the store busy, and waits in its spool.
	Spooled bool
}

// NewQueue returns the queue of a measurement that the permit's caller began.
func (w *Writer) NewQueue(permit access.Permit) *Queue { return &Queue{writer: w, permit: permit} }

// Next returns a flush with the next number, and only the measurement's totals so far.
func (q *Queue) Next(m store.Measurement, build static.Build) *store.Flush {
	q.sequence++
	return &store.Flush{Measurement: m, Build: build, Sequence: q.sequence}
}

// Add queues a flush.
func (q *Queue) Add(f *store.Flush) { q.waiting = append(q.waiting, f) }

// Store gives each waiting flush a transaction of its own. It drops one that the store
// rejects, so that the later ones get through, and tells lost why.
func (q *Queue) Store(ctx context.Context, lost func(error)) (err error) {
	for len(q.waiting) > 0 {
		q.Spooled, err = q.writer.Write(ctx, q.permit, q.waiting[0])
		if errors.Is(err, store.ErrRejected) {
			lost(err)
		} else if err != nil {
			return err
		}
		q.waiting = slices.Delete(q.waiting, 0, 1)
	}
	return nil
}
