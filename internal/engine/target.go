package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// target is a live process that can be measured.
type target struct {
	*process.Image
	owner int
	// service is the name that it was found by or goes by, if that is not its
	// executable's.
	service string
	layout  *goruntime.Layout
	// noLayout says why a Go program has no layout. It is nil for other programs.
	noLayout error
}

// finder opens the process that a name means. It also returns the stored service
// that the name stood for, if any.
type finder func(ctx context.Context, name string) (_ *process.Process, service string, err error)

// namedProcess is a finder that tries pids and processes' names before services.
func (e *Engine) namedProcess(ctx context.Context, name string) (*process.Process, string, error) {
	if name == "" {
		return e.serviceProcess(ctx, name)
	}
	p, err := e.findProcess(name)
	if errors.Is(err, process.ErrNotFound) {
		if p, service, err := e.serviceProcess(ctx, name); err == nil {
			return p, service, nil
		}
	}
	return p, "", err
}

// findProcess is process.Find for the processes that the caller has a right over.
func (e *Engine) findProcess(name string) (*process.Process, error) {
	return process.Find(name, func(p *process.Process) bool {
		if e.policy == nil {
			return true
		}
		usual, owner := e.usualName(p), p.Owner()
		return e.allows(access.Probe, usual, owner) || e.allows(access.Read, usual, owner)
	})
}

// serviceProcess is a finder that tries stored services first.
func (e *Engine) serviceProcess(ctx context.Context, name string) (*process.Process, string, error) {
	var service *store.Service
	var measured []store.Measurement
	err := e.store.Read(ctx, func(tx store.Reader) error {
		services, err := tx.Services()
		services = e.permitted(access.Probe, services)
		if i := slices.IndexFunc(services, func(s store.Service) bool { return s.Name == name }); i >= 0 {
			service = &services[i]
		} else if name == "" && len(services) == 1 {
			service = &services[0]
		} else if name == "" && len(services) > 1 {
			return BadRequest("say which service is meant: %s", some(serviceNames(services)))
		}
		if service != nil && err == nil {
			measured, err = tx.Measurements(store.Scope{Service: service.Name, Host: e.host, From: service.LastMeasured.Add(-flushEvery)})
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, store.ErrEmpty):
		return nil, "", err
	case service == nil && name == "":
		return nil, "", BadRequest("no service is stored yet; name a pid or a process")
	case service == nil || isOfSpans(service.Build.ID):
		p, err := e.findProcess(name)
		return p, "", err
	}

	// A pid may have been reused, so it counts only with the service's executable.
	var pids []int
	e.mu.Lock()
	if pid, ok := e.lastPID[service.Name]; ok {
		pids = append(pids, pid)
	}
	e.mu.Unlock()
	for _, m := range measured {
		pids = append(pids, m.PID)
	}
	for _, pid := range pids {
		if p, err := process.Open(pid); err == nil && p.PID == pid && p.Path == service.Build.Path {
			return p, service.Name, nil
		} else if err == nil {
			p.Close()
		}
	}
	p, err := e.findProcess(service.Build.Path)
	if errors.Is(err, process.ErrNotFound) {
		if p, err = e.findProcess(name); err == nil {
			return p, "", nil
		}
		err = fmt.Errorf("%w runs %s, the program of %s; start it, or give its pid", process.ErrNotFound, service.Build.Path, service.Name)
	}
	return p, service.Name, err
}

// openImage finds a process that the caller has a right over, and reads its executable.
func (e *Engine) openImage(ctx context.Context, find finder, name string, right access.Right) (_ *target, err error) {
	p, service, err := find(ctx, name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	t := &target{service: service}
	if t.owner, err = e.admit(right, p); err != nil {
		return nil, err
	}
	if usual := e.usualName(p); service == "" && usual != p.Name() {
		t.service = usual
	}
	if p.PID == os.Getpid() {
		return nil, fmt.Errorf("pid %d is this command itself; give the pid of a service", p.PID)
	}
	if right == access.Probe {
		if err := bpf.CheckPrivileges(); err != nil {
			return nil, err
		}
	}
	if t.Image, err = p.Image(); err != nil {
		return nil, err
	}
	// A service's process is found again by this path, so it is not the one inside a chroot.
	t.Path = p.Path
	return t, nil
}

func (e *Engine) openTarget(ctx context.Context, find finder, name string) (*target, error) {
	t, err := e.openImage(ctx, find, name, access.Probe)
	if err != nil {
		return nil, err
	}
	if t.Arch != runtime.GOARCH {
		defer t.close()
		return nil, fmt.Errorf("%s is built for %s and runs under an emulator here, which hides its code", t.Process.Path, t.Arch)
	}
	if t.Go != nil {
		t.noLayout = t.Guard(func() (err error) {
			t.layout, err = goruntime.ReadLayout(t.Binary)
			return err
		})
	}
	return t, nil
}

func (t *target) close() {
	_ = t.Close()
	t.Process.Close()
}
