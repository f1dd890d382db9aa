package query

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
	"github.com/probe/probe/internal/view"
)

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
