package fleet

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/session"
)

// peekPatience bounds the wait for a member's figures so far.
const peekPatience = 10 * time.Second

// tracer is a debug session's work on a service's agents. It is a session.Tracer.
type tracer struct {
	*Run
	began    time.Time
	duration time.Duration
	stop     context.CancelFunc
	// peeking ends with the members' tasks, after which there is nothing to peek at.
	peeking    context.Context
	endPeeking context.CancelFunc
	// fresh means that the members have only just told how they began.
	fresh bool
}

// StartTracer begins a debug session on every member.
func (r *Run) StartTracer(ctx context.Context, req api.SessionRequest) (session.Tracer, error) {
	lasting, stop := context.WithCancel(r.fleet.Lifetime)
	defer context.AfterFunc(ctx, stop)()
	err := r.start(lasting, Task{Session: &req}, req.Duration)
	if err == nil {
		err = r.failure(func(m *member) bool { return m.outcome != nil && len(m.outcome.Results) > 0 })
	}
	if err != nil {
		stop()
		return nil, err
	}
	t := &tracer{Run: r, began: time.Now(), duration: req.Duration, stop: stop, fresh: true}
	t.peeking, t.endPeeking = context.WithCancel(r.fleet.Lifetime)
	api.ObserverOf(ctx).TellAttached(r.service, r.pid())
	return t, nil
}

func (t *tracer) Owner() int { return access.Nobody }

func (t *tracer) Inspect(fn func(*report.Run)) error {
	ctx, cancel := context.WithTimeout(t.peeking, peekPatience)
	defer cancel()
	var peeks sync.WaitGroup
	t.mu.Lock()
	for _, m := range t.members {
		if t.fresh || m.ended || m.outcome == nil {
			continue
		}
		task := Task{Peek: m.outcome.SessionID}
		peeks.Go(func() {
			outcome, err := t.ask(ctx, m, task, nil)
			if err != nil {
				err = fmt.Errorf("%w, so its figures may be behind", err)
			}
			t.update(m, outcome, err, false)
		})
	}
	t.fresh = false
	t.mu.Unlock()
	peeks.Wait()
	fn(t.merge())
	return nil
}

func (t *tracer) Progress() api.Progress {
	return api.Progress{Elapsed: time.Since(t.began), Duration: t.duration}
}

func (t *tracer) Trace(ctx context.Context) error {
	defer t.endPeeking()
	defer context.AfterFunc(ctx, t.stop)()
	<-t.done
	return nil
}

func (t *tracer) Release(context.Context) { t.stop() }
