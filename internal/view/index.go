package view

import (
	"cmp"
	"context"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// CheckIndexed returns an error unless the build's functions can be read. If they are being
// indexed, Source.Read takes that error as a reason to wait.
func (v *View) CheckIndexed() error {
	if store.IsOfSpans(v.Build.ID) {
		v.Notes.Warn("%s is known only from its spans, which tell of no function; watch it with %v", v.Service, advice.Watch)
		return nil
	}
	return v.source.Indexer.CheckIndexed(v.Service, v.Build)
}

// Functions returns the build's functions, sorted by name. The caller must not change them.
func (v *View) Functions() ([]static.Function, error) {
	if err := v.CheckIndexed(); err != nil {
		return nil, err
	}
	return v.source.Indexer.Cache.Functions(v.tx, v.Build)
}

// Graph returns the build's functions, edges and routes.
func (v *View) Graph() (*static.Index, error) { return v.tx.Graph(v.Build.ID) }

// Routes returns the routes that the build registers.
func (v *View) Routes() ([]static.Route, error) { return v.tx.Routes(v.Build.ID) }

// EdgesOf returns the static edges to and from some functions.
func (v *View) EdgesOf(functions []int32) ([]static.Edge, error) {
	return v.tx.EdgesOf(v.Build.ID, functions)
}

// Coverage counts the build's functions that could have a vector from a model, and those that do.
func (v *View) Coverage(model string) (documents, embedded int, err error) {
	return v.tx.Coverage(v.Build.ID, model)
}

// Nearest returns the functions whose vectors are nearest to one.
func (v *View) Nearest(model string, vector []float32, limit int) ([]store.Neighbour, error) {
	return v.tx.Nearest(v.Build.ID, model, vector, limit)
}

// StaticEdges returns edges, unless the configuration leaves them out.
func (v *View) StaticEdges(edges []static.Edge) []static.Edge {
	if graph := v.Config().Discovery().CallGraph; !graph.Enabled || !graph.StaticAnalysis {
		v.Notes.Warn("static edges are left out, as colony.discovery.call_graph is configured")
		return nil
	}
	return edges
}

// Focus returns what accepts the names of a function that a user typed.
func (v *View) Focus(p *callgraph.Profile, function string) (func(string) bool, error) {
	functions, err := v.Functions()
	if err != nil {
		return nil, err
	}
	functions, match, _, err := discovery.ResolveAnywhere(functions, p, v.Own, function)
	return discovery.Matcher(functions, match), err
}

// MeasuredGraph is a build's graph, and the measurements that went into it.
type MeasuredGraph struct {
	*discovery.Graph
	Profile *callgraph.Profile
	Timings []callgraph.Timing
}

// MeasuredGraph merges the static edges with the measured ones.
func (v *View) MeasuredGraph() (*MeasuredGraph, error) {
	if err := v.CheckIndexed(); err != nil {
		return nil, err
	}
	index, err := v.Graph()
	if err != nil {
		return nil, err
	}
	profile, timings, err := v.Measured()
	if err != nil {
		return nil, err
	}
	index.Edges = v.StaticEdges(index.Edges)
	return &MeasuredGraph{discovery.NewGraph(index, v.Own, profile, timings), profile, timings}, nil
}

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
