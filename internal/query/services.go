package query

import (
	"context"
	"errors"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.ListServices, (*Queries).services) }

const maxProcesses, maxListedHosts = 30, 100

func (q *Queries) services(ctx context.Context, permit access.Permit, req api.ServicesRequest) (*api.ServicesReply, error) {
	reply := &api.ServicesReply{Services: []api.Service{}}
	if req.Processes {
		reply.Processes, reply.ProcessesOmitted = api.Cut(q.Finder.List(permit), maxProcesses)
	}
	q.Spans.Refresh(ctx)
	watched := q.Fleet.Services()
	err := q.Views.Browse(ctx, permit, func(c *view.Catalog) error {
		for _, s := range c.Services() {
			out := api.Service{
				ServiceName: s.Name, BuildID: s.Build.ID, Executable: s.Build.Path, GoVersion: s.Build.GoVersion, Functions: s.Functions,
				Builds: s.Builds, Measurements: s.Measurements, LastSeen: s.LastSeen, Watched: slices.Contains(watched, s.Name),
			}
			if !s.LastMeasured.IsZero() {
				out.LastMeasured = &s.LastMeasured
			}
			q.addHosts(&out, &reply.Notes)
			reply.Services = append(reply.Services, out)
		}
		return nil
	})
	if errors.Is(err, store.ErrEmpty) {
		reply.Warn("%v", err)
		return reply, nil
	}
	return reply, err
}

func (q *Queries) addHosts(s *api.Service, notes *api.Notes) {
	var silent []string
	for _, in := range q.Fleet.OnAgents(s.ServiceName, "") {
		s.Hosts = append(s.Hosts, in.Host)
		if in.Silent {
			silent = append(silent, in.Host)
		}
	}
	s.Hosts, s.HostsOmitted = api.Cut(present.Distinct(s.Hosts), maxListedHosts)
	if silent != nil {
		notes.Warn("the agent on %s, which watches %s, does not answer", present.ListSorted(silent), s.ServiceName)
	}
}
