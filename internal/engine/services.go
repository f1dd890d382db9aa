package engine

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// Service is what is stored under one name.
type Service struct {
	ServiceName  string     `json:"service_name"`
	BuildID      string     `json:"build_id"` // the newest
	Executable   string     `json:"executable"`
	GoVersion    string     `json:"go_version,omitempty"`
	Functions    int        `json:"functions"`
	Builds       int        `json:"builds"`
	Measurements int        `json:"measurements"`
	LastSeen     time.Time  `json:"last_seen"`
	LastMeasured *time.Time `json:"last_measured"`
	// Watched means that the daemon profiles it continuously.
	Watched bool `json:"watched,omitempty"`
	// Hosts are those of the agents that watch it.
	Hosts        []string `json:"hosts,omitempty"`
	HostsOmitted int      `json:"hosts_omitted,omitempty"`
}

// ServicesRequest asks what is stored.
type ServicesRequest struct {
	// Processes also asks for the processes that could be attached.
	Processes bool `json:"processes"`
}

// Process is a running program that the caller could measure.
type Process struct {
	PID        int    `json:"pid"`
	Name       string `json:"name"`
	Executable string `json:"executable"`
	GoVersion  string `json:"go_version,omitempty"`
}

// ServicesReply lists services, the one stored last first.
type ServicesReply struct {
	Services         []Service `json:"services"`
	Processes        []Process `json:"processes,omitempty"` // Go programs first
	ProcessesOmitted int       `json:"processes_omitted,omitempty"`
	Notes
}

// Services lists what is stored.
func (e *Engine) Services(ctx context.Context, req ServicesRequest) (*ServicesReply, error) {
	reply := &ServicesReply{Services: []Service{}}
	if req.Processes {
		reply.Processes, reply.ProcessesOmitted = cut(e.processes(), maxProcesses)
	}
	e.refreshSpans(ctx)
	watched := e.watchedServices()
	err := e.store.Read(ctx, func(tx store.Reader) error {
		services, err := tx.Services()
		for _, s := range e.permitted(access.Read, services) {
			out := Service{s.Name, s.Build.ID, s.Build.Path, s.Build.GoVersion, s.Functions, s.Builds, s.Measurements, s.LastSeen, nil, slices.Contains(watched, s.Name), nil, 0}
			e.addHosts(&out, &reply.Notes)
			if !s.LastMeasured.IsZero() {
				out.LastMeasured = &s.LastMeasured
			}
			reply.Services = append(reply.Services, out)
		}
		return err
	})
	if errors.Is(err, store.ErrEmpty) {
		reply.warn("%v", e.explainEmpty(err))
		return reply, nil
	}
	return reply, err
}

func (e *Engine) addHosts(s *Service, notes *Notes) {
	var silent []string
	for _, in := range e.agentsOf(s.ServiceName, "") {
		if s.Hosts = append(s.Hosts, in.Host); in.Silent {
			silent = append(silent, in.Host)
		}
	}
	if s.Hosts, s.HostsOmitted = cut(distinct(s.Hosts), maxListedHosts); silent != nil {
		notes.warn("the agent on %s, which watches %s, does not answer", some(distinct(silent)), s.ServiceName)
	}
}

const maxProcesses, maxListedHosts = 30, 100

// processes returns those that the caller could attach to.
func (e *Engine) processes() (all []Process) {
	versions := map[string]string{}
	for _, pid := range process.All() {
		p, err := process.Open(pid)
		if err != nil {
			continue
		}
		if pid != os.Getpid() && !p.Interpreted() && (e.policy == nil || e.allows(access.Probe, e.usualName(p), p.Owner())) {
			if _, known := versions[p.Path]; !known {
				versions[p.Path] = goVersion(p)
			}
			all = append(all, Process{pid, p.Name(), p.Path, versions[p.Path]})
		}
		p.Close()
	}
	slices.Reverse(all) // the newest are more often meant
	slices.SortStableFunc(all, func(a, b Process) int { return cmp.Compare(min(len(b.GoVersion), 1), min(len(a.GoVersion), 1)) })
	return all
}

// goVersion reads only a few pages, where opening the image would read its symbols.
func goVersion(p *process.Process) string {
	file, err := p.Executable()
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := buildinfo.Read(file)
	if err != nil {
		return ""
	}
	return info.GoVersion
}
