package indexer

import (
	"context"
	"errors"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/store"
)

const (
	// Another process is taken to be indexing a build for this long after it
	// last stored something of it.
	indexingTakes = 30 * time.Second
	indexingPoll  = 300 * time.Millisecond
)

// pendingError is the error of a query that should be run again, once its index is there.
type pendingError struct {
	done <-chan struct{} // nil if another process is at work
}

func (*pendingError) Error() string { return "the functions are being indexed" }

// CheckIndexed returns nil if a build's functions are stored. If they soon will be, it
// returns an error that makes ReadWhenIndexed wait.
func (x *Indexer) CheckIndexed(service string, build store.BuildRecord) error {
	done, busy := x.indexing.Load(build.ID)
	switch {
	case busy:
		return &pendingError{done.(chan struct{})}
	case build.Indexed:
		return nil
	case time.Since(build.LastSeen).Abs() < indexingTakes:
		return &pendingError{}
	}
	return advice.Errorf("the functions of %s are not indexed yet; wait for the attach that is running, or run %v", service, advice.Index(build.Path))
}

// ReadWhenIndexed is Store.Read, and is repeated while fn fails because an index is still being made.
func (x *Indexer) ReadWhenIndexed(ctx context.Context, fn func(store.Reader) error) error {
	for {
		err := x.Store.Read(ctx, fn)
		pending, ok := errors.AsType[*pendingError](err)
		if !ok {
			return err
		}
		api.ObserverOf(ctx).TellIndexing()
		var poll <-chan time.Time
		if pending.done == nil {
			poll = time.After(indexingPoll)
		}
		select {
		case <-pending.done:
		case <-poll:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// lockBuild waits until no other goroutine indexes a build. Queries of the build then wait
// too, until unlock is called.
func (x *Indexer) lockBuild(ctx context.Context, buildID string) (unlock func(), err error) {
	done := make(chan struct{})
	for {
		other, busy := x.indexing.LoadOrStore(buildID, done)
		if !busy {
			return func() {
				x.indexing.Delete(buildID)
				close(done)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
