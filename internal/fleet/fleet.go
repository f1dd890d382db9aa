// Package fleet is the work that a colony sends to its agents: choosing the processes of a
// service, measuring them as one, and at the agent's end carrying out a task.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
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

const (
	// maxMembers bounds the processes that one request probes.
	maxMembers = 100
	// An agent is missed for this long after its last report, even by a colony that
	// has restarted since.
	missedFor = 15 * time.Minute
)

// Plan returns the run that a request's target and host mean. It returns nil if that is a
// process of this host alone.
func (f *Fleet) Plan(ctx context.Context, permit access.Permit, service, host string) (*Run, error) {
	if host != "" && host == f.Host {
		return nil, nil
	}
	permit = permit.For(access.Probe)
	if f.Agents != nil && service == "" {
		names := slices.DeleteFunc(f.Services(), func(name string) bool { return !permit.Allows(name, access.Nobody) })
		if len(names) == 1 {
			service = names[0]
		}
	}
	instances := f.OnAgents(service, host)
	missing, err := f.missingHosts(ctx, service, host, instances)
	local := slices.DeleteFunc(f.Watched(), func(in Instance) bool { return in.Service != service })
	switch {
	case err != nil:
		return nil, err
	case len(instances)+len(missing) == 0 && host == "":
		return nil, nil
	case !permit.Allows(service, access.Nobody):
		return nil, permit.Refuse("probe the service %q", service)
	case len(instances)+len(missing) == 0:
		return nil, advice.Errorf("no agent on a host %.100q watches %.100q; %v lists each service's hosts", host, service, advice.Services)
	case len(instances)+len(local) == 0:
		return nil, fmt.Errorf("no agent that watches %s answers; it was last reported from %s", service, present.ListFirst(missing))
	case len(instances) == 0 && host != "":
		return nil, fmt.Errorf("the agent on %s does not answer", present.ListFirst(missing))
	case host == "":
		instances = append(instances, local...)
	}
	r := &Run{fleet: f, permit: permit, id: "fleet-" + strings.ToLower(rand.Text()[:8]), service: service, done: make(chan struct{})}
	if len(missing) > 0 {
		r.notes.Warn("the agent on %s does not answer", present.ListFirst(missing))
	}
	r.choose(instances)
	r.graph = sync.OnceValue(r.readIndex)
	return r, nil
}

// missingHosts returns those that reported a service just before this colony
// started, and have not called since.
func (f *Fleet) missingHosts(ctx context.Context, service, host string, known []Instance) (hosts []string, err error) {
	if f.Agents == nil || service == "" || time.Since(f.Started) > missedFor {
		return nil, nil
	}
	heard := map[string]bool{f.Host: true}
	for _, in := range known {
		heard[in.Host] = true
	}
	err = f.Indexer.Store.Read(ctx, func(tx store.Reader) error {
		recent, err := tx.Measurements(store.Scope{Service: service, Host: host, From: time.Now().Add(-missedFor)})
		for _, m := range recent {
			heard[m.Host] = heard[m.Host] || m.Kind == store.Continuous && m.To.After(f.Started)
		}
		hosts = store.HostsOf(slices.DeleteFunc(recent, func(m store.Measurement) bool { return m.Kind != store.Continuous || heard[m.Host] }))
		return err
	})
	if errors.Is(err, store.ErrEmpty) {
		return nil, nil
	}
	return hosts, err
}

// choose keeps to the build that was started last, because builds do not blend. A
// host that has gone silent does not get to choose.
func (r *Run) choose(instances []Instance) {
	slices.SortFunc(instances, func(a, b Instance) int { return cmp.Or(strings.Compare(a.Host, b.Host), a.PID-b.PID) })
	answering := slices.DeleteFunc(slices.Clone(instances), func(in Instance) bool { return in.Silent })
	if len(answering) == 0 {
		answering = instances
	}
	newest := slices.MaxFunc(answering, func(a, b Instance) int { return a.Since.Compare(b.Since) })
	var others []string
	for _, in := range instances {
		if in.BuildID != newest.BuildID {
			others = append(others, in.Host)
		} else {
			r.members = append(r.members, &member{Instance: in})
		}
	}
	if len(others) > 0 {
		r.notes.Warn("%s runs another build on %s, which is left out; choose one of those hosts to measure that", r.service, present.ListSorted(others))
	}
	if n := len(r.members); n > maxMembers {
		r.notes.Warn("%d of the %d processes of %s are measured, which is the limit", maxMembers, n, r.service)
		// Neighbours by name tend to share a rack or a role.
		spread := make([]*member, maxMembers)
		for i := range spread {
			spread[i] = r.members[i*n/maxMembers]
		}
		r.members = spread
	}
}
