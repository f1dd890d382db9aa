package fleet

import (
	"context"
	"fmt"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/session"
	"github.com/probe/probe/internal/target"
)

// Task is what a colony asks of an agent. It can reach only a process that the
// agent watches: the targets and paths in its requests are ignored.
type Task struct {
	// Caller is who asked at the colony.
	Caller  string `json:"caller,omitempty"`
	Service string `json:"service,omitempty"`
	PID     int    `json:"pid,omitempty"`

	// One of these is set. Flush is of all services, and Peek names a session.
	Flush   bool                `json:"flush,omitempty"`
	Peek    string              `json:"peek,omitempty"`
	Session *api.SessionRequest `json:"session,omitempty"`
	Trace   *api.TraceRequest   `json:"trace,omitempty"`
	Attach  *api.AttachRequest  `json:"attach,omitempty"`
	Errors  *measure.ErrorQuery `json:"errors,omitempty"`

	// WantRequests gives the probes on an attach's requests the whole budget.
	WantRequests bool `json:"want_requests,omitempty"`
	// Run is the same in all the tasks of one attach.
	Run string `json:"run,omitempty"`
}

// Name returns the operation that the task is this host's part of.
func (t *Task) Name() string {
	switch {
	case t.Peek != "":
		return api.GetSession.Name
	case t.Session != nil:
		return api.StartSession.Name
	case t.Trace != nil:
		return api.TraceFunctions.Name
	case t.Attach != nil:
		return api.AttachProcess.Name
	}
	return api.Investigate.Name
}

// Worker carries out tasks on the processes that this host watches.
type Worker struct {
	Runner    *measure.Runner
	Sessions  *session.Table
	Watchlist *target.Watchlist
}

// Perform carries out any task but a Flush. It calls began, if not nil, once a measurement
// is running. The end of ctx ends that early, which is no error.
func (w *Worker) Perform(ctx context.Context, permit access.Permit, task Task, began func(*report.Outcome)) (*report.Outcome, error) {
	if began == nil {
		began = func(*report.Outcome) {}
	}
	if task.Peek != "" {
		s, err := w.Sessions.Find(permit, task.Peek)
		if err != nil {
			return nil, err
		}
		return s.Outcome()
	}
	subject := measure.Subject{Permit: permit, Locate: w.locator(task.Service, task.PID)}
	if task.Session != nil {
		return w.performSession(api.WithObserver(ctx, api.Observer{}), subject, *task.Session, began)
	}
	ctx = api.WithObserver(ctx, api.Observer{Attached: func(string, int) { began(&report.Outcome{}) }})
	var o *report.Run
	var err error
	switch {
	case task.Trace != nil:
		req := api.TraceRequest{Service: task.Service, Functions: task.Trace.Functions, TimingOptions: task.Trace.TimingOptions}
		if err = req.Check(); err == nil {
			o, err = w.Runner.Trace(ctx, subject, req)
		}
	case task.Attach != nil:
		req := *task.Attach
		req.Service, req.Source, req.Focus, req.Duration = task.Service, api.Source{None: true}, "", measure.Bounded(req.Duration)
		if err = req.Check(); err == nil {
			o, err = w.Runner.Attach(ctx, subject, req, measure.AttachOptions{WantRequests: task.WantRequests, Run: task.Run})
		}
	case task.Errors != nil:
		found, err := w.Runner.FindErrors(ctx, subject, "", task.Service, *task.Errors)
		return &report.Outcome{Errors: found}, err
	default:
		err = advice.Invalid.Errorf("this agent does not know the task; upgrade probe on its host")
	}
	if err != nil {
		return nil, err
	}
	return o.Outcome(), nil
}

func (w *Worker) performSession(ctx context.Context, subject measure.Subject, req api.SessionRequest, began func(*report.Outcome)) (*report.Outcome, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	s, err := w.Sessions.Start(subject.Permit, req.Duration, true, func() (session.Tracer, error) { return w.Runner.StartTracer(ctx, subject, req) })
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { s.Stop("detached") })()
	if first, err := s.Outcome(); err == nil {
		began(first)
	}
	<-s.Ended()
	return s.Outcome()
}

// locator finds one process that is watched as a service, whatever name it is given.
func (w *Worker) locator(service string, pid int) target.Locator {
	return func(ctx context.Context, permit access.Permit, name string) (*process.Process, string, error) {
		for _, watched := range w.Watchlist.All() {
			if watched.Service == service && watched.PID == pid {
				return target.Exactly(service, pid, watched.Process.StartTime)(ctx, permit, name)
			}
		}
		return nil, "", fmt.Errorf("pid %d is not watched as %s, or has just ended", pid, service)
	}
}
