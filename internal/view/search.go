package view

import (
	"cmp"
	"context"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/store"
)

// searchSubject is what a search read from the store, apart from the index. Opening the
// store takes many times as long as ranking, so the next search uses it again.
type searchSubject struct {
	selection api.Selection
	stamp     store.Stamp
	services  []store.Service
	view      View // without a transaction or notes
	heat      map[string]search.Heat
}

// Ranker is given what a selection has to search.
type Ranker func(v *View, index *search.Index, heat map[string]search.Heat) error

// Search calls rank inside a transaction.
func (s *Source) Search(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, rank Ranker) error {
	subject := &searchSubject{selection: sel, stamp: s.Indexer.Store.Stamp()}
	return s.Read(ctx, permit, sel, notes, func(v *View) error {
		index, err := v.SearchIndex()
		if err != nil {
			return err
		}
		if subject.heat, err = v.heat(); err != nil {
			return err
		}
		subject.services, subject.view = v.catalog.services, *v
		subject.view.tx, subject.view.catalog, subject.view.Notes = nil, nil, nil
		s.lastSearched.Store(subject)
		return rank(v, index, subject.heat)
	})
}

// SearchAgain is Search for a rank that reads nothing from its view. It opens the store only
// if the last search's subject is another, or is out of date.
func (s *Source) SearchAgain(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, rank Ranker) error {
	if last := s.lastSearched.Load(); last != nil && last.selection == sel && last.stamp.Same(s.Indexer.Store.Stamp()) {
		// The rights and the warnings are this caller's own.
		v := last.view
		v.Notes = new(api.Notes)
		service, err := (&Catalog{source: s, permit: permit, services: last.services}).choose(sel, v.Notes)
		v.warnOfUnseen()
		if index, kept := s.Indexer.Cache.KeptSearchIndex(v.Build); kept && err == nil && service == v.Service && v.CheckIndexed() == nil {
			notes.AddWarnings(*v.Notes)
			return rank(&v, index, last.heat)
		}
	}
	return s.Search(ctx, permit, sel, notes, rank)
}

// SearchIndex returns the build's search index.
func (v *View) SearchIndex() (*search.Index, error) {
	if err := v.CheckIndexed(); err != nil {
		return nil, err
	}
	return v.source.Indexer.Cache.SearchIndex(v.tx, v.Build)
}

func (v *View) heat() (map[string]search.Heat, error) {
	activity, err := v.tx.Activity(v.confine(store.Scope{BuildID: v.Build.ID, From: cmp.Or(v.Since, time.Unix(0, 0))}))
	heat := make(map[string]search.Heat, len(activity))
	for name, a := range activity {
		heat[name] = search.Heat{Time: a.Share, ErrorRate: a.ErrorRate}
	}
	return heat, err
}
