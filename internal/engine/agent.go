package engine

import (
	"context"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
)

// These methods make an engine the host of a colony.Agent.

// Host returns the name that measurements give this host.
func (e *Engine) Host() string { return e.finder.Host }

// Watched returns the processes that are being profiled continuously on this host.
func (e *Engine) Watched() []fleet.Instance { return e.fleet.Watched() }

// Functions is ingest.ReadFunctions on this host's store.
func (e *Engine) Functions(ctx context.Context, service, buildID string, whole bool) (*ingest.FunctionsReport, error) {
	return ingest.ReadFunctions(ctx, e.store, service, buildID, whole)
}

// Perform carries out a colony's task under this host's own rules, as fleet.Worker.Perform does.
func (e *Engine) Perform(ctx context.Context, task fleet.Task, began func(*report.Outcome)) (*report.Outcome, error) {
	if task.Flush {
		e.refreshLocal(ctx, e.permit, "")
		return &report.Outcome{}, nil
	}
	policy, caller := access.ForColony(e.config.Colony.Probe, task.Caller)
	permit := policy.Permit(caller).For(access.Probe)
	if !permit.Allows(task.Service, access.Nobody) {
		return nil, advice.Denied.Errorf("permission denied: colony.probe in the agent's configuration leaves out %s", task.Service)
	}
	return e.fleet.Local.Perform(ctx, permit, task, began)
}
