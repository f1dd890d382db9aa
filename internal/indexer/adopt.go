package indexer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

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
