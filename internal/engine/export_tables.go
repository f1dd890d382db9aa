package engine

import (
	"context"
	"maps"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

const samplesTable = "stack_samples"

func (x *exported) extract(v *view, scope store.Scope) (store.Extract, error) {
	extract := store.Extract{
		Service: v.service, BuildID: v.build.ID, From: scope.From, Tables: []string{samplesTable},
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
	newest, err := chooseBuild(v.Tx, v.service, "")
	if newest.ID == v.build.ID {
		extract.Tables = append(extract.Tables, "functions", "call_graph")
	} else {
		v.notes.warn("functions and call_graph are left out, because they are of the newest build; `--format json` has this one's graph")
	}
	return extract, err
}

func (x *exported) writeTables(ctx context.Context, s *store.Store, extract store.Extract) error {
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
