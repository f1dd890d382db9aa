package query

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/report"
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
