package engine

import (
	"context"
	"errors"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// storeOwn reports and stores flushes that were made on this host. After an error it may
// be given the same ones again.
func (e *Engine) storeOwn(ctx context.Context, flushes ...*store.Flush) error {
	_, err := e.storeOrSpool(ctx, flushes...)
	if errors.Is(err, store.ErrRejected) {
		// Those that are at fault are emptied, so that the next try gets past them.
		for _, f := range flushes {
			if _, err := e.storeOrSpool(ctx, f); errors.Is(err, store.ErrRejected) {
				f.Periods, f.Links = nil, nil
			}
		}
	}
	return err
}

// storeOrSpool is storeOwn, and says whether the store was busy, so that they wait in its spool.
func (e *Engine) storeOrSpool(ctx context.Context, flushes ...*store.Flush) (spooled bool, err error) {
	// The colony's backlog comes first. Whenever this process is killed, the colony then
	// gets all that this host has stored.
	for _, f := range flushes {
		e.report(f)
	}
	err = e.writes.add(store.Impatient(ctx), e.store, flushes)
	if !e.canSpool(err) {
		return false, err
	}
	for _, f := range flushes {
		if err := e.store.Spool(store.Deferred{Flush: f}); err != nil {
			return false, err
		}
	}
	return true, nil
}

// canSpool reports whether a write that failed with err can wait in the spool.
func (e *Engine) canSpool(err error) bool { return errors.Is(err, store.ErrBusy) }

// report hands a flush to the colony, if there is one. What a local user may
// measure only because the process is their own stays on this host.
func (e *Engine) report(f *store.Flush) {
	if e.colony != nil && !f.Reported && e.allows(access.Probe, f.Measurement.Service, access.Nobody) {
		e.colony.Report(f)
	}
	f.Reported = true
}

// storeIndex stores an index, or spools it.
func (e *Engine) storeIndex(ctx context.Context, index *static.Index) error {
	err := e.store.Write(ctx, e.putter(index))
	if !e.canSpool(err) {
		return err
	}
	if err := e.checkSize(index); err != nil {
		return err
	}
	return e.store.Spool(store.Deferred{Index: index, SearchIndex: search.Build(index)})
}

// CheckStore finds out early whether a measurement could be stored.
func (e *Engine) CheckStore(ctx context.Context) error {
	if err := e.store.Write(store.Impatient(ctx), func(store.Writer) error { return nil }); !e.canSpool(err) {
		return err
	}
	return nil
}
