package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
)

// maxCalls is how many calls one identity may have in progress.
const maxCalls = 32

// guard is the engine as one caller reaches it: limited and audited. Every
// call passes it, whether it came by the API or by MCP.
type guard struct {
	server *Server
	caller access.Caller
}

// Call implements api.Backend.
func (g guard) Call(ctx context.Context, name string, request, reply any) (err error) {
	s, op := g.server, api.Lookup(name)
	var mu sync.Mutex
	record := access.Record{Operation: name, Request: request}

	// A measurement may last for days, or the daemon not outlive it.
	observer := api.ObserverOf(ctx)
	attached := observer.Attached
	observer.Attached = func(service string, pid int) {
		mu.Lock()
		record.Service, record.PID, record.Outcome = service, pid, "attached"
		s.audit(g.caller, record)
		mu.Unlock()
		if attached != nil {
			attached(service, pid)
		}
	}

	if err := s.calls.enter(g.caller.Name); err != nil {
		s.auditFailure(g.caller, record, err)
		return err
	}
	defer s.calls.leave(g.caller.Name)
	defer func() {
		if cause := recover(); cause != nil {
			s.opts.Log("panic in %s for %s: %s", name, g.caller.Name, fmt.Sprintf("%v\n%s", cause, debug.Stack()))
			err = fail(http.StatusInternalServerError, "%s failed inside the daemon, which is a bug in probe; the daemon's log has the details", name)
		}
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			s.auditFailure(g.caller, record, err)
			return
		}
		subject := op.Subject(reply)
		record.Outcome, record.Service, record.PID = "ok", cmp.Or(subject.Service, record.Service), cmp.Or(subject.PID, record.PID)
		s.audit(g.caller, record)
	}()

	if op.Limited {
		if err := s.searches.Take(g.caller.Name, time.Now()); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(api.WithObserver(ctx, observer))
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	return s.opts.Engine(g.caller).Call(ctx, name, request, reply)
}

func (s *Server) audit(c access.Caller, r access.Record) {
	if s.opts.Audit == nil {
		return
	}
	if err := s.opts.Audit.Write(c, r); err != nil {
		s.opts.Log("%s", err.Error())
	}
}

func (s *Server) auditFailure(c access.Caller, r access.Record, err error) {
	r.Outcome, r.Error = classify(err).outcome(), err.Error()
	s.audit(c, r)
}

// callCount counts the calls in progress.
type callCount struct {
	mu         sync.Mutex
	byIdentity map[string]int
	closed     bool
	all        sync.WaitGroup
}

func (c *callCount) enter(identity string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return fail(http.StatusServiceUnavailable, "the daemon is stopping; try again once it is back")
	case c.byIdentity[identity] >= maxCalls:
		return &access.LimitError{Reason: fmt.Sprintf("%s has %d calls in progress, which is the limit", identity, maxCalls), Wait: time.Second}
	}
	c.byIdentity[identity]++
	c.all.Add(1)
	return nil
}

func (c *callCount) leave(identity string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byIdentity[identity]--
	if c.byIdentity[identity] == 0 {
		delete(c.byIdentity, identity)
	}
	c.all.Done()
}

// drain refuses new calls, and waits for the others.
func (c *callCount) drain() {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.all.Wait()
}
