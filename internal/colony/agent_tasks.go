package colony

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/report"
)

const (
	// maxTasks bounds those that run at once.
	maxTasks = 128
	// The colony has given up on a task after this long without a poll, so its probes go.
	abandonedAfter = pollFor + 2*grace
	// deliveryWait bounds how long an answer waits for the task's own flushes to reach
	// the colony, where the next query should find them.
	deliveryWait = 3 * time.Second
)

// runningTask is one that this agent has taken, and not yet answered.
type runningTask struct {
	stop     context.CancelFunc
	stopping bool
}

// pollTasks takes orders until ctx ends and the tasks have. It returns the last poll.
func (a *Agent) pollTasks(ctx context.Context) poll {
	var running sync.WaitGroup
	defer running.Wait()
	p := poll{identity: identity{a.backlog.state.ID, a.host.Host()}, Started: time.Now()}
	var retry backoff
	for heard := time.Now(); ctx.Err() == nil; {
		p.Sequence, p.Instances, p.Gap, p.Running = p.Sequence+1, a.host.Watched(), a.Stats().Gap, map[string]bool{}
		a.mu.Lock()
		for id, t := range a.tasks {
			p.Running[id] = t.stopping
		}
		a.mu.Unlock()
		began := time.Now()
		// Only a poll that runs to its end shows whether the colony is there, so a host
		// whose processes keep changing must not cut them all short while it has tasks.
		changed := a.changed
		if len(p.Running) > 0 && began.Sub(heard) > pollFor {
			changed = nil
		}
		o, err := a.poll(ctx, p, changed)
		switch {
		case errors.Is(err, errOutdated):
			continue
		case err != nil && time.Since(heard) > abandonedAfter:
			for id := range p.Running {
				o.Stop = append(o.Stop, id)
			}
		case err == nil:
			heard = time.Now()
		}
		a.applyOrders(ctx, p.identity, o, &running)
		if len(p.Instances) == 0 && a.Stats().Flushes == 0 && ctx.Err() == nil {
			a.logState(err) // there is no report to find out by
		}
		// A colony that is stopping answers at once, with nothing.
		if err != nil || len(o.Start)+len(o.Stop) == 0 && time.Since(began) < time.Second {
			retry.wait(ctx)
		} else {
			retry = backoff{}
		}
	}
	return p
}

var errOutdated = errors.New("the poll is out of date")

// poll waits for orders, or until a change makes p untrue of the host.
func (a *Agent) poll(ctx context.Context, p poll, changed <-chan struct{}) (o orders, err error) {
	ctx, cancel := context.WithTimeout(ctx, pollFor+grace)
	defer cancel()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err = a.post(ctx, awaitTasks, p, &o)
	}()
	for {
		select {
		case <-ended:
			return o, err
		case <-changed:
			// A colony that cannot be reached would hear of the gap at each flush in vain.
			if stats := a.Stats(); !slices.Equal(p.Instances, a.host.Watched()) || stats.Reached && stats.Gap != p.Gap {
				cancel()
				<-ended
				return orders{}, errOutdated
			}
		}
	}
}

func (a *Agent) applyOrders(ctx context.Context, self identity, o orders, running *sync.WaitGroup) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, id := range o.Stop {
		if t := a.tasks[id]; t != nil {
			t.stopping = true
			t.stop()
		}
	}
	for id, task := range o.Start {
		if a.tasks[id] != nil {
			continue
		}
		work, stop := context.WithCancel(ctx)
		a.tasks[id] = &runningTask{stop: stop}
		tooMany := len(a.tasks) > maxTasks
		running.Go(func() {
			defer stop()
			last := answer{identity: self, Task: id, Error: "the agent has too many tasks; try again when some have ended"}
			if !tooMany {
				last = a.perform(work, answer{identity: self, Task: id}, task)
			}
			a.deliver(ctx, last)
			a.mu.Lock()
			defer a.mu.Unlock()
			delete(a.tasks, id)
		})
	}
}

// perform carries out a task, and returns its last answer.
func (a *Agent) perform(ctx context.Context, reply answer, task fleet.Task) answer {
	audit := func(outcome, problem string) {
		if !task.Flush {
			_, caller := access.ForColony(nil, task.Caller)
			a.opts.Audit(caller, access.Record{Operation: task.Name(), Request: task, Service: task.Service, PID: task.PID, Outcome: outcome, Error: problem})
		}
	}
	// The measurement's clock must not wait for the network.
	var telling sync.WaitGroup
	began := func(first *report.Outcome) {
		audit("attached", "")
		begun := answer{identity: reply.identity, Task: reply.Task, Begun: true, Outcome: first}
		telling.Go(func() { a.deliver(ctx, begun) })
	}
	var outcome *report.Outcome
	// A task parses its target's binary, and no server's handler is here to recover.
	err := panics.Catch(func() (err error) {
		outcome, err = a.host.Perform(ctx, task, began)
		return err
	})
	telling.Wait()
	reply.Denied = errors.Is(err, advice.Denied)
	switch {
	case reply.Denied:
		audit("denied", err.Error())
	case err != nil:
		audit("failed", err.Error())
	default:
		audit("ok", "")
	}
	if err != nil {
		f := advice.Flatten(err)
		reply.Error, reply.Code, reply.Parts = f.Message, f.Code, f.Parts
		return reply
	}
	reply.Outcome = outcome
	if task.Peek == "" {
		waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), deliveryWait)
		defer cancel()
		a.awaitDelivery(waiting)
	}
	return reply
}

// deliver tries to send an answer for as long as the colony would wait for it, and
// at least once.
func (a *Agent) deliver(ctx context.Context, reply answer) {
	ctx, cancel := context.WithTimeout(ctx, abandonedAfter)
	defer cancel()
	for retry := new(backoff); ; retry.wait(ctx) {
		once, cancel := context.WithTimeout(context.WithoutCancel(ctx), batchTimeout)
		stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
		err := a.post(once, answerTask, reply, &api.Empty{})
		stop()
		cancel()
		switch {
		case isFinal(err) && reply.Outcome != nil:
			reply.Outcome, reply.Begun, reply.Error = nil, false, "the colony refused the results: "+err.Error()
		case err == nil || isFinal(err) || ctx.Err() != nil:
			return
		}
	}
}
