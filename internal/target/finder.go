package target

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// FlushedWithin is how far back from a service's last flush its running measurements
// have also flushed. It bounds what a kill -9 loses, and leaves a second for the write.
const FlushedWithin = 9 * time.Second

// Locator opens the process that a name means. It also returns the stored service that
// the name stood for, if any.
type Locator func(ctx context.Context, permit access.Permit, name string) (_ *process.Process, service string, err error)

// Finder finds the processes of this host.
type Finder struct {
	Store     store.Database
	Host      string
	Watchlist *Watchlist

	lastPID sync.Map // by service, of the process that was last indexed for a query
}

// Remember notes a service's process, for ByService to try first.
func (f *Finder) Remember(service string, pid int) { f.lastPID.Store(service, pid) }

// usualName returns the service by which rights over a process go. It is never the
// caller's choice, or a right over one service would reach every process.
func (f *Finder) usualName(p *process.Process) string {
	for _, w := range f.Watchlist.All() {
		if w.PID == p.PID && w.Process.StartTime == p.StartTime {
			return w.Service
		}
	}
	return p.Name()
}

// reaches reports whether the permit's right covers a process.
func (f *Finder) reaches(permit access.Permit, p *process.Process) bool {
	return !permit.Restricted() || permit.Allows(f.usualName(p), p.Owner())
}

// find is process.Find among the processes that the caller has any right over.
func (f *Finder) find(permit access.Permit, name string) (*process.Process, error) {
	return process.Find(name, func(p *process.Process) bool {
		return f.reaches(permit.For(access.Probe), p) || f.reaches(permit.For(access.Read), p)
	})
}

// ByName is a Locator that tries pids and processes' names before stored services.
func (f *Finder) ByName(ctx context.Context, permit access.Permit, name string) (*process.Process, string, error) {
	if name == "" {
		return f.ByService(ctx, permit, name)
	}
	p, err := f.find(permit, name)
	if errors.Is(err, process.ErrNotFound) {
		if p, service, err := f.ByService(ctx, permit, name); err == nil {
			return p, service, nil
		}
	}
	return p, "", err
}

// ByService is a Locator that tries stored services first. The name may be empty if
// there is one service.
func (f *Finder) ByService(ctx context.Context, permit access.Permit, name string) (*process.Process, string, error) {
	service, pids, err := f.stored(ctx, permit, name)
	switch {
	case err != nil && !errors.Is(err, store.ErrEmpty):
		return nil, "", err
	case service == nil && name == "":
		return nil, "", advice.Invalid.Errorf("no service is stored yet; name a pid or a process")
	case service == nil || store.IsOfSpans(service.Build.ID):
		p, err := f.find(permit, name)
		return p, "", err
	}
	if pid, ok := f.lastPID.Load(service.Name); ok {
		pids = slices.Insert(pids, 0, pid.(int))
	}
	// A pid may have been reused, so it counts only with the service's executable.
	for _, pid := range pids {
		if p, err := process.Open(pid); err == nil && p.PID == pid && p.Path == service.Build.Path {
			return p, service.Name, nil
		} else if err == nil {
			p.Close()
		}
	}
	p, err := f.find(permit, service.Build.Path)
	if errors.Is(err, process.ErrNotFound) {
		if p, err = f.find(permit, name); err == nil {
			return p, "", nil
		}
		err = fmt.Errorf("%w runs %s, the program of %s; start it, or give its pid", process.ErrNotFound, service.Build.Path, service.Name)
	}
	return p, service.Name, err
}

// stored returns the service that a name means among those that the caller may probe, or
// nil, and the pids that were last measured as that service.
func (f *Finder) stored(ctx context.Context, permit access.Permit, name string) (service *store.Service, pids []int, err error) {
	err = f.Store.Read(ctx, func(tx store.Reader) error {
		services, err := tx.Services()
		services = Permitted(permit.For(access.Probe), services)
		i := slices.IndexFunc(services, func(s store.Service) bool { return s.Name == name || name == "" })
		switch {
		case err != nil || i < 0:
			return err
		case name == "" && len(services) > 1:
			return advice.Invalid.Errorf("say which service is meant: %s", present.ListFirst(store.ServiceNames(services)))
		}
		service = &services[i]
		pids, err = LastPIDs(tx, service, f.Host)
		return err
	})
	return service, pids, err
}

// LastPIDs returns the processes of a host that were measured last as a service.
func LastPIDs(tx store.Reader, service *store.Service, host string) (pids []int, err error) {
	measured, err := tx.Measurements(store.Scope{Service: service.Name, Host: host, From: service.LastMeasured.Add(-FlushedWithin)})
	for _, m := range measured {
		pids = append(pids, m.PID)
	}
	return pids, err
}

// Permitted returns the services over which the caller has the permit's right.
func Permitted(permit access.Permit, services []store.Service) []store.Service {
	return slices.DeleteFunc(slices.Clone(services), func(s store.Service) bool { return !permit.Allows(s.Name, s.Owner) })
}

// Exactly returns a Locator of one process, which fails once its pid is another's.
func Exactly(service string, pid int, started uint64) Locator {
	return func(context.Context, access.Permit, string) (*process.Process, string, error) {
		p, err := process.Open(pid)
		if err == nil && p.StartTime != started {
			p.Close()
			return nil, "", process.ErrGone
		}
		return p, service, err
	}
}

// List returns the processes that the caller could measure: Go programs first, and of
// each kind the newest first, since those are more often meant.
func (f *Finder) List(permit access.Permit) (all []api.Process) {
	versions := map[string]string{}
	for _, pid := range slices.Backward(process.All()) {
		p, err := process.Open(pid)
		if err != nil {
			continue
		}
		if pid != os.Getpid() && !p.Interpreted() && f.reaches(permit.For(access.Probe), p) {
			if _, known := versions[p.Path]; !known {
				versions[p.Path] = goVersion(p)
			}
			all = append(all, api.Process{PID: pid, Name: p.Name(), Executable: p.Path, GoVersion: versions[p.Path]})
		}
		p.Close()
	}
	slices.SortStableFunc(all, func(a, b api.Process) int { return cmp.Compare(min(len(b.GoVersion), 1), min(len(a.GoVersion), 1)) })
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
