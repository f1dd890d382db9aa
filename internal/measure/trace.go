package measure

import (
	"context"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/sampler"
)

// Trace times functions until the request's duration is over. The end of ctx, of the process
// or of the probe budget ends it early, which is no error.
func (r *Runner) Trace(ctx context.Context, s Subject, req api.TraceRequest) (*report.Run, error) {
	m, err := r.startTrace(ctx, s, req)
	if err != nil {
		return nil, err
	}
	defer m.close()
	m.measureUntil(ctx, m.timer.session.Done(), nil)
	m.finish(ctx)
	return new(m.run), nil // a copy, so that the rest of m can be freed
}

func (r *Runner) startTrace(ctx context.Context, s Subject, req api.TraceRequest) (*measurement, error) {
	m, err := r.open(ctx, s, options{"trace", req.Target, req.Service, noSource, req.Duration})
	if err != nil {
		return nil, err
	}
	// The measurement's clock ends the session; its own limit is the backstop.
	err = m.startTiming(ctx, req.Functions, req.Options())
	if err == nil && req.Callees {
		// Samples fill in the inlined callees, and say what each callee waits for.
		err = m.startSampling(sampler.DefaultCPUHz)
	}
	if err == nil {
		err = m.begin(ctx)
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// Tracer is a trace whose caller drives it, as a debug session does.
type Tracer struct{ m *measurement }

// StartTracer places the probes. The caller must then call Trace and Release.
func (r *Runner) StartTracer(ctx context.Context, s Subject, req api.SessionRequest) (Tracer, error) {
	m, err := r.startTrace(ctx, s, api.TraceRequest{Target: req.Service, Functions: []string{req.Function}, TimingOptions: req.TimingOptions})
	if err == nil {
		m.observer = api.Observer{} // whose call is about to return
	}
	return Tracer{m}, err
}

// Owner returns the user whose process is traced.
func (t Tracer) Owner() int { return t.m.target.Owner }

// Inspect calls fn with what has been found so far.
func (t Tracer) Inspect(fn func(*report.Run)) (err error) {
	m := t.m
	m.mu.Lock()
	ended := m.ended
	m.mu.Unlock()
	if !ended {
		err = m.collect()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fn(&m.run)
	return err
}

// Progress returns the counts so far.
func (t Tracer) Progress() api.Progress { return t.m.progress() }

// Trace returns once the probes are gone and the results stored. The end of ctx hastens that.
func (t Tracer) Trace(ctx context.Context) error {
	t.m.measureUntil(ctx, t.m.timer.session.Done(), nil)
	return t.m.halt(ctx)
}

// Release waits for the index, and closes the target.
func (t Tracer) Release(ctx context.Context) {
	t.m.index.await(ctx, api.Observer{})
	t.m.close()
}
