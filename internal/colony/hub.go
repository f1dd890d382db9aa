package colony

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store"
)

const (
	maxAgents, maxInstances = 20_000, 4096
	// forgetAfter is how long a silent agent is still missed.
	forgetAfter = time.Hour
	// An agent that has not taken a task in this time is reported as silent, although
	// the task waits on.
	slowToTake = 2500 * time.Millisecond
	// stopTimeout is how long an agent has to answer once it is told to stop.
	stopTimeout = 2 * grace
)

// Hub is a colony's end of its agents' connections. It is a fleet.Agents.
type Hub struct {
	mu        sync.Mutex
	agents    map[string]*link
	byService map[string]map[string]*link
	swept     time.Time
	receipts  map[string]int64 // by status
}

// link is what a hub knows of one agent.
type link struct {
	last  *poll
	due   time.Time // when it is silent, unless it polls again
	calls map[string]*call
	wake  chan struct{} // closed and replaced when its orders may have changed
}

// call is a task that an agent has been given, and has not answered.
type call struct {
	task  fleet.Task
	given time.Time
	// sent means that it was in the reply to the agent's last poll, and taken that the
	// poll listed it. With neither, the agent does not have it.
	sent, taken, stopping bool
	begun, ended          chan *answer
}

// NewHub returns a hub without agents.
func NewHub() *Hub {
	return &Hub{agents: map[string]*link{}, byService: map[string]map[string]*link{}, receipts: map[string]int64{}}
}

// key keeps one token from speaking for another's agent. Clones of a disk share an ID.
func (id identity) key(caller string) string { return fmt.Sprintf("%q %q %q", caller, id.ID, id.Host) }

func (l *link) notify() {
	close(l.wake)
	l.wake = make(chan struct{})
}

func (l *link) silent(now time.Time) bool {
	for _, c := range l.calls {
		if !c.taken && now.Sub(c.given) > slowToTake {
			return true
		}
	}
	return now.After(l.due)
}

