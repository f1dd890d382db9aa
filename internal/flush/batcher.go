package flush

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/store"
)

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
