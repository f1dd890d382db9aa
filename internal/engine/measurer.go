package engine

import (
	"cmp"
	"context"
	"errors"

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

func (m measurer) byName(permit access.Permit) measure.Subject {
	return measure.Subject{Permit: permit, Locate: m.finder.ByName}
}

func (m measurer) byService(permit access.Permit) measure.Subject {
	return measure.Subject{Permit: permit, Locate: m.finder.ByService}
}

func (m measurer) attach(ctx context.Context, permit access.Permit, req api.AttachRequest) (*api.AttachReply, error) {
	output := api.ExportRequest{Format: req.Format, Type: req.Type}
	if err := errors.Join(req.Check(), output.Check()); err != nil {
		return nil, err
	}
	if !export.Format(output.Format).OfProfile() {
		return nil, advice.Invalid.Errorf("%s is made from the store; measure first, and then run %v", output.Format, advice.Export)
	}
	subject := m.byName(permit)
	if req.ServiceFirst {
		subject = m.byService(permit)
	}
	o, err := m.observe(ctx, subject, req, false)
	if err != nil {
		return nil, err
	}
	return o.Attach(req, output), nil
}

func (m measurer) requestPath(ctx context.Context, permit access.Permit, req api.RequestPathRequest) (*api.RequestPathReply, error) {
	if err := api.CheckMeasuring(req.Duration); err != nil {
		return nil, err
	}
	if req.Path == "" {
		return nil, advice.Invalid.Errorf("name a route, such as /api/checkout")
	}
	attach := api.AttachRequest{Target: req.Service, Host: req.Host, Duration: cmp.Or(req.Duration, api.DefaultMeasuring)}
	o, err := m.observe(ctx, m.byService(permit), attach, true)
	if err != nil {
		return nil, err
	}
	return o.RequestPath(req.Path)
}

func (m measurer) trace(ctx context.Context, permit access.Permit, req api.TraceRequest) (*api.TraceReply, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	var o *report.Run
	run, err := m.fleet.Plan(ctx, permit, req.Target, req.Host)
	if run != nil {
		o, err = run.Trace(ctx, req)
	} else if err == nil {
		o, err = m.runner.Trace(ctx, m.byName(permit), req)
	}
	if err != nil {
		return nil, err
	}
	return o.Trace(), nil
}

func (m measurer) startSession(ctx context.Context, permit access.Permit, req api.SessionRequest) (*api.StartSessionReply, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	run, err := m.fleet.Plan(ctx, permit, req.Service, req.Host)
	if err != nil {
		return nil, err
	}
	s, err := m.sessions.Start(permit, req.Duration, false, func() (session.Tracer, error) {
		if run != nil {
			return run.StartTracer(ctx, req)
		}
		return m.runner.StartTracer(ctx, m.byService(permit), req)
	})
	if err != nil {
		return nil, err
	}
	return &s.Began, nil
}

// Observe implements investigate.Measurer.
func (m measurer) Observe(ctx context.Context, permit access.Permit, req api.AttachRequest) (*report.Run, error) {
	o, err := m.observe(ctx, m.byService(permit), req, true)
	if err == nil && !o.Notes.Failed {
		// A watch of the same process has the requests. An interrupted run still gives an answer.
		ctx := context.WithoutCancel(ctx)
		m.fleet.Refresh(ctx, permit, o.Measurement.Service, req.Host, true)
		m.refreshLocal(ctx, permit, o.Measurement.Service)
	}
	return o, err
}

// FindErrors implements investigate.Measurer.
func (m measurer) FindErrors(ctx context.Context, permit access.Permit, req api.AttachRequest, query measure.ErrorQuery, notes *api.Notes) (*report.ErrorsFound, error) {
	run, err := m.fleet.Plan(ctx, permit, req.Target, req.Host)
	switch {
	case err != nil:
		return nil, err
	case run != nil:
		return run.FindErrors(ctx, query, notes)
	}
	return m.runner.FindErrors(ctx, m.byService(permit), req.Target, req.Service, query)
}
