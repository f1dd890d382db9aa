package engine

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

const samplesTable = "stack_samples"

func (x *exported) extract(v *view, scope store.Scope) (store.Extract, error) {
	extract := store.Extract{
		Service: v.service, BuildID: v.build.ID, Host: v.host, From: scope.From, Tables: []string{samplesTable},
		Window: time.Duration(v.engine.config.Discovery().CallGraph.ContributionWindow),
	}
	if !v.since.IsZero() {
		extract.Window = max(x.reply.To.Sub(v.since), 0)
	}
	if x.focus != nil {
		extract.Focus, extract.Functions = []string{}, []string{}
		names := x.profile.Sums(callgraph.Wall)
		maps.Copy(names, x.profile.Sums(callgraph.CPU))
		for name := range names {
			if extract.Functions = append(extract.Functions, name); x.focus(name) {
				extract.Focus = append(extract.Focus, name)
			}
		}
	}
	if !x.AllTables {
		return extract, nil
	}
	extract.Tables = append(extract.Tables, "function_metrics", "endpoint_metrics", "cross_service_calls")
	newest, err := v.chooseBuild("")
	if newest.ID == v.build.ID {
		extract.Tables = append(extract.Tables, "functions", "call_graph")
	} else {
		v.notes.warn("functions and call_graph are left out, because they are of the newest build; `--format json` has this one's graph")
	}
	return extract, err
}

// copyOut puts what a scope selects into a scratch file, for DuckDB to write the
// tables from. The caller removes that, also after an error.
func (v *view) copyOut(ctx context.Context, scope store.Scope, profile *callgraph.Profile) (_ store.Database, remove func(), err error) {
	dir, err := os.MkdirTemp("", "probe-export-")
	if err != nil {
		return nil, func() {}, err
	}
	remove = func() { os.RemoveAll(dir) }
	index, err := v.Graph(v.build.ID)
	traffic, trafficErr := v.Traffic(scope)
	timings, timingsErr := v.Timings(scope)
	if err := errors.Join(err, trafficErr, timingsErr); err != nil {
		return nil, remove, err
	}
	f := &store.Flush{
		Measurement: store.Measurement{Service: v.service, Host: v.host, BuildID: v.build.ID, Kind: store.Continuous, From: v.build.FirstSeen, To: profile.To},
		Build:       v.build.Build, Sequence: 1, Periods: []store.Period{{Profile: profile, Timings: timings}},
	}
	for i := range traffic {
		f.Periods = append(f.Periods, store.Period{Traffic: &traffic[i].Traffic})
	}
	v.notes.warn("from ClickHouse, the samples are merged over the window and its hosts, and cross_service_calls is empty")
	scratch := duckdb.New(duckdb.Options{Path: filepath.Join(dir, "store")})
	return scratch, remove, scratch.Write(ctx, func(tx store.Writer) error {
		if err := tx.PutIndex(index); err != nil {
			return err
		}
		_, err := tx.AddFlushes([]*store.Flush{f})
		return err
	})
}

func (x *exported) writeTables(ctx context.Context, s store.Database, extract store.Extract) error {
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
