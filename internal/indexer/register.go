package indexer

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
	"github.com/probe/probe/internal/target"
)

// Claim is a build that is to be stored under some service.
type Claim struct {
	Owner int // of the process, or for a file the caller

	// name is the service that was asked for, and usual the one that the process goes by.
	name, usual string
	file        string // the executable's name
	build       static.Build
	running     bool   // it is a process
	container   string // its ID, if the process is in one
	permit      access.Permit
}

// ClaimOf returns the claim of a process. name is the service that was asked for, if any.
func ClaimOf(t *target.Target, permit access.Permit, name string, build static.Build) Claim {
	return Claim{
		Owner: t.Owner, name: name, usual: t.Service, file: t.Process.Name(), build: build,
		running: true, container: t.Process.Container(), permit: permit,
	}
}

// Usual returns the service that the claim goes to, unless that name is another's.
func (c Claim) Usual() string { return cmp.Or(c.name, c.usual, c.file) }

// Register records that a service runs a build. It returns the service's name,
// and whether it ran another before.
func (x *Indexer) Register(tx store.Writer, c Claim) (name string, switched bool, err error) {
	name, stored, err := x.serviceFor(tx, c)
	if err != nil {
		return "", false, err
	}
	if err := tx.PutService(name, c.build, time.Now()); err != nil {
		return "", false, err
	}
	switch {
	case stored == nil:
		return name, false, tx.SetOwner(name, c.Owner)
	case c.running && stored.Owner != c.Owner && stored.Owner != access.Nobody:
		// It now holds what another user's process did.
		err = tx.SetOwner(name, access.Nobody)
	}
	return name, stored.Build.ID != c.build.ID && !store.IsOfSpans(stored.Build.ID), err
}

// serviceFor returns the service that a claim goes to, and what is stored under
// that name. By default it is the executable's, qualified if another program or
// another user has it.
func (x *Indexer) serviceFor(tx store.Reader, c Claim) (name string, stored *store.Service, err error) {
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
	foreign := func() bool { return stored != nil && !c.permit.Allows(name, stored.Owner) }
	choose(c.Usual())
	if c.name == "" && stored != nil && !foreign() &&
		program(stored.Build) != "" && program(c.build) != "" && program(stored.Build) != program(c.build) {
		choose(name + "@" + program(c.build))
	}
	// Without a module to go by, a container tells programs apart.
	if own := fmt.Sprintf("%s@%.12s", name, c.container); c.name+c.usual == "" && c.container != "" && stored != nil && !foreign() &&
		(slices.Contains(store.ServiceNames(services), own) || stored.Build.ID != c.build.ID && program(c.build) == "" && x.runsElsewhere(tx, stored, c.container)) {
		choose(own)
	}
	if c.name == "" && foreign() && c.Owner != access.Nobody {
		choose(name + "@uid" + strconv.Itoa(c.Owner))
	}
	if foreign() || c.name != "" && !c.permit.Allows(name, c.Owner) {
		return "", nil, c.permit.Refuse("store under the service %q", name)
	}
	return name, stored, nil
}

// runsElsewhere reports whether the process last measured as a service still runs,
// outside the given container. Two builds that run side by side are taken for two programs.
func (x *Indexer) runsElsewhere(tx store.Reader, s *store.Service, container string) bool {
	pids, _ := target.LastPIDs(tx, s, x.Finder.Host)
	return slices.ContainsFunc(pids, func(pid int) bool {
		p, err := process.Open(pid)
		if err != nil {
			return false
		}
		defer p.Close()
		return p.Path == s.Build.Path && p.Container() != container
	})
}

// program names what a build is a build of, as far as it says.
func program(b static.Build) string {
	if b.MainPackage == "" || b.MainPackage == "command-line-arguments" {
		return b.OwnPrefix
	}
	return b.MainPackage
}
