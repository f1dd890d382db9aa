package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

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

const (
	// Another process is taken to be indexing a build for this long after it
	// last stored something of it.
	indexingTakes = 30 * time.Second
	indexingPoll  = 300 * time.Millisecond
)

// pendingIndex is the error of a query that should be run again.
type pendingIndex struct {
	done <-chan struct{} // nil if another process is at work
}

func (*pendingIndex) Error() string { return "the functions are being indexed" }

func (p *pendingIndex) await(ctx context.Context) error {
	ObserverOf(ctx).indexing()
	var poll <-chan time.Time
	if p.done == nil {
		poll = time.After(indexingPoll)
	}
	select {
	case <-p.done:
	case <-poll:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (v *view) checkIndexed() error {
	v.engine.mu.Lock()
	done := v.engine.indexing[v.build.ID]
	v.engine.mu.Unlock()
	switch {
	case done != nil:
		return &pendingIndex{done}
	case isOfSpans(v.build.ID):
		v.notes.warn("%s is known only from its spans, which tell of no function; watch it with `probe serve --watch`", v.service)
		return nil
	case v.build.Indexed:
		return nil
	case time.Since(v.build.LastSeen).Abs() < indexingTakes:
		return &pendingIndex{}
	}
	return fmt.Errorf("the functions of %s are not indexed yet; wait for the attach that is running, or run `probe index %s`", v.service, quoted(v.build.Path))
}

// takeTurn waits until nothing else in this process indexes a build. Queries of
// the build wait in turn, until the function that it returns is called.
func (e *Engine) takeTurn(ctx context.Context, buildID string) (release func(), err error) {
	for {
		e.mu.Lock()
		done, busy := e.indexing[buildID]
		if !busy {
			done = make(chan struct{})
			e.indexing[buildID] = done
		}
		e.mu.Unlock()
		if !busy {
			return func() {
				e.mu.Lock()
				defer e.mu.Unlock()
				delete(e.indexing, buildID)
				close(done)
			}, nil
		}
		select {
		case <-done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
