// Package flush takes what this host has measured to the store, and to its colony. It
// buffers periods, lets flushes share transactions, and keeps the daemon's counters.
package flush

import (
	"context"
	"errors"
	"math"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/store"
)

// sharedRows is about the most that measurements put into one transaction, which keeps
// it within a writer's usual memory.
const sharedRows = 20_000

// Colony is where an agent reports.
type Colony interface {
	// Report takes a flush that the agent has stored. It keeps nothing of f.
	Report(f *store.Flush)
	// Indexed is told of each build whose functions the agent has stored.
	Indexed(buildID string)
}

// Writer stores the flushes that are made on this host. Those that come at one time share
// a transaction: opening and closing the store costs more than a quiet process's rows,
// and a query of a service has all of its processes flush.
type Writer struct {
	store  store.Database
	colony Colony // nil unless this is an agent
	batch  *Batcher[struct{}]
}

// NewWriter returns a writer. colony may be nil.
func NewWriter(db store.Database, colony Colony) *Writer {
	return &Writer{store: db, colony: colony, batch: NewBatcher[struct{}](math.MaxInt, sharedRows, 0)}
}

// Write reports and stores flushes. If another process holds the store, it leaves them in
// the spool and says so. After an error it may be given the same flushes again.
func (w *Writer) Write(ctx context.Context, permit access.Permit, flushes ...*store.Flush) (spooled bool, err error) {
	// The colony's backlog comes first. Whenever this process is killed, the colony then
	// gets all that this host has stored.
	for _, f := range flushes {
		w.Report(permit, f)
	}
	if err := w.add(store.Impatient(ctx), flushes); !errors.Is(err, store.ErrBusy) {
		return false, err
	}
	for _, f := range flushes {
		if err := w.store.Spool(store.Deferred{Flush: f}); err != nil {
			return false, err
		}
	}
	return true, nil
}

// Report hands a flush to the colony, if there is one. What a local user may measure
// only because the process is their own stays on this host.
func (w *Writer) Report(permit access.Permit, f *store.Flush) {
	if w.colony != nil && !f.Reported && permit.For(access.Probe).Allows(f.Measurement.Service, access.Nobody) {
		w.colony.Report(f)
	}
	f.Reported = true
}

// add stores flushes, with those of any other callers that are waiting.
func (w *Writer) add(ctx context.Context, flushes []*store.Flush) error {
	write := func(flushes []*store.Flush) error {
		return w.store.Write(ctx, func(tx store.Writer) error {
			_, err := tx.AddFlushes(flushes)
			return err
		})
	}
	own, alone := &Pending[struct{}]{Flushes: flushes}, false
	w.batch.Do(own, func(batch Batch[struct{}]) {
		alone = len(batch) == 1 && batch[0] == own
		batch.Settle(write(batch.Flushes()))
	})
	// The cause of a shared failure may be another's flush, or the end of another's context.
	if own.Err != nil && !alone && !errors.Is(own.Err, store.ErrBusy) {
		return write(flushes)
	}
	return own.Err
}
