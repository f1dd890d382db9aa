// Package session keeps debug sessions: traces that run in the background, and whose
// results a caller can read while they do.
package session

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/report"
)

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
