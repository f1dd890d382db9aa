package engine

import (
	"context"
	"errors"
	"time"

	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/uprobe"
)

// TraceRequest asks to time every call of some functions.
type TraceRequest struct {
	Target    string   `json:"target"`
	Service   string   `json:"service"`
	Functions []string `json:"functions"`
	TimingOptions
}

// TimingOptions are as in uprobe.Options.
type TimingOptions struct {
	// Duration is at most ten minutes, which zero also means.
	Duration    time.Duration `json:"duration_ns"`
	Callees     bool          `json:"callees"`
	Args        bool          `json:"capture_args"`
	Every       int           `json:"sample_rate"`
	MinDuration time.Duration `json:"min_duration_ns"`
	MaxDuration time.Duration `json:"max_duration_ns"`
}

// TraceReply has a result for each function named.
type TraceReply struct {
	ServiceName string `json:"service_name"`
	PID         int    `json:"pid"`
	Period
	Results []TraceResult `json:"results"`
	Notes
}

// Trace times functions and stores the result. The end of ctx, of the process
// or of the probe budget ends it early, which is no error.
func (e *Engine) Trace(ctx context.Context, req TraceRequest) (*TraceReply, error) {
	opts := uprobe.Options{
		Duration: req.Duration, Callees: req.Callees, Args: req.Args,
		Every: req.Every, MinDuration: req.MinDuration, MaxDuration: req.MaxDuration,
	}
	if err := errors.Join(opts.Check(len(req.Functions)), checkServiceName(req.Service)); err != nil {
		return nil, RequestError{err}
	}
	reply := &TraceReply{}
	m, err := e.newMeasurement("trace", req.Target, Source{None: true}, req.Duration, ObserverOf(ctx), &reply.Notes)
	if err != nil {
		return nil, err
	}
	defer m.close()

	// The measurement's clock ends the session; its own limit is the backstop.
	opts.Duration = 0
	if err := m.startTiming(ctx, req.Functions, opts); err != nil {
		return nil, err
	}
	if req.Callees {
		// Samples fill in the inlined callees, and say what each callee waits for.
		if err := m.startSampling(sampler.DefaultCPUHz, sampler.DefaultWallHz); err != nil {
			return nil, err
		}
	}
	if err := m.begin(ctx, req.Service); err != nil {
		return nil, err
	}
	m.run(ctx, m.session.Done(), nil)
	if err := m.finish(ctx); err != nil {
		return nil, err
	}
	reply.ServiceName, reply.PID, reply.Period, reply.Results = m.record.Service, m.record.PID, m.period(), m.traceResults()
	return reply, nil
}