// await holds a poll until there are orders for its agent.
func (h *Hub) await(ctx context.Context, caller string, p *poll) (orders, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l, err := h.recordPoll(p.key(caller), p)
	if l == nil {
		return orders{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, pollFor)
	defer cancel()
	for l.last == p {
		if o := l.orders(); len(o.Start)+len(o.Stop) > 0 || ctx.Err() != nil {
			l.due = time.Now().Add(grace)
			return o, nil
		}
		wake := l.wake
		h.mu.Unlock()
		select {
		case <-wake:
		case <-ctx.Done():
		}
		h.mu.Lock()
	}
	return orders{}, nil
}

// recordPoll records a poll, and returns the link if that is to be held.
func (h *Hub) recordPoll(key string, p *poll) (*link, error) {
	now, l := time.Now(), h.agents[key]
	h.sweep(now)
	switch {
	case p.ID == "" || p.Host == "" || max(len(p.ID), len(p.Host)) > store.MaxName || len(p.Instances) > maxInstances:
		return nil, advice.Invalid.Errorf("give an agent and a host of 1 to %d bytes, and at most %d instances", store.MaxName, maxInstances)
	case l != nil && l.last.Started.Equal(p.Started) && l.last.Sequence >= p.Sequence:
		return nil, nil
	case l == nil && len(h.agents) >= maxAgents:
		return nil, server.Refusal(http.StatusServiceUnavailable, "the colony has %d agents, which is the limit", maxAgents)
	case l == nil:
		l = &link{calls: map[string]*call{}, wake: make(chan struct{})}
	default:
		h.forget(key)
	}
	l.last, l.due = p, now.Add(pollFor+grace)
	l.notify()
	for id, c := range l.calls {
		_, running := p.Running[id]
		if c.taken && !running || p.Leaving {
			l.end(&answer{Task: id, Error: "the agent has stopped or restarted"})
		} else if c.stopping && !running {
			l.end(&answer{Task: id, Error: neverBegun})
		}
		c.sent, c.taken = false, running
	}
	h.agents[key] = l
	if p.Leaving {
		// The link stays until a sweep, or a poll that this one overtook would bring the agent back.
		p.Instances, l.due = nil, now
		return nil, nil
	}
	for _, in := range p.Instances {
		if h.byService[in.Service] == nil {
			h.byService[in.Service] = map[string]*link{}
		}
		h.byService[in.Service][key] = l
	}
	return l, nil
}

func (h *Hub) forget(key string) {
	for _, in := range h.agents[key].last.Instances {
		delete(h.byService[in.Service], key)
		if len(h.byService[in.Service]) == 0 {
			delete(h.byService, in.Service)
		}
	}
	delete(h.agents, key)
}

func (h *Hub) sweep(now time.Time) {
	if now.Sub(h.swept) < time.Minute {
		return
	}
	h.swept = now
	for key, l := range h.agents {
		if away := now.Sub(l.due); away > forgetAfter || l.last.Leaving && away > grace {
			h.forget(key)
		}
	}
}

// orders returns what would make the agent's tasks the ones that are wanted. A reply
// that is lost is thus made good by the next.
func (l *link) orders() (o orders) {
	o.Start = map[string]fleet.Task{}
	for id, c := range l.calls {
		if !c.taken && !c.stopping {
			o.Start[id], c.sent = c.task, true
		}
	}
	for id, stopping := range l.last.Running {
		if c := l.calls[id]; !stopping && (c == nil || c.stopping) {
			o.Stop = append(o.Stop, id)
		}
	}
	return o
}

const neverBegun = "it was cancelled before the agent began it"

// stop withdraws a task that the agent does not have. Otherwise its next poll shows
// whether there is anything to stop.
func (l *link) stop(id string) {
	if c := l.calls[id]; c != nil && !c.sent && !c.taken {
		l.end(&answer{Task: id, Error: neverBegun})
	} else if c != nil {
		c.stopping = true
		l.notify()
	}
}

func (l *link) end(a *answer) {
	l.calls[a.Task].ended <- a
	delete(l.calls, a.Task)
}

// take passes an answer to the call that waits for it, if one still does.
func (h *Hub) take(caller string, a *answer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch l := h.agents[a.key(caller)]; {
	case l == nil || l.calls[a.Task] == nil:
	case !a.Begun:
		l.end(a)
	case a.Outcome != nil && len(l.calls[a.Task].begun) == 0:
		l.calls[a.Task].begun <- a
	}
}

// Run implements fleet.Agents.
func (h *Hub) Run(ctx context.Context, agent string, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error) {
	if ctx.Err() != nil {
		return nil, errors.New(neverBegun)
	}
	id, c := rand.Text(), &call{task: task, given: time.Now(), begun: make(chan *answer, 1), ended: make(chan *answer, 1)}
	h.mu.Lock()
	l := h.agents[agent]
	if l == nil || l.last.Leaving || c.given.After(l.due) {
		h.mu.Unlock()
		return nil, fleet.ErrSilent
	}
	l.calls[id] = c
	l.notify()
	h.mu.Unlock()
	change := func(fn func()) {
		h.mu.Lock()
		defer h.mu.Unlock()
		fn()
	}
	var stopBy time.Time
	for stop, tick := ctx.Done(), time.Tick(time.Second/4); ; {
		select {
		case a := <-c.begun:
			if began != nil {
				began(a.Outcome)
			}
		case a := <-c.ended:
			return a.result()
		case <-stop:
			stop, stopBy = nil, time.Now().Add(stopTimeout)
			change(func() { l.stop(id) })
		case now := <-tick:
			silent := false
			change(func() {
				silent = l.calls[id] != nil && (now.After(l.due) || !stopBy.IsZero() && now.After(stopBy))
				if silent {
					delete(l.calls, id)
					l.notify()
				}
			})
			if silent {
				return nil, fleet.ErrSilent
			}
		}
	}
}

func (a *answer) result() (*report.Outcome, error) {
	switch {
	case a.Denied:
		return nil, &advice.Failure{Message: a.Error, Code: advice.Denied, Parts: a.Parts}
	case a.Error != "":
		return nil, &advice.Failure{Message: a.Error, Code: a.Code, Parts: a.Parts}
	case a.Outcome == nil:
		return nil, errors.New("the agent's answer is empty")
	}
	return a.Outcome, nil
}

// Services implements fleet.Agents.
func (h *Hub) Services() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.byService))
}

// Instances implements fleet.Agents.
func (h *Hub) Instances(service string) (instances []fleet.Instance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	for key, l := range h.byService[service] {
		for _, in := range l.last.Instances {
			if in.Service == service {
				in.Agent, in.Host, in.Silent, in.Gap = key, l.last.Host, l.silent(now), l.last.Gap
				instances = append(instances, in)
			}
		}
	}
	return instances
}

func (h *Hub) count(receipts []ingest.Receipt, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, r := range receipts {
		if err != nil {
			r.Status = delayed
		}
		h.receipts[r.Status]++
	}
}

// delayed stands for the receipt of a flush that the store could not take.
const delayed = "delayed"

// HubStats is a hub's health.
type HubStats struct {
	Agents, Silent int
	// Flushes counts those that were stored, duplicate, refused or delayed.
	Flushes map[string]int64
}

// Stats returns the hub's health.
func (h *Hub) Stats() HubStats {
	h.mu.Lock()
	defer h.mu.Unlock()
	stats := HubStats{Flushes: map[string]int64{ingest.Stored: 0, ingest.Duplicate: 0, ingest.Refused: 0, delayed: 0}}
	maps.Copy(stats.Flushes, h.receipts)
	now := time.Now()
	for _, l := range h.agents {
		if l.last.Leaving {
			continue
		}
		stats.Agents++
		if l.silent(now) {
			stats.Silent++
		}
	}
	return stats
}
