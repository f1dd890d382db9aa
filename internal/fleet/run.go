package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/session"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const (
	// lateAfter is how long past its duration a task is stopped.
	lateAfter = time.Minute
	// maxReportedErrorKinds is far above what a session keeps. Merging them takes
	// quadratic time.
	maxReportedErrorKinds = 5000
)

// Run is one measurement of a service's processes on several hosts. They are all of one build.
type Run struct {
	fleet   *Fleet
	permit  access.Permit
	id      string // of its session
	service string
	members []*member
	notes   api.Notes
	done    chan struct{}        // closed once every member has ended
	graph   func() *static.Index // of the build; read at the first call

	mu sync.Mutex // guards the members' outcomes
}

// member is one of the processes of a Run.
type member struct {
	Instance
	outcome *report.Outcome // the latest
	err     error
	ended   bool
}

// ask has one member carry out a task.
func (r *Run) ask(ctx context.Context, m *member, task Task, began func(*report.Outcome)) (*report.Outcome, error) {
	task.Caller, task.Service, task.PID = r.permit.Caller.Name, r.service, m.PID
	if m.Agent == "" {
		return r.fleet.Local.Perform(ctx, r.permit, task, began)
	}
	return r.fleet.Agents.Run(ctx, m.Agent, task, began)
}

// update records what a member has answered.
func (r *Run) update(m *member, outcome *report.Outcome, err error, ended bool) {
	if err == nil {
		if err = checkOutcome(outcome, ended); err != nil {
			err = fmt.Errorf("its answer cannot be used: %w", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.ended {
		return
	}
	m.err, m.ended = err, ended
	if err == nil && (m.outcome == nil || len(outcome.Results) >= len(m.outcome.Results)) {
		m.outcome = outcome
	}
}

// checkOutcome refuses what would make nonsense of a report, or a panic. Only the news that
// a task has begun, and the errors that one has found, come without a measurement.
func checkOutcome(o *report.Outcome, last bool) error {
	if o.Measurement.Key == "" {
		if len(o.Results) > 0 || last && o.Errors == nil {
			return errors.New("it has no measurement")
		}
		return nil
	}
	// Reports divide by both.
	if p := o.Profile; p != nil && (len(p.Samples) > 0 || p.Measured > 0) && (p.Measured <= 0 || !p.To.After(p.From)) {
		return errors.New("its profile took no time")
	}
	f := store.Flush{Measurement: o.Measurement, Build: o.Build, Sequence: 1, Periods: []store.Period{{Profile: o.Profile, Traffic: o.Traffic}}}
	kinds := 0
	for _, r := range o.Results {
		kinds += len(r.ErrorKinds)
		f.Timings = append(f.Timings, r.Timing)
	}
	if kinds > maxReportedErrorKinds {
		return fmt.Errorf("it has %d kinds of error, and the limit is %d", kinds, maxReportedErrorKinds)
	}
	if o.Profile != nil {
		if err := o.Profile.Check(); err != nil {
			return err
		}
	}
	return f.Check(time.Time{}, time.Now().Add(store.MaxSkew))
}

// start gives every member a task that lasts for a duration, or until ctx ends. It
// returns once each has begun or failed, and fails if all have.
func (r *Run) start(ctx context.Context, task Task, duration time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, measure.Bounded(duration)+lateAfter)
	var starting, running sync.WaitGroup
	for _, m := range r.members {
		starting.Add(1)
		settled := sync.OnceFunc(starting.Done)
		running.Go(func() {
			defer settled()
			outcome, err := r.ask(ctx, m, task, func(first *report.Outcome) {
				r.update(m, first, nil, false)
				settled()
			})
			r.update(m, outcome, err, true)
		})
	}
	go func() {
		running.Wait()
		cancel()
		close(r.done)
	}()
	starting.Wait()
	if err := r.failure(func(m *member) bool { return m.outcome != nil }); err != nil {
		cancel()
		return err
	}
	return nil
}

// failure returns the members' errors, unless one of them is fine.
func (r *Run) failure(fine func(*member) bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(r.members, fine) {
		return nil
	}
	// One that refuses says more than one that is silent.
	refuses := func(m *member) bool { return m.err != nil && !errors.Is(m.err, ErrSilent) }
	first := r.members[max(slices.IndexFunc(r.members, refuses), 0)]
	err := fmt.Errorf("on %s: %w", first.Host, cmp.Or(first.err, errors.New("its answer is empty")))
	if len(r.members) > 1 {
		err = fmt.Errorf("%w; and none of the %d other processes of %s could be measured", err, len(r.members)-1, r.service)
	}
	return err
}

// complete is start, and waits for the end. It tells the observer of ctx.
func (r *Run) complete(ctx context.Context, task Task, duration time.Duration) error {
	if err := r.start(ctx, task, duration); err != nil {
		return err
	}
	observer, began := api.ObserverOf(ctx), time.Now()
	observer.TellAttached(r.service, r.pid())
	for tick := time.Tick(api.ProgressEvery); ; {
		select {
		case <-r.done:
			return r.failure(func(m *member) bool { return m.err == nil })
		case <-tick:
			if observer.Progress != nil {
				observer.Progress(api.Progress{Elapsed: time.Since(began), Duration: duration})
			}
		}
	}
}

// pid returns that of the only member, or else 0.
func (r *Run) pid() int {
	if len(r.members) > 1 {
		return 0
	}
	return r.members[0].PID
}

// Attach is measure.Runner.Attach on every member.
func (r *Run) Attach(ctx context.Context, req api.AttachRequest, wantRequests bool) (*report.Run, error) {
	var focus *report.TimedFunction
	if req.Focus != "" {
		found, err := r.resolve(req.Focus)
		if err != nil {
			return nil, err
		}
		focus = &found
	}
	if err := r.complete(ctx, Task{Attach: &req, WantRequests: wantRequests, Run: rand.Text()}, req.Duration); err != nil {
		return nil, err
	}
	merged := r.merge()
	merged.Focus = focus
	return merged, nil
}

// Trace is measure.Runner.Trace on every member.
func (r *Run) Trace(ctx context.Context, req api.TraceRequest) (*report.Run, error) {
	if err := r.complete(ctx, Task{Trace: &req}, req.Duration); err != nil {
		return nil, err
	}
	return r.merge(), nil
}

// FindErrors is measure.Runner.FindErrors on every member.
func (r *Run) FindErrors(ctx context.Context, query measure.ErrorQuery, notes *api.Notes) (*report.ErrorsFound, error) {
	if err := r.complete(ctx, Task{Errors: &query}, query.Duration); err != nil {
		return nil, err
	}
	notes.AddWarnings(r.merge().Notes)
	all := &report.ErrorsFound{Kinds: map[string]map[string]api.Error{}}
	for _, m := range r.members {
		if m.outcome == nil || m.outcome.Errors == nil {
			continue
		}
		found := m.outcome.Errors
		all.Attempts, all.Traced, all.Rest = append(all.Attempts, found.Attempts...), found.Traced, found.Rest
		for function, kinds := range found.Kinds {
			for kind, example := range kinds {
				all.Note(function, kind, example)
			}
		}
	}
	return all, nil
}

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
