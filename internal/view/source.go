// Package view reads the store for a query. A View is one build of one service, on one host
// or all, inside a transaction. It has no way to read outside that.
package view

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/store"
)

// Source opens views of one store.
type Source struct {
	// StorePath names the store in messages.
	StorePath string
	Config    config.Config
	Indexer   *indexer.Indexer
	Fleet     *fleet.Fleet
	// Refresh stores what is being measured of a service, or of any if that is not the name of one.
	Refresh func(ctx context.Context, permit access.Permit, service, host string)

	lastSearched atomic.Pointer[searchSubject]
}

// Read runs a query on the selected data. A query that needs an index which is still being
// made is run again when that is there.
func (s *Source) Read(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, query func(*View) error) error {
	if sel.OrProcess && sel.Service != "" {
		if err := s.Indexer.Adopt(ctx, permit, &sel, notes); err != nil {
			return err
		}
	}
	before := *notes
	return s.Browse(ctx, permit, func(c *Catalog) error {
		*notes = before
		service, err := c.choose(sel, notes)
		if err != nil {
			return err
		}
		v, err := c.View(service, sel, notes)
		if err != nil {
			return err
		}
		v.warnOfUnseen()
		return query(v)
	})
}

// ReadFresh is Read, after storing what is being measured right now.
func (s *Source) ReadFresh(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, query func(*View) error) error {
	s.Refresh(ctx, permit, sel.Service, sel.Host)
	return s.Read(ctx, permit, sel, notes, query)
}

// Browse runs a query that is not about one service.
func (s *Source) Browse(ctx context.Context, permit access.Permit, query func(*Catalog) error) error {
	return s.ExplainEmpty(s.Indexer.ReadWhenIndexed(ctx, func(tx store.Reader) error {
		services, err := tx.Services()
		if err != nil {
			return err
		}
		return query(&Catalog{source: s, permit: permit, tx: tx, services: services})
	}))
}

// ExplainEmpty adds to store.ErrEmpty what to do about it.
func (s *Source) ExplainEmpty(err error) error {
	if errors.Is(err, store.ErrEmpty) {
		return advice.EmptyStore.Errorf("%w in %s; run %v%v first", store.ErrEmpty, s.StorePath, advice.Attach, advice.Optional(" or %v", advice.Index("")))
	}
	return err
}
