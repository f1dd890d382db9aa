package engine

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
)

// measuredGraph is a build's graph, and the measurements that went into it.
type measuredGraph struct {
	*discovery.Graph
	profile *callgraph.Profile
	timings []callgraph.Timing
}

func (v *view) graph() (*measuredGraph, error) {
	if err := v.checkIndexed(); err != nil {
		return nil, err
	}
	index, err := v.Graph(v.build.ID)
	if err != nil {
		return nil, err
	}
	profile, timings, err := v.measured()
	if err != nil {
		return nil, err
	}
	index.Edges = v.staticEdges(index.Edges)
	return &measuredGraph{discovery.NewGraph(index, v.own, profile, timings), profile, timings}, nil
}
