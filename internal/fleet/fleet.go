// Package fleet is the work that a colony sends to its agents: choosing the processes of a
// service, measuring them as one, and at the agent's end carrying out a task.
package fleet

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/target"
)

const (
	// A query has a service's agents report first, if there are at most maxRefreshed and
	// they have not done so within refreshEvery.
	maxRefreshed = 32
	refreshEvery = 3 * time.Second
)

// Agents is a colony's end of its agents' connections.
type Agents interface {
	// Services returns those that agents watch.
	Services() []string
	// Instances returns the processes of a service that agents watch.
	Instances(service string) []Instance
	// Run has an agent carry out a task, as Worker.Perform does.
	Run(ctx context.Context, agent string, task Task, began func(*report.Outcome)) (*report.Outcome, error)
}

// ErrSilent is the error of Agents.Run for an agent that does not answer.
var ErrSilent = errors.New("the agent does not answer")

// Instance is a process that a daemon watches.
type Instance struct {
	Service string    `json:"service"`
	BuildID string    `json:"build_id"`
	PID     int       `json:"pid"`
	Since   time.Time `json:"since"`
	// Omitted says which other processes its watch leaves out. One of the service's has it.
	Omitted string `json:"omitted,omitempty"`

	// The rest is for Agents to fill in.
	Agent  string `json:"-"` // empty for the colony's own host
	Host   string `json:"-"`
	Silent bool   `json:"-"`
	Gap    Gap    `json:"-"`
}

// Gap is the last stretch of reports that an agent has dropped.
type Gap struct {
	Flushes int64     `json:"flushes"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
}

// Fleet is the watched processes of this host and, at a colony, those of its agents.
type Fleet struct {
	Agents    Agents // nil unless this is a colony
	Host      string
	Watchlist *target.Watchlist
	// Local carries out the tasks of this host's own processes.
	Local   *Worker
	Indexer *indexer.Indexer
	// Lifetime ends when probe shuts down, and Started is when it began.
	Lifetime context.Context
	Started  time.Time

	refreshed concurrent.Leases // by agent, of those that were told to report just now
}

// Watched returns the processes that are being profiled continuously on this host.
func (f *Fleet) Watched() (instances []Instance) {
	told := map[string]bool{}
	for _, w := range f.Watchlist.All() {
		in := Instance{Service: w.Service, BuildID: w.BuildID, PID: w.PID, Since: w.Since, Host: f.Host}
		if !told[w.Service] {
			in.Omitted, told[w.Service] = f.Watchlist.Omitted(w.Service), true
		}
		instances = append(instances, in)
	}
	return instances
}

// Services returns the services that are being profiled continuously, here
// or by an agent.
func (f *Fleet) Services() (names []string) {
	for _, in := range f.Watched() {
		names = append(names, in.Service)
	}
	if f.Agents != nil {
		names = append(names, f.Agents.Services()...)
	}
	return present.Distinct(names)
}

// OnAgents returns the instances of a service that agents watch, on one host if
// that is given.
func (f *Fleet) OnAgents(service, host string) []Instance {
	if f.Agents == nil {
		return nil
	}
	return slices.DeleteFunc(f.Agents.Instances(service), func(in Instance) bool { return host != "" && in.Host != host })
}

// Refresh has the agents of a service report what they are measuring, or
// those of every service if that is not the name of one. force also asks those that
// have only just reported.
func (f *Fleet) Refresh(ctx context.Context, permit access.Permit, service, host string, force bool) {
	if f.Agents == nil {
		return
	}
	services := f.Agents.Services()
	if slices.Contains(services, service) {
		services = []string{service}
	}
	agents := map[string]bool{}
	for _, name := range services {
		if !permit.Allows(name, access.Nobody) {
			continue
		}
		for _, in := range f.OnAgents(name, host) {
			agents[in.Agent] = true
			if len(agents) > maxRefreshed {
				return
			}
		}
	}
	var asked sync.WaitGroup
	for agent := range agents {
		due := f.refreshed.Take(agent, refreshEvery)
		if due || force {
			asked.Go(func() { _, _ = f.Agents.Run(f.Lifetime, agent, Task{Flush: true}, nil) })
		}
	}
	answered := make(chan struct{})
	go func() { asked.Wait(); close(answered) }()
	select {
	case <-answered:
	case <-ctx.Done():
	case <-time.After(measure.RefreshPatience):
	}
}
