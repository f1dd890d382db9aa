package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func checkServiceName(name string) error {
	if len(name) > store.MaxName {
		return BadRequest("a service's name has at most %d bytes, not %d", store.MaxName, len(name))
	}
	return nil
}

// claim is a build that is to be stored under some service.
type claim struct {
	// name is the one that was asked for, and usual the one that the process goes by.
	name, usual string
	file        string // the executable's name
	build       static.Build
	owner       int    // of the process, or for a file the caller
	running     bool   // it is a process
	container   string // its ID, if the process is in one
	right       access.Right
}

func (t *target) claim(name string, build static.Build, right access.Right) claim {
	return claim{name: name, usual: t.service, file: t.Process.Name(), build: build, owner: t.owner, running: true, container: t.Process.Container(), right: right}
}

// runsElsewhere reports whether the process last measured as a service still runs,
// outside the given container. Two builds that run side by side are taken for two programs.
func (e *Engine) runsElsewhere(tx store.Reader, s *store.Service, container string) bool {
	measured, _ := tx.Measurements(store.Scope{Service: s.Name, Host: e.host, From: s.LastMeasured.Add(-flushEvery)})
	return slices.ContainsFunc(measured, func(m store.Measurement) bool {
		p, err := process.Open(m.PID)
		if err != nil {
			return false
		}
		defer p.Close()
		return p.Path == s.Build.Path && p.Container() != container
	})
}

// serviceFor returns the service that a claim goes to, and what is stored under
// that name. By default it is the executable's, qualified if another program or
// another user has it.
func (e *Engine) serviceFor(tx store.Reader, c claim) (name string, stored *store.Service, err error) {
	services, err := tx.Services()
	if err != nil {
		return "", nil, err
	}
	choose := func(chosen string) {
		name, stored = chosen, nil
		if i := slices.IndexFunc(services, func(s store.Service) bool { return s.Name == chosen }); i >= 0 {
			stored = &services[i]
		}
	}
	foreign := func() bool { return stored != nil && !e.allows(c.right, name, stored.Owner) }
	choose(cmp.Or(c.name, c.usual, c.file))
	if c.name == "" && stored != nil && !foreign() && program(stored.Build) != "" && program(c.build) != "" && program(stored.Build) != program(c.build) {
		choose(name + "@" + program(c.build))
	}
	// Without a module to go by, a container tells programs apart.
	if own := fmt.Sprintf("%s@%.12s", name, c.container); c.name+c.usual == "" && c.container != "" && stored != nil && !foreign() &&
		(slices.Contains(serviceNames(services), own) || stored.Build.ID != c.build.ID && program(c.build) == "" && e.runsElsewhere(tx, stored, c.container)) {
		choose(own)
	}
	if c.name == "" && foreign() && c.owner != access.Nobody {
		choose(name + "@uid" + strconv.Itoa(c.owner))
	}
	if foreign() || c.name != "" && !e.allows(c.right, name, c.owner) {
		return "", nil, e.denied(fmt.Sprintf("store under the service %q", name))
	}
	return name, stored, nil
}

// register records that a service runs a build. It returns the service's name,
// and whether it ran another before.
func (e *Engine) register(tx store.Writer, c claim) (name string, switched bool, err error) {
	name, stored, err := e.serviceFor(tx, c)
	if err != nil {
		return "", false, err
	}
	if err := tx.PutService(name, c.build, time.Now()); err != nil {
		return "", false, err
	}
	switch {
	case stored == nil:
		return name, false, tx.SetOwner(name, c.owner)
	case c.running && stored.Owner != c.owner && stored.Owner != access.Nobody:
		// It now holds what another user's process did.
		err = tx.SetOwner(name, access.Nobody)
	}
	return name, stored.Build.ID != c.build.ID && !isOfSpans(stored.Build.ID), err
}

// program names what a build is a build of, as far as it says.
func program(b static.Build) string {
	if b.MainPackage == "" || b.MainPackage == "command-line-arguments" {
		return b.OwnPrefix
	}
	return b.MainPackage
}
