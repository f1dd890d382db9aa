package endpoint

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

const (
	linksPerMinute = 1000
	// Links that were taken can no longer be thinned. Once they have used up the minute's allowance,
	// a burst gets linksPerHalving more at each weight, so that it still counts.
	linksPerHalving = 200
	maxWeight       = 1 << 30

	maxLinks = 1 << 15 // that wait to be taken
	// Past maxGroupBytes a new group loses its function, and at 1.5 times that its endpoint.
	maxGroupBytes = 2 << 20
	groupCost     = 256
)

// linkSampler keeps a bounded and unbiased sample of links.
type linkSampler struct {
	groups       map[linkKey]*linkGroup
	bytes, links int
}

type linkKey struct {
	service, endpoint, function string
	served                      bool
}

func (k linkKey) cost() int { return groupCost + len(k.endpoint) + len(k.function) }

type linkGroup struct {
	linkKey
	links  []callgraph.Link
	weight int64
	// Of the minute that began at since: the links offered and kept, and how many
	// may be kept before the next halving.
	since               time.Time
	seen, kept, allowed int
}

func (s *linkSampler) add(service string, link callgraph.Link, now time.Time) {
	g := s.group(linkKey{service, link.Endpoint, link.Function, link.Served})
	if elapsed := now.Sub(g.since); elapsed >= time.Minute {
		// The last minute's rate is the best guess at this one's.
		expected := float64(g.seen) / elapsed.Minutes()
		g.since, g.seen, g.kept, g.allowed, g.weight = now, 0, 0, linksPerMinute, 1
		for expected > float64(g.weight*linksPerMinute) {
			g.weight *= 2
		}
	}
	g.seen++
	if g.weight > maxWeight || link.ID > math.MaxInt64/g.weight {
		return
	}
	link.Endpoint, link.Function, link.Weight = g.endpoint, g.function, g.weight
	g.links = append(g.links, link)
	s.links++
	g.kept++
	if g.kept > g.allowed {
		s.halve(g)
	}
	for s.links > maxLinks {
		s.halveLargest()
	}
}

func (s *linkSampler) group(key linkKey) *linkGroup {
	if s.groups[key] == nil && s.bytes >= maxGroupBytes {
		key.function = ""
	}
	if s.groups[key] == nil && s.bytes >= maxGroupBytes*3/2 {
		key.endpoint = ""
	}
	g := s.groups[key]
	if g == nil {
		if s.groups == nil {
			s.groups = map[linkKey]*linkGroup{}
		}
		g = &linkGroup{linkKey: key}
		s.groups[key] = g
		s.bytes += key.cost()
	}
	return g
}

// halve doubles a group's weight, and drops the links that then do not belong.
func (s *linkSampler) halve(g *linkGroup) {
	g.weight = min(2*g.weight, 2*maxWeight)
	var left []callgraph.Link // a new array, to free the old one
	for _, link := range g.links {
		link.Weight = max(link.Weight, g.weight)
		if link.Weight <= maxWeight && link.ID <= math.MaxInt64/link.Weight {
			left = append(left, link)
		}
	}
	dropped := len(g.links) - len(left)
	s.links -= dropped
	g.links, g.kept = left, max(g.kept-dropped, 0)
	g.allowed = max(linksPerMinute, g.kept+linksPerHalving)
}

// halveLargest halves the larger groups, so that rare calls stay whole.
func (s *linkSampler) halveLargest() {
	mean := s.links / len(s.groups)
	for _, g := range s.groups {
		if len(g.links) >= max(mean, 1) {
			s.halve(g)
		}
	}
}

// take returns the links by service, in the order of their ends.
func (s *linkSampler) take(now time.Time) map[string][]callgraph.Link {
	links := map[string][]callgraph.Link{}
	for key, g := range s.groups {
		if len(g.links) > 0 {
			links[key.service] = append(links[key.service], g.links...)
		}
		g.links = nil
		if now.Sub(g.since) >= 2*time.Minute {
			delete(s.groups, key)
			s.bytes -= key.cost()
		}
	}
	s.links = 0
	if len(s.groups) == 0 {
		s.groups = nil
	}
	for _, own := range links {
		slices.SortFunc(own, func(a, b callgraph.Link) int { return cmp.Or(a.End.Compare(b.End), cmp.Compare(a.ID, b.ID)) })
	}
	return links
}
