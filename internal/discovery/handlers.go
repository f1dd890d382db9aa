package discovery

import (
	"cmp"
	"maps"
	"slices"

	"github.com/probe/probe/internal/callgraph"
)

// FindHandlers gives each endpoint that has no handler the one under which most
// of its sampled time was spent.
func FindHandlers(t *callgraph.Traffic, p *callgraph.Profile, own Own) {
	if !slices.ContainsFunc(t.Endpoints, func(e callgraph.Endpoint) bool { return e.Handler == "" }) {
		return
	}
	classes := own.classify(p)
	seen := map[string]map[string]int64{}
	for i := range p.Samples {
		s := &p.Samples[i]
		if e := t.Endpoint(s.Endpoint); e == nil || e.Handler != "" || classes.Activity(s.Stack, s.State) != callgraph.Request {
			continue
		}
		if seen[s.Endpoint] == nil {
			seen[s.Endpoint] = map[string]int64{}
		}
		seen[s.Endpoint][classes.Entry(s.Stack).Function] += s.Nanos.Total()
	}
	for name, handlers := range seen {
		t.Endpoint(name).Handler = heaviest(handlers)
	}
}

// heaviest returns the key with the greatest value, and the first of equals.
func heaviest[K cmp.Ordered, V cmp.Ordered](weights map[K]V) (key K) {
	if len(weights) == 0 {
		return key
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(weights)), func(a, b K) int { return cmp.Compare(weights[a], weights[b]) })
}
