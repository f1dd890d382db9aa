package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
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

	mu       sync.Mutex
	sessions []*Session // the oldest first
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
	_ = tracer.Inspect(func(o *report.Run) { // an error shows again in its results
		m := &o.Measurement
		s.Began = unshared(api.StartSessionReply{Notes: o.Notes, SessionInfo: api.SessionInfo{
			SessionID: o.SessionID, ServiceName: m.Service, PID: m.PID, Hosts: o.Hosts, Function: o.Timed[0].Name,
			Offset: o.Timed[0].Offset, Status: "active", StartedAt: m.From, ExpiresAt: m.From.Add(duration),
		}})
	})
	t.add(s)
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

func (t *Table) add(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sessions = append(t.sessions, s)
	for i := 0; len(t.sessions) > maxKept && i < len(t.sessions); i++ {
		select {
		case <-t.sessions[i].closed:
			t.sessions = slices.Delete(t.sessions, i, i+1)
		default:
		}
	}
}

func (t *Table) all() []*Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.sessions)
}

// Wait returns once every session that has begun is stored.
func (t *Table) Wait() {
	for _, s := range t.all() {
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
	sessions := t.all()
	i := slices.IndexFunc(sessions, func(s *Session) bool { return s.Began.SessionID == id })
	switch {
	case i < 0:
		return nil, advice.UnknownSession.Errorf("there is no debug session %.80q; list the sessions, or attach again", id)
	case !reaches(permit, sessions[i]):
		return nil, permit.Refuse("use the debug session %q", id)
	}
	return sessions[i], nil
}

// Get carries out api.GetSession.
func (t *Table) Get(_ context.Context, permit access.Permit, req api.SessionID) (*api.SessionReply, error) {
	s, err := t.Find(permit, req.SessionID)
	if err != nil {
		return nil, err
	}
	return s.results()
}

// Await carries out api.AwaitSession.
func (t *Table) Await(ctx context.Context, permit access.Permit, req api.SessionID) (*api.SessionReply, error) {
	s, err := t.Find(permit, req.SessionID)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { s.Stop("its client left or cancelled") })()
	if progress := api.ObserverOf(ctx).Progress; progress != nil {
		s.tellProgress(progress)
	}
	<-s.ended
	return s.results()
}

// Stop carries out api.StopSession.
func (t *Table) Stop(_ context.Context, permit access.Permit, req api.SessionID) (*api.SessionReply, error) {
	s, err := t.Find(permit, req.SessionID)
	if err != nil {
		return nil, err
	}
	s.Stop("detached")
	<-s.ended
	return s.results()
}

// List carries out api.ListSessions.
func (t *Table) List(_ context.Context, permit access.Permit, req api.SessionsRequest) (*api.SessionsReply, error) {
	status := cmp.Or(req.Status, "active")
	if !slices.Contains([]string{"active", "expired", "all"}, status) {
		return nil, advice.Invalid.Errorf("a session's status is active, expired or all, not %.80q", status)
	}
	reply := &api.SessionsReply{Sessions: []api.SessionInfo{}}
	for _, s := range slices.Backward(t.all()) {
		info := s.info()
		named := slices.Contains([]string{"", info.ServiceName, strconv.Itoa(info.PID)}, req.Service)
		if named && reaches(permit, s) && (status == "all" || (status == "active") == (info.Status == "active")) {
			reply.Sessions = append(reply.Sessions, info)
		}
	}
	reply.Sessions, reply.Omitted = api.Cut(reply.Sessions, maxListed)
	return reply, nil
}
