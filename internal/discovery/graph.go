package discovery

import (
	"cmp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// Link is all that is known of the calls from one function to another. Functions
// are named by their place in the build's index.
type Link struct {
	From, To int32
	// Static is the surest of the static edges. Its Kind is 0 if there is none.
	Static static.Edge
	// Measured means that the call was seen to happen.
	Measured bool
}

// guess reports whether the callee is only one of several that the call may have.
func (l *Link) guess() bool { return !l.Measured && l.Static.Targets > 1 }

// Graph is a build's static and measured calls.
type Graph struct {
	*static.Index
	own     Own
	profile *callgraph.Profile
	links   []Link  // sorted by From and To
	out     []int32 // where each function's links start
	in      [][]*Link
}

// NewGraph merges an index with what was measured of its build.
func NewGraph(x *static.Index, own Own, profile *callgraph.Profile, timings []callgraph.Timing) *Graph {
	g := &Graph{Index: x, own: own, profile: profile, links: make([]Link, 0, len(x.Edges))}
	for _, e := range x.Edges {
		g.links = append(g.links, Link{From: e.Caller, To: e.Callee, Static: e})
	}
	measured := map[[2]int32]bool{}
	ids := g.frameFunctions()
	for _, stack := range profile.Stacks {
		for i := 1; i < len(stack); i++ {
			measured[[2]int32{ids[stack[i-1]], ids[stack[i]]}] = true
		}
	}
	for _, t := range timings {
		for _, c := range t.Callees {
			measured[[2]int32{g.Find(t.Function), g.Find(c.Function)}] = true
		}
	}
	for pair := range measured {
		if pair[0] >= 0 && pair[1] >= 0 {
			g.links = append(g.links, Link{From: pair[0], To: pair[1], Measured: true})
		}
	}
	slices.SortFunc(g.links, func(a, b Link) int { return cmp.Or(cmp.Compare(a.From, b.From), cmp.Compare(a.To, b.To)) })
	g.mergeLinks()

	g.out, g.in = make([]int32, len(x.Functions)+1), make([][]*Link, len(x.Functions))
	for i := range g.links {
		l := &g.links[i]
		g.out[l.From+1]++
		g.in[l.To] = append(g.in[l.To], l)
	}
	for i := range x.Functions {
		g.out[i+1] += g.out[i]
	}
	return g
}

func (g *Graph) mergeLinks() {
	surer := func(a, b static.Edge) bool {
		return b.Kind == 0 || a.Kind != 0 && cmp.Or(cmp.Compare(max(a.Targets, 1), max(b.Targets, 1)), cmp.Compare(a.Kind, b.Kind)) < 0
	}
	merged := g.links[:0]
	for _, l := range g.links {
		if n := len(merged); n == 0 || merged[n-1].From != l.From || merged[n-1].To != l.To {
			merged = append(merged, l)
			continue
		}
		last := &merged[len(merged)-1]
		last.Measured = last.Measured || l.Measured
		if surer(l.Static, last.Static) {
			last.Static = l.Static
		}
	}
	g.links = merged
}

// frameFunctions returns the function of each of the profile's frames, or -1.
func (g *Graph) frameFunctions() []int32 {
	ids := make([]int32, len(g.profile.Frames))
	for i, f := range g.profile.Frames {
		ids[i] = g.Find(f.Function)
	}
	return ids
}

// Find returns the function with a linker name, or -1.
func (g *Graph) Find(name string) int32 { return Find(g.Functions, name) }

// Find returns the place of a linker name among an index's functions, or -1.
func Find(functions []static.Function, name string) int32 {
	i, ok := slices.BinarySearchFunc(functions, name, func(f static.Function, name string) int { return strings.Compare(f.Name, name) })
	if !ok {
		return -1
	}
	return int32(i)
}

func (g *Graph) isOwn(function int32) bool { return g.own.Package(g.Functions[function].Home()) }

func (g *Graph) from(function int32) []Link { return g.links[g.out[function]:g.out[function+1]] }

func (g *Graph) link(from, to int32) *Link {
	links := g.from(from)
	i, _ := slices.BinarySearchFunc(links, to, func(l Link, to int32) int { return cmp.Compare(l.To, to) })
	return &links[i]
}

// trueFirst compares for a sort.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// Neighbours returns the callers and callees of functions, measured ones first,
// then the service's own, then those that are sure.
func (g *Graph) Neighbours(functions []int32) (callers, callees []int32) {
	order := func(links []*Link, other func(*Link) int32) (ids []int32) {
		slices.SortStableFunc(links, func(a, b *Link) int {
			return cmp.Or(trueFirst(a.Measured, b.Measured), trueFirst(g.isOwn(other(a)), g.isOwn(other(b))), trueFirst(!a.guess(), !b.guess()))
		})
		seen := map[int32]bool{}
		for _, l := range links {
			if id := other(l); !seen[id] {
				ids, seen[id] = append(ids, id), true
			}
		}
		return ids
	}
	var in, out []*Link
	for _, f := range functions {
		in = append(in, g.in[f]...)
		for i := range g.from(f) {
			out = append(out, &g.from(f)[i])
		}
	}
	return order(in, func(l *Link) int32 { return l.From }), order(out, func(l *Link) int32 { return l.To })
}

// Below returns some functions and the service's own that they can call, nearest
// first and sure calls before guesses, up to a number.
func (g *Graph) Below(functions []string, most int) (names []string) {
	// Own code is often reached through a library: a retry loop, an errgroup.
	const maxLibraryCalls = 3
	type visit struct {
		function int32
		away     int // calls since the last own function
	}
	var queue, guesses []visit
	seen := map[int32]bool{}
	for _, name := range functions {
		if id := g.Find(name); id >= 0 && !seen[id] {
			queue, seen[id] = append(queue, visit{id, 0}), true
		}
	}
	for len(names) < most && len(queue)+len(guesses) > 0 {
		if len(queue) == 0 {
			queue, guesses = guesses[:1:1], guesses[1:]
		}
		at := queue[0]
		queue = queue[1:]
		if at.away == 0 {
			names = append(names, g.Functions[at.function].Name)
		}
		for _, l := range g.from(at.function) {
			next := visit{l.To, at.away + 1}
			if g.isOwn(l.To) {
				next.away = 0
			}
			switch {
			case seen[l.To] || next.away > maxLibraryCalls:
				continue
			case l.guess() && at.away > 0:
				guesses = append(guesses, next)
			default:
				queue = append(queue, next)
			}
			seen[l.To] = true
		}
	}
	return names
}
