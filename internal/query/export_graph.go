package query

import (
	"cmp"
	"maps"
	"slices"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

// A drawing has at most maxDrawn functions, and a neighbourhood reaches so many
// calls up and down.
const maxDrawn, levelsUp, levelsDown = 40, 2, 3

// callGraph is all the edges of a build, ready to be written.
type callGraph struct {
	*view.MeasuredGraph
	own   discovery.Own
	kind  callgraph.Kind
	sums  map[string]*callgraph.Sum
	edges map[[2]string]*export.Edge
}

// newCallGraph merges the measured edges with the static ones whose caller is the
// service's own or was sampled.
func newCallGraph(m *view.MeasuredGraph, own discovery.Own, kind callgraph.Kind) *callGraph {
	g := &callGraph{MeasuredGraph: m, own: own, kind: kind, sums: m.Profile.Sums(kind), edges: map[[2]string]*export.Edge{}}
	edge := func(caller, callee, callType string) *export.Edge {
		key := [2]string{caller, callee}
		if g.edges[key] == nil {
			g.edges[key] = &export.Edge{Caller: caller, Callee: callee, Evidence: api.Static}
		}
		g.edges[key].CallType = report.MergeCallType(g.edges[key].CallType, callType)
		return g.edges[key]
	}
	for _, e := range m.Edges {
		if caller := &m.Functions[e.Caller]; own.Package(caller.Home()) || g.sums[caller.Name] != nil {
			edge(caller.Name, m.Functions[e.Callee].Name, api.StaticCall)
		}
	}
	for caller, sum := range g.sums {
		for callee, part := range sum.Callees {
			pct, margin, ok := part.Share(&sum.Total)
			e := edge(caller, callee, api.DynamicCall)
			e.Evidence, e.ContributionPct, e.MarginPct, e.Samples = api.Sampled, api.FigureIf(pct, ok), api.FigureIf(margin, ok), new(part.Count)
		}
	}
	if kind != callgraph.Wall {
		return g
	}
	for _, t := range report.MergeTimings(m.Timings) {
		for i, callee := range t.Callees {
			var c api.Callee
			report.SetTimed(&c, t, &t.Callees[i])
			if c.ContributionPct != nil {
				e := edge(t.Function, callee.Function, api.DynamicCall)
				e.Evidence, e.ContributionPct, e.MarginPct, e.Samples = c.Evidence, c.ContributionPct, c.MarginPct, c.Samples
			}
		}
	}
	return g
}

func (g *callGraph) time(function string) int64 {
	if sum := g.sums[function]; sum != nil {
		return sum.Total.Nanos.Total()
	}
	return 0
}

func (g *callGraph) byTime(a, b string) int {
	return cmp.Or(cmp.Compare(g.time(b), g.time(a)), cmp.Compare(a, b))
}

// neighbourhood returns the focus with its nearest callers and callees, up to a
// number. Past the first level it follows only measured calls.
func (g *callGraph) neighbourhood(focus func(string) bool, most int) map[string]bool {
	chosen := map[string]bool{}
	for key := range g.edges {
		for _, name := range key {
			if focus(name) {
				chosen[name] = true
			}
		}
	}
	// The callers' side is 0, as in an edge's key.
	frontiers := [2]map[string]bool{maps.Clone(chosen), maps.Clone(chosen)}
	for level := range levelsDown {
		found := [2]map[string]bool{{}, {}}
		for key, e := range g.edges {
			for side, levels := range [2]int{levelsUp, levelsDown} {
				if level >= levels || !frontiers[side][key[1-side]] || chosen[key[side]] {
					continue
				}
				// Of the edges that were never measured, only the focus's own are drawn: those of the
				// service's code, and its calls into libraries other than the runtime.
				f := discovery.Lookup(g.Functions, key[side])
				relevant := g.own.Package(f.Home()) || side == 1 && f.Package != "runtime" && e.CallType == api.StaticCall
				if e.Evidence != api.Static || level == 0 && relevant {
					found[side][key[side]] = true
				}
			}
		}
		both := maps.Clone(found[0])
		maps.Copy(both, found[1])
		for _, name := range slices.SortedFunc(maps.Keys(both), g.byTime) {
			if len(chosen) < most {
				chosen[name] = true
			}
		}
		frontiers = found
	}
	return chosen
}

// busiest returns the functions that a report would show, or as many of the
// service's own if nothing was sampled.
func (g *callGraph) busiest() map[string]bool {
	working := make([]bool, len(g.Profile.Frames))
	for _, s := range discovery.WithoutIdle(g.Profile, g.own).Samples {
		for _, id := range g.Profile.Stacks[s.Stack] {
			working[id] = working[id] || s.Kind == g.kind
		}
	}
	own := map[string]bool{}
	for id, f := range g.Profile.Frames {
		if working[id] && g.own.Frame(f) {
			own[f.Function] = true
		}
	}
	names := slices.Collect(maps.Keys(own))
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(g.sums))
	}
	for i := 0; len(g.sums) == 0 && i < len(g.Functions); i++ {
		if f := &g.Functions[i]; g.own.Package(f.Home()) && f.Flags&static.Wrapper == 0 {
			names = append(names, f.Name)
		}
	}
	slices.SortFunc(names, g.byTime)
	names, _ = api.Cut(names, maxDrawn*2/3) // a third of the drawing is left for their callees
	chosen := map[string]bool{}
	for _, name := range names {
		chosen[name] = true
	}
	// Next come the callees that take over a third of their time.
	for _, name := range names {
		if sum := g.sums[name]; sum != nil {
			for _, callee := range slices.Sorted(maps.Keys(sum.Callees)) {
				if len(chosen) < maxDrawn && 3*sum.Callees[callee].Duration() > sum.Total.Duration() {
					chosen[callee] = true
				}
			}
		}
	}
	return chosen
}

// describe returns the graph of some functions, or of all if that is nil.
func (g *callGraph) describe(functions map[string]bool, focus func(string) bool) *export.Graph {
	out := &export.Graph{Type: g.kind.String(), Nodes: []export.Node{}, Edges: []export.Edge{}}
	whole := functions == nil
	if whole {
		functions = map[string]bool{}
		for name := range g.sums {
			functions[name] = true
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(g.edges), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		if whole || functions[key[0]] && functions[key[1]] {
			functions[key[0]], functions[key[1]], out.Edges = true, true, append(out.Edges, *g.edges[key])
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(functions), g.byTime) {
		f := discovery.Lookup(g.Functions, name)
		n := export.Node{FunctionName: name, FilePath: f.File, LineNumber: f.Line, Own: g.own.Package(f.Home()), Focus: focus(name)}
		if sum := g.sums[name]; sum != nil {
			n.FilePath, n.LineNumber, n.Own = sum.Frame.File, sum.Frame.StartLine, g.own.Frame(sum.Frame)
			n.TotalMs, n.SelfMs = exactMillis(&sum.Total), exactMillis(&sum.Self)
		}
		out.Nodes = append(out.Nodes, n)
	}
	return out
}

// exactMillis is not rounded, so that a graph's times add up.
func exactMillis(a *callgraph.Amount) *float64 { return new(float64(a.Duration()) / 1e6) }
