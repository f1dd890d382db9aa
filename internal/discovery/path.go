package discovery

import (
	"cmp"
	"container/heap"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Path is a chain of calls.
type Path struct {
	Links []*Link
	// Observed means that samples held this very chain.
	Observed bool
}

// Paths returns up to limit paths from any of some functions to any of others.
// Chains that were seen in stacks come first, the one with most time first. The
// rest prefer measured calls to static ones, and sure calls to possible ones.
func (g *Graph) Paths(from, to []int32, limit int) []Path {
	isEnd := make(map[int32]bool, len(to))
	for _, f := range to {
		isEnd[f] = true
	}
	paths := g.observed(from, isEnd)
	paths = paths[:min(len(paths), limit)]

	// Each search makes the links of the path that it found dearer, so that the
	// next finds one that differs in more than a detail.
	used := map[*Link]float64{}
	best := math.Inf(1)
	for tries := 0; len(paths) < limit && tries < 3*limit; tries++ {
		links := g.cheapest(from, isEnd, used)
		var cost float64
		for _, l := range links {
			cost += g.cost(l)
			used[l] += 0.5 * max(g.cost(l), sureCost)
		}
		// In a large program nearly anything reaches anything by a long enough chain of guesses.
		best = min(best, cost)
		if links == nil || cost > 2*best+3*sureCost {
			break
		}
		if !slices.ContainsFunc(paths, func(p Path) bool { return slices.Equal(p.Links, links) }) {
			paths = append(paths, Path{Links: links})
		}
	}
	return paths
}

func (g *Graph) observed(from []int32, isEnd map[int32]bool) []Path {
	type chain struct {
		links []*Link
		nanos int64
	}
	chains := map[string]*chain{}
	ids := g.frameFunctions()
	for _, sample := range g.profile.Samples {
		var ran []int32 // since the innermost start
		for _, frame := range g.profile.Stacks[sample.Stack] {
			id := ids[frame]
			if len(ran) > 0 && isEnd[id] {
				ran = append(ran, id)
				key := fmt.Sprint(ran)
				if chains[key] == nil {
					chains[key] = &chain{}
					for i := 1; i < len(ran); i++ {
						chains[key].links = append(chains[key].links, g.link(ran[i-1], ran[i]))
					}
				}
				chains[key].nanos += sample.Nanos.Total()
				break
			}
			switch again := slices.Index(ran, id); {
			case slices.Contains(from, id):
				ran = append(ran[:0], id)
			case id < 0:
				ran = nil
			case again >= 0:
				ran = ran[:again+1]
			case len(ran) > 0:
				ran = append(ran, id)
			}
		}
	}
	keys := slices.Sorted(maps.Keys(chains))
	slices.SortStableFunc(keys, func(a, b string) int { return cmp.Compare(chains[b].nanos, chains[a].nanos) })
	var paths []Path
	for _, key := range keys {
		paths = append(paths, Path{chains[key].links, true})
	}
	return paths
}

// sureCost is that of a static call with a fixed callee, where a measured one costs 1.
const sureCost = 8

func (g *Graph) cost(l *Link) float64 {
	if l.Measured {
		return 1
	}
	cost := sureCost * (1 + math.Log2(float64(max(l.Static.Targets, 1)))/2)
	if l.guess() && !g.isOwn(l.From) {
		cost *= 2 // a library's callbacks mostly belong to its other callers
	}
	return cost
}

// cheapest is Dijkstra's algorithm. The path has at least one link, so a function
// reaches itself only by recursion.
func (g *Graph) cheapest(from []int32, isEnd map[int32]bool, extra map[*Link]float64) []*Link {
	reachedBy := make([]*Link, len(g.Functions))
	var queue frontier
	expand := func(function int32, cost float64) {
		links := g.from(function)
		for i := range links {
			if l := &links[i]; reachedBy[l.To] == nil {
				heap.Push(&queue, reach{l, cost + g.cost(l) + extra[l]})
			}
		}
	}
	for _, f := range from {
		expand(f, 0)
	}
	for queue.Len() > 0 {
		next := heap.Pop(&queue).(reach)
		if reachedBy[next.To] != nil {
			continue
		}
		reachedBy[next.To] = next.Link
		if !isEnd[next.To] {
			expand(next.To, next.cost)
			continue
		}
		links := []*Link{next.Link}
		for !slices.Contains(from, links[len(links)-1].From) {
			links = append(links, reachedBy[links[len(links)-1].From])
		}
		slices.Reverse(links)
		return links
	}
	return nil
}

type reach struct {
	*Link
	cost float64
}

// frontier is a heap, cheapest first.
type frontier []reach

func (f frontier) Len() int           { return len(f) }
func (f frontier) Less(i, j int) bool { return f[i].cost < f[j].cost }
func (f frontier) Swap(i, j int)      { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(x any)        { *f = append(*f, x.(reach)) }

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
