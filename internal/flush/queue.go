package flush

import (
	"context"
	"errors"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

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
