// Package session keeps debug sessions: traces that run in the background, and whose
// results a caller can read while they do.
package session

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/report"
)

const (
	// maxActive is over all targets. An ended session is remembered until maxKept newer
	// ones have begun.
	maxActive, maxKept = 64, 256
	maxListed          = 45
)

// Table has the sessions of one process.
type Table struct {
	lifetime context.Context
	slots    *semaphore.Weighted
	sessions concurrent.List[*Session]
}

// NewTable returns a table whose sessions end with lifetime, at the latest.
func NewTable(lifetime context.Context) *Table {
	return &Table{lifetime: lifetime, slots: semaphore.NewWeighted(maxActive)}
}

// Start calls start if there is room for another session, and runs its tracer in the
// background. forColony means that a colony, and not one of this host's callers, asks.
func (t *Table) Start(permit access.Permit, duration time.Duration, forColony bool, start func() (Tracer, error)) (*Session, error) {
	if !t.slots.TryAcquire(1) {
		return nil, fmt.Errorf("%d debug sessions are active, which is the limit; detach one", maxActive)
	}
	tracer, err := start()
	if err != nil {
		t.slots.Release(1)
		return nil, err
	}
	ctx, stop := context.WithCancelCause(t.lifetime)
	s := &Session{
		owner: tracer.Owner(), starter: permit.Caller.Name, forColony: forColony, tracer: tracer,
		stop: stop, ended: make(chan struct{}), closed: make(chan struct{}),
	}
	_ = tracer.Inspect(func(run *report.Run) { // an error shows again in its results
		m := &run.Measurement
		s.Began = unshared(api.StartSessionReply{Notes: run.Notes, SessionInfo: api.SessionInfo{
			SessionID: run.SessionID, ServiceName: m.Service, PID: m.PID, Hosts: run.Hosts, Function: run.Timed[0].Name,
			Offset: run.Timed[0].Offset, Status: api.Active, StartedAt: m.From, ExpiresAt: m.From.Add(duration),
		}})
	})
	t.sessions.Add(s)
	t.forgetOld()
	go func() {
		defer close(s.closed)
		defer stop(nil)
		defer tracer.Release(ctx)
		s.end(panics.Catch(func() error { return tracer.Trace(ctx) }))
		t.slots.Release(1)
		close(s.ended)
	}()
	return s, nil
}

// forgetOld drops the ended sessions that are not among the newest maxKept.
func (t *Table) forgetOld() {
	all := t.sessions.All()
	for _, s := range all[:max(len(all)-maxKept, 0)] {
		select {
		case <-s.closed:
			t.sessions.Remove(s)
		default:
		}
	}
}

// Wait returns once every session that has begun is stored.
func (t *Table) Wait() {
	for _, s := range t.sessions.All() {
		<-s.closed
	}
}

// reaches reports whether the caller may look at a session, or stop it. Captured values
// are for those who could have captured them, so the right to read is not enough.
func reaches(permit access.Permit, s *Session) bool {
	return s.starter == permit.Caller.Name || permit.Allows(s.Began.ServiceName, s.owner)
}

// Find returns a session that the caller may use.
func (t *Table) Find(permit access.Permit, id string) (*Session, error) {
	sessions := t.sessions.All()
	i := slices.IndexFunc(sessions, func(s *Session) bool { return s.Began.SessionID == id })
	switch {
	case i < 0:
		return nil, advice.UnknownSession.Errorf("there is no debug session %.80q; list the sessions, or attach again", id)
	case !reaches(permit, sessions[i]):
		return nil, permit.Refuse("use the debug session %q", id)
	}
	return sessions[i], nil
}

// Handlers returns those of the operations on sessions that have begun.
func (t *Table) Handlers() []api.Handler {
	// resultsAfter handles an operation that does something to a session, and then gives its results.
	resultsAfter := func(op api.Operation[api.SessionID, api.SessionReply], do func(*Session, context.Context)) api.Handler {
		return op.HandledBy(func(ctx context.Context, permit access.Permit, req api.SessionID) (*api.SessionReply, error) {
			s, err := t.Find(permit, req.SessionID)
			if err != nil {
				return nil, err
			}
			do(s, ctx)
			return s.results()
		})
	}
	return []api.Handler{
		resultsAfter(api.GetSession, func(*Session, context.Context) {}),
		resultsAfter(api.AwaitSession, (*Session).await),
		resultsAfter(api.StopSession, func(s *Session, _ context.Context) {
			s.Stop("detached")
			<-s.ended
		}),
		api.ListSessions.HandledBy(t.list),
	}
}

