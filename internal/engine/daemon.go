package engine

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/watch"
)

// Maintainer checks the configured watches. It returns the daemon's own work: to profile
// those services, embed new functions and apply retention, until its context ends.
func (e *Engine) Maintainer(log func(format string, args ...any)) (func(context.Context), error) {
	var jobs []func(context.Context)
	for _, settings := range e.config.Serve.Watch {
		w, err := watch.New(settings, e.runner, e.finder.Watchlist, log)
		if err != nil {
			return nil, fmt.Errorf("cannot watch %s: %w", settings.Target, err)
		}
		jobs = append(jobs, w.Run)
	}
	if search := e.config.Search(); search.UsesVectors() {
		jobs = append(jobs, every(time.Duration(search.Embeddings.RefreshInterval), func(ctx context.Context) { e.indexer.EmbedAll(ctx, log) }))
	}
	jobs = append(jobs, every(e.store.RetainInterval(), func(ctx context.Context) {
		err := e.store.Write(ctx, func(tx store.Writer) error { return tx.Retain(time.Now(), e.retention()) })
		if err != nil && ctx.Err() == nil {
			log("applying retention: %v", err)
		}
	}))
	return func(ctx context.Context) {
		var running sync.WaitGroup
		for _, job := range jobs {
			running.Go(func() { job(ctx) })
		}
		running.Wait()
	}, nil
}

// every returns a job that calls fn at once, and then at intervals until its context ends.
func every(interval time.Duration, fn func(context.Context)) func(context.Context) {
	return func(ctx context.Context) {
		for tick := time.Tick(interval); ctx.Err() == nil; {
			fn(ctx)
			select {
			case <-tick:
			case <-ctx.Done():
			}
		}
	}
}

func (p *parts) retention() time.Duration {
	return time.Duration(p.config.Discovery().FunctionRegistry.RetentionDays) * 24 * time.Hour
}

// Totals returns the counters of the services that the caller may read.
func (e *Engine) Totals() []flush.ServiceTotals {
	permit := e.permit.For(access.Read)
	e.runner.CatchUp(permit)
	// A service is a user's only if all of its processes are, and all are on this host.
	owners := map[string]int{}
	for _, w := range e.finder.Watchlist.All() {
		if owner, seen := owners[w.Service]; seen && owner != w.Owner || len(e.fleet.OnAgents(w.Service, "")) > 0 {
			owners[w.Service] = access.Nobody
		} else {
			owners[w.Service] = w.Owner
		}
	}
	return e.totals.Of(func(service string) bool {
		owner, local := owners[service]
		if !local {
			owner = access.Nobody
		}
		return permit.Allows(service, owner)
	})
}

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
