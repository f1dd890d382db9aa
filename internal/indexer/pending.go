package indexer

import (
	"context"
	"errors"
	"sync"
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

// Pending is the error of a query that should be run again, once its index is there.
type Pending struct {
	done <-chan struct{} // nil if another process is at work
}

func (*Pending) Error() string { return "the functions are being indexed" }

// Await returns when it is worth trying again, or with the end of ctx.
func (p *Pending) Await(ctx context.Context) error {
	api.ObserverOf(ctx).TellIndexing()
	var poll <-chan time.Time
	if p.done == nil {
		poll = time.After(indexingPoll)
	}
	select {
	case <-p.done:
	case <-poll:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// CheckIndexed returns nil if a build's functions are stored, and a *Pending if they soon will be.
func (x *Indexer) CheckIndexed(service string, build store.BuildRecord) error {
	done := x.turns.of(build.ID)
	switch {
	case done != nil:
		return &Pending{done}
	case build.Indexed:
		return nil
	case time.Since(build.LastSeen).Abs() < indexingTakes:
		return &Pending{}
	}
	return advice.Errorf("the functions of %s are not indexed yet; wait for the attach that is running, or run %v", service, advice.Index(build.Path))
}

// ReadWhenIndexed is Store.Read, again and again while fn returns a *Pending.
func (x *Indexer) ReadWhenIndexed(ctx context.Context, fn func(store.Reader) error) error {
	for {
		err := x.Store.Read(ctx, fn)
		pending, ok := errors.AsType[*Pending](err)
		if !ok {
			return err
		}
		if err := pending.Await(ctx); err != nil {
			return err
		}
	}
}

// turns lets one goroutine of this process at a time index a build.
type turns struct {
	mu   sync.Mutex
	done map[string]chan struct{} // by build ID
}

// of returns a channel that is closed at the end of a build's present turn, or nil.
func (t *turns) of(buildID string) <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.done[buildID]
}

// take waits until nothing else indexes a build. Queries of the build then wait in turn,
// until release is called.

func (t *turns) take(ctx context.Context, buildID string) (release func(), err error) {
	for {
		t.mu.Lock()
		if t.done == nil {
			t.done = map[string]chan struct{}{}
		}
		done, busy := t.done[buildID]
		if !busy {
			done = make(chan struct{})
			t.done[buildID] = done
		}
		t.mu.Unlock()
		if !busy {
			return func() {
				t.mu.Lock()
				defer t.mu.Unlock()
				delete(t.done, buildID)
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