func (t *Table) list(_ context.Context, permit access.Permit, req api.SessionsRequest) (*api.SessionsReply, error) {
	status := cmp.Or(req.Status, api.Active)
	if !slices.Contains([]string{api.Active, api.Expired, "all"}, status) {
		return nil, advice.Invalid.Errorf("a session's status is active, expired or all, not %.80q", status)
	}
	reply := &api.SessionsReply{Sessions: []api.SessionInfo{}}
	for _, s := range slices.Backward(t.sessions.All()) {
		info := s.info()
		named := slices.Contains([]string{"", info.ServiceName, strconv.Itoa(info.PID)}, req.Service)
		if named && reaches(permit, s) && (status == "all" || (status == api.Active) == (info.Status == api.Active)) {
			reply.Sessions = append(reply.Sessions, info)
		}
	}
	reply.Sessions, reply.Omitted = api.Cut(reply.Sessions, maxListed)
	return reply, nil
}

// Tracer is a session's work. It is a measurement of this host, or at a colony one on
// each of several agents.
type Tracer interface {
	// Owner returns the user whose process is traced.
	Owner() int
	// Inspect calls fn with what has been found so far. It may wait for other hosts, but
	// not beyond the end of Trace.
	Inspect(fn func(*report.Run)) error
	Progress() api.Progress
	// Trace returns once the probes are gone, which the end of ctx hastens.
	Trace(ctx context.Context) error
	// Release follows Trace.
	Release(ctx context.Context)
}

// Session is one trace in the background.
type Session struct {
	// Began describes the session as it began. It never changes.
	Began api.StartSessionReply

	owner     int    // of the process
	starter   string // the caller's name
	forColony bool
	stop      context.CancelCauseFunc
	ended     chan struct{} // closed once the probes are gone and final is set
	closed    chan struct{} // closed once the tracer is released

	// mu is held for reading while the tracer is used, which can take as long as a silent
	// agent does. So listing sessions must do without it.
	mu     sync.RWMutex
	tracer Tracer // nil once it has ended
	final  atomic.Pointer[api.SessionReply]
	// last is kept for a colony that started the session, which makes its own reply.
	last *report.Outcome
}

// Stop ends the session, and says why in its result.
func (s *Session) Stop(reason string) { s.stop(measure.StopReason(reason)) }

// Ended is closed once the probes are gone.
func (s *Session) Ended() <-chan struct{} { return s.ended }

func (s *Session) info() api.SessionInfo {
	info := s.Began.SessionInfo
	if final := s.final.Load(); final != nil {
		info.Status = final.Status
	}
	return info
}

// end keeps the last results. They are worth having even if err kept them from the store.
func (s *Session) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.tracer.Inspect(func(run *report.Run) { // which has nothing more to collect
		if err != nil {
			run.Notes.Warn("%v", err)
		}
		s.final.Store(unshared(run.Session()))
		if s.forColony {
			s.last = unshared(run.Outcome())
		}
	})
	s.tracer = nil
}

// unshared returns a reply as a client would get it. A function's name is part of one
// string with all the binary's names, of which an ended session would keep megabytes.
func unshared[T any](reply T) T {
	var copied T
	if text, err := json.Marshal(reply); err != nil || json.Unmarshal(text, &copied) != nil {
		return reply
	}
	return copied
}

func (s *Session) results() (reply *api.SessionReply, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.tracer == nil {
		return s.final.Load(), nil
	}
	if err := s.tracer.Inspect(func(run *report.Run) { reply = run.Session() }); err != nil {
		return nil, err
	}
	return reply, nil
}

// Outcome returns the results so far, for the colony that started the session.
func (s *Session) Outcome() (outcome *report.Outcome, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	switch {
	case !s.forColony:
		return nil, advice.Denied.Errorf("permission denied: %s was not started by the colony", s.Began.SessionID)
	case s.tracer == nil:
		return s.last, nil
	}
	err = s.tracer.Inspect(func(run *report.Run) { outcome = run.Outcome() })
	return outcome, err
}

// await tells the observer of ctx of the session's progress, until that ends. The end of ctx stops it.
func (s *Session) await(ctx context.Context) {
	defer context.AfterFunc(ctx, func() { s.Stop("its client left or cancelled") })()
	tell := api.ObserverOf(ctx).Progress
	for tick := time.Tick(api.ProgressEvery); ; {
		var p api.Progress
		s.mu.RLock()
		if s.tracer != nil && tell != nil {
			p = s.tracer.Progress()
		}
		s.mu.RUnlock()
		if p.Duration > 0 {
			tell(p)
		}
		select {
		case <-tick:
		case <-s.ended:
			return
		}
	}
}
