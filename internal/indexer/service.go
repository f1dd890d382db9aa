package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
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

// Adopt makes a selection name a stored service. If it names a process instead, that is
// indexed first, which is how a query works on a program that nothing has measured.
func (x *Indexer) Adopt(ctx context.Context, permit access.Permit, sel *api.Selection, notes *api.Notes) error {
	services, err := store.ListServices(ctx, x.Store)
	if err != nil {
		return err
	}
	names := store.ServiceNames(target.Permitted(permit, services))
	if slices.Contains(names, sel.Service) {
		return nil
	}
	t, err := x.Finder.Open(ctx, permit, x.Finder.ByName, sel.Service)
	switch notFound := errors.Is(err, process.ErrNotFound); {
	case notFound && slices.Contains(store.ServiceNames(services), sel.Service):
		return nil // for the query to refuse
	case notFound && len(names) > 0:
		return fmt.Errorf("%w; nor is it a stored service, of which there are: %s", err, present.ListFirst(names))
	case err != nil:
		return err
	}
	defer t.Release()
	job, err := x.NewJob(t.Binary, Source{}, t.Service)
	if err != nil {
		return err
	}
	claim := ClaimOf(t, permit, "", job.Build)
	known := false
	if len(services) > 0 {
		err = x.Store.Read(ctx, func(tx store.Reader) (err error) {
			sel.Service, known, err = x.storedAs(tx, claim, t.Process.PID)
			return err
		})
	}
	if err == nil && !known {
		err = x.Store.Write(ctx, func(tx store.Writer) (err error) {
			sel.Service, _, err = x.Register(tx, claim)
			return err
		})
	}
	if err != nil {
		return err
	}
	sel.Build = cmp.Or(sel.Build, job.Build.ID)
	x.Finder.Remember(sel.Service, t.Process.PID)
	if err := job.readStored(ctx); err != nil || job.Stored.Indexed {
		return err
	}
	api.ObserverOf(ctx).TellIndexing()
	return job.Update(ctx, notes)
}

// storedAs returns the service under which a process is stored already, if it is.
func (x *Indexer) storedAs(tx store.Reader, c Claim, pid int) (name string, found bool, err error) {
	measured, err := tx.Measurements(store.Scope{BuildID: c.build.ID, Host: x.Finder.Host})
	if err != nil {
		return "", false, err
	}
	if i := slices.IndexFunc(measured, func(m store.Measurement) bool { return m.PID == pid }); i >= 0 {
		named := c
		named.name = measured[i].Service
		if name, _, err := x.serviceFor(tx, named); err == nil {
			return name, true, nil
		}
	}
	name, stored, err := x.serviceFor(tx, c)
	return name, stored != nil && stored.Build.ID == c.build.ID, err
}
