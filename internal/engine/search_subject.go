package engine

import (
	"cmp"
	"context"
	"time"

	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/store"
)

// searchSubject is what a search read from the store, apart from the index. Opening
// the store takes many times as long as ranking, so the next search uses it again.
type searchSubject struct {
	selection Selection
	stamp     store.Stamp
	services  []store.Service
	view      view // without a transaction or notes
	heat      map[string]search.Heat
}

// ranker is given what a selection has to search.
type ranker func(v *view, index *search.Index, heat map[string]search.Heat) error

// readSubject calls rank inside a transaction.
func (e *Engine) readSubject(ctx context.Context, sel Selection, notes *Notes, rank ranker) error {
	s := &searchSubject{selection: sel, stamp: e.store.Stamp()}
	return e.read(ctx, sel, notes, func(v *view) error {
		index, err := v.searchIndex()
		if err != nil {
			return err
		}
		if s.heat, err = v.heat(); err != nil {
			return err
		}
		s.services, s.view = v.services, *v
		s.view.Reader, s.view.notes = nil, nil
		e.lastSearched.Store(s)
		return rank(v, index, s.heat)
	})
}

// recallSubject is readSubject for a rank that needs no transaction. It reads only if
// the last search's subject is another, or is out of date.
func (e *Engine) recallSubject(ctx context.Context, sel Selection, notes *Notes, rank ranker) error {
	if s := e.lastSearched.Load(); s != nil && s.selection == sel && s.stamp.Same(e.store.Stamp()) {
		// The rights and the warnings are this caller's own.
		v := s.view
		v.engine, v.notes = e, new(Notes)
		service, err := e.chooseService(s.services, sel, v.notes)
		v.noteFleet()
		if index, kept := e.searchCache.peek(v.build); kept && err == nil && service == v.service && v.checkIndexed() == nil {
			notes.Warnings = append(notes.Warnings, v.notes.Warnings...)
			return rank(&v, index, s.heat)
		}
	}
	return e.readSubject(ctx, sel, notes, rank)
}

func (v *view) searchIndex() (*search.Index, error) {
	if err := v.checkIndexed(); err != nil {
		return nil, err
	}
	return v.engine.searchCache.get(v.build, v.loadSearchIndex)
}

// loadSearchIndex opens the stored index. One of another version of probe's is
// made again, in memory, from the build's static data.
func (v *view) loadSearchIndex() (*search.Index, error) {
	stored, err := v.SearchIndex(v.build.ID)
	if err != nil {
		return nil, err
	}
	if index, err := search.Open(stored); err == nil {
		return index, nil
	}
	whole, err := v.Index(v.build.ID)
	if err != nil {
		return nil, err
	}
	return search.Open(search.Build(whole))
}

func (v *view) heat() (map[string]search.Heat, error) {
	activity, err := v.Activity(store.Scope{Service: v.service, BuildID: v.build.ID, From: cmp.Or(v.since, time.Unix(0, 0))})
	heat := make(map[string]search.Heat, len(activity))
	for name, a := range activity {
		heat[name] = search.Heat{Time: a.Share, ErrorRate: a.ErrorRate}
	}
	return heat, err
}
