package engine

import (
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
)

// endpointWork returns the work of an endpoint's requests, and the samples of p that
// it is made of.
func endpointWork(p *callgraph.Profile, own discovery.Own, e *callgraph.Endpoint, soleHandler string) (*discovery.Work, *callgraph.Profile) {
	part := discovery.Requests(p, own, e.Name, soleHandler)
	w := discovery.NewWork(part, own, nil)
	w.Mean = meanLatency(e)
	return w, part
}

// functionWork is endpointWork for a function's calls, whose mean it leaves unknown.
func functionWork(p *callgraph.Profile, own discovery.Own, function string) (*discovery.Work, *callgraph.Profile) {
	is := func(name string) bool { return name == function }
	part := p.Focus(is)
	return discovery.NewWork(part, own, is), part
}
