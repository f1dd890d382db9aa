package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// adopt makes a selection name a stored service. If it names a process instead,
// that is indexed first.
func (e *Engine) adopt(ctx context.Context, sel *Selection, notes *Notes) error {
	var services []store.Service
	err := e.store.Read(ctx, func(tx store.Reader) (err error) { services, err = tx.Services(); return err })
	if err != nil && !errors.Is(err, store.ErrEmpty) {
		return err
	}
	names := serviceNames(e.permitted(access.Read, services))
	if slices.Contains(names, sel.Service) {
		return nil
	}
	t, err := e.openImage(ctx, e.namedProcess, sel.Service, access.Read)
	if errors.Is(err, process.ErrNotFound) && slices.Contains(serviceNames(services), sel.Service) {
		return nil // for the query to refuse
	} else if errors.Is(err, process.ErrNotFound) && len(names) > 0 {
		return fmt.Errorf("%w; nor is it a stored service, of which there are: %s", err, some(names))
	} else if err != nil {
		return err
	}
	defer t.close()

	x, err := e.newIndexer(t.Binary, Source{}, t.service)
	if err != nil {
		return err
	}
	c := t.claim("", x.build, access.Read)
	known := false
	if len(services) > 0 {
		err = e.store.Read(ctx, func(tx store.Reader) (err error) {
			sel.Service, known, err = e.storedAs(tx, c, t.Process.PID)
			return err
		})
	}
	if err == nil && !known {
		err = e.store.Write(ctx, func(tx store.Writer) (err error) {
			sel.Service, _, err = e.register(tx, c)
			return err
		})
	}
	if err != nil {
		return err
	}
	if sel.Build == "" {
		sel.Build = x.build.ID
	}
	e.mu.Lock()
	e.lastPID[sel.Service] = t.Process.PID
	e.mu.Unlock()
	if err := x.readStored(ctx); err != nil || x.stored.Indexed {
		return err
	}
	ObserverOf(ctx).indexing()
	warnings, err := x.update(ctx)
	notes.Warnings = append(notes.Warnings, warnings...)
	return err
}

// storedAs returns the service under which a process is stored already, if it is.
func (e *Engine) storedAs(tx store.Reader, c claim, pid int) (name string, found bool, err error) {
	measured, err := tx.Measurements(store.Scope{BuildID: c.build.ID, Host: e.host})
	if err != nil {
		return "", false, err
	}
	if i := slices.IndexFunc(measured, func(m store.Measurement) bool { return m.PID == pid }); i >= 0 {
		named := c
		named.name = measured[i].Service
		if name, _, err := e.serviceFor(tx, named); err == nil {
			return name, true, nil
		}
	}
	name, stored, err := e.serviceFor(tx, c)
	return name, stored != nil && stored.Build.ID == c.build.ID, err
}
