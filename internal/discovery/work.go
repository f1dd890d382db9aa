package discovery

import (
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// EndpointWork returns the work of an endpoint's requests, and the samples of p that
// it is made of.
func EndpointWork(p *callgraph.Profile, own Own, e *callgraph.Endpoint, soleHandler string) (*Work, *callgraph.Profile) {
	part := Requests(p, own, e.Name, soleHandler)
	w := NewWork(part, own, nil)
	w.Mean = MeanLatency(e)
	return w, part
}

// FunctionWork is EndpointWork for a function's calls, whose mean it leaves unknown.
func FunctionWork(p *callgraph.Profile, own Own, function string) (*Work, *callgraph.Profile) {
	is := func(name string) bool { return name == function }
	part := p.Focus(is)
	return NewWork(part, own, is), part
}

// MeanLatency is 0 if no request has ended.
func MeanLatency(e *callgraph.Endpoint) time.Duration {
	return e.Total / time.Duration(max(e.Latency.Total(), 1))
}

// CallsOf returns an endpoint's requests, which were counted in t, as anomalies are
// looked for in them.
func CallsOf(t *callgraph.Traffic, e *callgraph.Endpoint) Calls {
	e = e.Observed()
	return Calls{From: t.From, To: t.To, Latency: e.Latency, Max: e.Max, Checked: e.Checked(), Errors: e.Errors}
}
