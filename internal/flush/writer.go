// Package flush takes what this host has measured to the store, and to its colony. It
// buffers periods, lets flushes share transactions, and keeps the daemon's counters.
package flush

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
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

// Batcher lets the callers that wait at one time share a transaction. It has no
// goroutine: they take turns to commit the writes that have waited longest.
type Batcher[T any] struct {
	maxFlushes, maxRows int
	pause               time.Duration

	mu      sync.Mutex
	waiting []*Pending[T]

	// turn is full while a caller commits. It guards last, and the writes' outcomes.
	turn chan struct{}
	last time.Time
}

// Pending is one caller's write, with whatever else that caller needs in a commit.
type Pending[T any] struct {
	Flushes []*store.Flush
	With    T
	Err     error
	tried   bool
}

// Batch is the writes of one transaction.
type Batch[T any] []*Pending[T]

var errPanicked = errors.New("storing failed inside the daemon, which is a bug in probe")

// NewBatcher returns one whose batches have at most so many flushes and rows, unless one
// write has more. It leaves a pause between batches that are not full.
func NewBatcher[T any](maxFlushes, maxRows int, pause time.Duration) *Batcher[T] {
	return &Batcher[T]{maxFlushes: maxFlushes, maxRows: maxRows, pause: pause, turn: make(chan struct{}, 1)}
}

// Do returns once own has been in a batch. Until then it calls commit with batches, which
// may be of other callers' writes alone. commit must settle each write.
func (b *Batcher[T]) Do(own *Pending[T], commit func(Batch[T])) {
	b.mu.Lock()
	b.waiting = append(b.waiting, own)
	b.mu.Unlock()

	b.turn <- struct{}{}
	defer func() { <-b.turn }()
	for !own.tried {
		time.Sleep(time.Until(b.last.Add(b.pause)))
		commit(b.take())
	}
}

// take removes the writes that have waited longest, and at least one.
func (b *Batcher[T]) take() (batch Batch[T]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = time.Now()
	flushes, rows := 0, 0
	for _, next := range b.waiting {
		for _, f := range next.Flushes {
			flushes, rows = flushes+1, rows+f.Rows()
		}
		if len(batch) > 0 && (flushes > b.maxFlushes || rows > b.maxRows) {
			b.last = time.Time{} // there is enough for the next batch already
			break
		}
		next.tried, next.Err = true, errPanicked // which stands only if commit does not return
		batch = append(batch, next)
	}
	b.waiting = slices.Delete(b.waiting, 0, len(batch))
	return batch
}

// Flushes returns those of all the writes, in order.
func (b Batch[T]) Flushes() (all []*store.Flush) {
	for _, p := range b {
		all = append(all, p.Flushes...)
	}
	return all
}

// Settle gives every write the same outcome.
func (b Batch[T]) Settle(err error) {
	for _, p := range b {
		p.Err = err
	}
}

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
