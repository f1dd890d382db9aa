package view

import (
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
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
