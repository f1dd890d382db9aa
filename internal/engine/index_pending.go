package engine

import (
	"context"
	"fmt"
	"time"
)

const (
	// Another process is taken to be indexing a build for this long after it
	// last stored something of it.
	indexingTakes = 30 * time.Second
	indexingPoll  = 300 * time.Millisecond
)

// pendingIndex is the error of a query that should be run again.
type pendingIndex struct {
	done <-chan struct{} // nil if another process is at work
}

func (*pendingIndex) Error() string { return "the functions are being indexed" }

func (p *pendingIndex) await(ctx context.Context) error {
	ObserverOf(ctx).indexing()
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

func (v *view) checkIndexed() error {
	v.engine.mu.Lock()
	done := v.engine.indexing[v.build.ID]
	v.engine.mu.Unlock()
	switch {
	case done != nil:
		return &pendingIndex{done}
	case isOfSpans(v.build.ID):
		v.notes.warn("%s is known only from its spans, which tell of no function; watch it with `probe serve --watch`", v.service)
		return nil
	case v.build.Indexed:
		return nil
	case time.Since(v.build.LastSeen).Abs() < indexingTakes:
		return &pendingIndex{}
	}
	return fmt.Errorf("the functions of %s are not indexed yet; wait for the attach that is running, or run `probe index %s`", v.service, quoted(v.build.Path))
}

// takeTurn waits until nothing else in this process indexes a build. Queries of
// the build wait in turn, until the function that it returns is called.
func (e *Engine) takeTurn(ctx context.Context, buildID string) (release func(), err error) {
	for {
		e.mu.Lock()
		done, busy := e.indexing[buildID]
		if !busy {
			done = make(chan struct{})
			e.indexing[buildID] = done
		}
		e.mu.Unlock()
		if !busy {
			return func() {
				e.mu.Lock()
				defer e.mu.Unlock()
				delete(e.indexing, buildID)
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
