package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.ExportProfile, (*Queries).export) }

func (q *Queries) export(ctx context.Context, permit access.Permit, req api.ExportRequest) (*api.ExportReply, error) {
	reply, format := &api.ExportReply{Format: req.Format}, export.Format(req.Format)
	var write func() error // once the store is free again
	cleanUp := func() {}
	defer func() { cleanUp() }()
	err := q.Views.ReadFresh(ctx, permit, req.Selection, &reply.Notes, func(v *view.View) error {
		scope, err := v.Scope()
		if err != nil {
			return err
		}
		whole, err := v.Profile(scope)
		if err != nil {
			return err
		}
		switch {
		case len(whole.Samples) > 0 || !format.OfProfile():
		case !v.Since.IsZero():
			return advice.Errorf("no samples of %s are stored for that time; give an earlier %v, or run %v", v.Service, advice.Since, advice.Attach)
		default:
			return advice.Errorf("no samples of %s are stored for build %.12s; run %v first", v.Service, v.Build.ID, advice.Attach)
		}
		x := exportJob{ExportRequest: req, reply: reply, kind: report.KindOf(req.Type, whole), profile: whole}
		if req.Focus != "" {
			if x.focus, err = v.Focus(whole, req.Focus); err != nil {
				return err
			}
			x.profile = whole.Focus(x.focus)
			if len(x.profile.Samples) == 0 && format.OfProfile() {
				return advice.Errorf("no stored sample holds %s; measure while it runs, or leave out %v", req.Focus, advice.Focus)
			}
		}
		reply.ServiceName, reply.Period, reply.Type = v.Service, v.Period(whole.From, whole.To), x.kind.String()
		switch format {
		case export.Parquet:
			extract, err := x.extract(v, scope)
			from := q.Store
			if !from.IsFile() && err == nil {
				from, cleanUp, err = copyOut(ctx, v, scope, whole)
			}
			write = func() error { return x.writeTables(ctx, from, extract) }
			return err
		case export.Dot, export.JSON:
			g, err := v.MeasuredGraph()
			write = func() error { return x.writeGraph(newCallGraph(g, v.Own, x.kind)) }
			return err
		default:
			write = func() error { return report.WriteProfile(req, reply, v.Build.Build, v.Own, x.profile) }
			return nil
		}
	})
	if err != nil {
		return nil, err
	}
	return reply, write()
}

// exportJob is what an export has chosen.
type exportJob struct {
	api.ExportRequest
	reply   *api.ExportReply
	kind    callgraph.Kind
	focus   func(string) bool // nil without one
	profile *callgraph.Profile
}

func (x *exportJob) writeGraph(g *callGraph) error {
	var functions map[string]bool
	focus, drawn := x.focus, x.Format == string(export.Dot)
	switch {
	case focus == nil:
		focus = func(string) bool { return false }
		if drawn {
			functions = g.busiest()
		}
	case drawn:
		functions = g.neighbourhood(focus, maxDrawn)
	default:
		functions = g.neighbourhood(focus, math.MaxInt)
		for name := range x.profile.Sums(x.kind) {
			functions[name] = true
		}
	}
	out := g.describe(functions, focus)
	out.ServiceName, out.BuildID, out.From, out.To = x.reply.ServiceName, x.reply.BuildID, x.reply.From, x.reply.To
	if sampled := report.TotalOf(x.profile).Of(x.kind); sampled.Count > 0 {
		out.TotalMs = exactMillis(sampled)
	}
	var content bytes.Buffer
	err := export.WriteGraph(&content, out, export.Format(x.Format))
	x.reply.Content = content.Bytes()
	return err
}

const samplesTable = "stack_samples"

func (x *exportJob) extract(v *view.View, scope store.Scope) (store.Extract, error) {
	extract := store.Extract{
		Service: v.Service, BuildID: v.Build.ID, Host: v.Host, From: scope.From, Tables: []string{samplesTable},
		Window: v.Window(),
	}
	if !v.Since.IsZero() {
		extract.Window = max(x.reply.To.Sub(v.Since), 0)
	}
	if x.focus != nil {
		extract.Focus, extract.Functions = []string{}, []string{}
		names := x.profile.Sums(callgraph.Wall)
		maps.Copy(names, x.profile.Sums(callgraph.CPU))
		for name := range names {
			extract.Functions = append(extract.Functions, name)
			if x.focus(name) {
				extract.Focus = append(extract.Focus, name)
			}
		}
	}
	if !x.AllTables {
		return extract, nil
	}
	extract.Tables = append(extract.Tables, "function_metrics", "endpoint_metrics", "cross_service_calls")
	newest, err := v.ChooseBuild("")
	if newest.ID == v.Build.ID {
		extract.Tables = append(extract.Tables, "functions", "call_graph")
	} else {
		v.Notes.Warn("functions and call_graph are left out, because they are of the newest build; `--format json` has this one's graph")
	}
	return extract, err
}

// copyOut puts what a scope selects into a scratch file, for DuckDB to write the
// tables from. The caller removes that, also after an error.
func copyOut(ctx context.Context, v *view.View, scope store.Scope, profile *callgraph.Profile) (_ store.Database, remove func(), err error) {
	dir, err := os.MkdirTemp("", "probe-export-")
	if err != nil {
		return nil, func() {}, err
	}
	remove = func() { os.RemoveAll(dir) }
	index, err := v.Graph()
	traffic, trafficErr := v.Traffic(scope)
	timings, timingsErr := v.Timings(scope)
	if err := errors.Join(err, trafficErr, timingsErr); err != nil {
		return nil, remove, err
	}
	f := &store.Flush{
		Measurement: store.Measurement{Service: v.Service, Host: v.Host, BuildID: v.Build.ID, Kind: store.Continuous, From: v.Build.FirstSeen, To: profile.To},
		Build:       v.Build.Build, Sequence: 1, Periods: []store.Period{{Profile: profile, Timings: timings}},
	}
	for i := range traffic {
		f.Periods = append(f.Periods, store.Period{Traffic: &traffic[i].Traffic})
	}
	v.Notes.Warn("from ClickHouse, the samples are merged over the window and its hosts, and cross_service_calls is empty")
	scratch := duckdb.New(duckdb.Options{Path: filepath.Join(dir, "store")})
	return scratch, remove, scratch.Write(ctx, func(tx store.Writer) error {
		if err := tx.PutIndex(index); err != nil {
			return err
		}
		_, err := tx.AddFlushes([]*store.Flush{f})
		return err
	})
}

func (x *exportJob) writeTables(ctx context.Context, s store.Database, extract store.Extract) error {
	tables, err := s.Parquet(ctx, extract)
	if !x.AllTables {
		x.reply.Content = tables[samplesTable]
		return err
	}
	x.reply.Files = map[string][]byte{}
	for name, content := range tables {
		x.reply.Files[name+".parquet"] = content
	}
	return err
}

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
