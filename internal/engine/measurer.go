package engine

import (
	"cmp"
	"context"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/session"
)

// measurer sends a measurement to the agents that watch its target, or else runs it on this host.
type measurer struct{ *parts }

func (m measurer) observe(ctx context.Context, s measure.Subject, req api.AttachRequest, wantRequests bool) (*report.Run, error) {
	run, err := m.fleet.Plan(ctx, s.Permit, req.Target, req.Host)
	switch {
	case err != nil:
		return nil, err
	case run != nil:
		return run.Attach(ctx, req, wantRequests)
	}
	return m.runner.Attach(ctx, s, req, measure.AttachOptions{WantRequests: wantRequests})
}

func (m measurer) attach(ctx context.Context, permit access.Permit, req api.AttachRequest) (*api.AttachReply, error) {
	output := api.ExportRequest{Format: req.Format, Type: req.Type}
	if err := output.Check(); err != nil {
		return nil, err
	}
	if !export.Format(output.Format).OfProfile() {
		return nil, advice.Invalid.Errorf("%s is made from the store; measure first, and then run %v", output.Format, advice.Export)
	}
	subject := measure.Subject{Permit: permit, Locate: m.finder.ByName}
	if req.ServiceFirst {
		subject.Locate = m.finder.ByService
	}
	found, err := m.observe(ctx, subject, req, false)
	if err != nil {
		return nil, err
	}
	return found.Attach(req, output), nil
}

func (m measurer) requestPath(ctx context.Context, permit access.Permit, req api.RequestPathRequest) (*api.RequestPathReply, error) {
	attach := api.AttachRequest{Target: req.Service, Host: req.Host, Duration: cmp.Or(req.Duration, api.DefaultMeasuring)}
	found, err := m.observe(ctx, measure.Subject{Permit: permit, Locate: m.finder.ByService}, attach, true)
	if err != nil {
		return nil, err
	}
	return found.RequestPath(req.Path)
}

func (m measurer) trace(ctx context.Context, permit access.Permit, req api.TraceRequest) (*api.TraceReply, error) {
	var found *report.Run
	run, err := m.fleet.Plan(ctx, permit, req.Target, req.Host)
	if run != nil {
		found, err = run.Trace(ctx, req)
	} else if err == nil {
		found, err = m.runner.Trace(ctx, measure.Subject{Permit: permit, Locate: m.finder.ByName}, req)
	}
	if err != nil {
		return nil, err
	}
	return found.Trace(), nil
}

func (m measurer) startSession(ctx context.Context, permit access.Permit, req api.SessionRequest) (*api.StartSessionReply, error) {
	run, err := m.fleet.Plan(ctx, permit, req.Service, req.Host)
	if err != nil {
		return nil, err
	}
	s, err := m.sessions.Start(permit, req.Duration, false, func() (session.Tracer, error) {
		if run != nil {
			return run.StartTracer(ctx, req)
		}
		return m.runner.StartTracer(ctx, measure.Subject{Permit: permit, Locate: m.finder.ByService}, req)
	})
	if err != nil {
		return nil, err
	}
	return &s.Began, nil
}

// Observe implements investigate.Measurer.
func (m measurer) Observe(ctx context.Context, permit access.Permit, req api.AttachRequest) (*report.Run, error) {
	found, err := m.observe(ctx, measure.Subject{Permit: permit, Locate: m.finder.ByService}, req, true)
	if err == nil && !found.Notes.Failed {
		// A watch of the same process has the requests. An interrupted run still gives an answer.
		ctx := context.WithoutCancel(ctx)
		m.fleet.Refresh(ctx, permit, found.Measurement.Service, req.Host, true)
		m.refreshLocal(ctx, permit, found.Measurement.Service)
	}
	return found, err
}

// FindErrors implements investigate.Measurer.
func (m measurer) FindErrors(ctx context.Context, permit access.Permit, req api.AttachRequest,
	query measure.ErrorQuery, notes *api.Notes) (*report.ErrorsFound, error) {
	run, err := m.fleet.Plan(ctx, permit, req.Target, req.Host)
	switch {
	case err != nil:
		return nil, err
	case run != nil:
		return run.FindErrors(ctx, query, notes)
	}
	return m.runner.FindErrors(ctx, measure.Subject{Permit: permit, Locate: m.finder.ByService}, req.Target, req.Service, query)
}
