package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
)

func (a *app) sqlCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sql QUERY",
		Short: "Run a read-only DuckDB query on the store",
		Long: `Run a read-only DuckDB query on the store.

Start with the views functions, call_graph, function_metrics and stack_samples.`,
		Example: `  probe sql "DESCRIBE call_graph"
  probe sql "SELECT callee_name, avg_contribution_pct FROM call_graph WHERE caller_name = 'main.handleCheckout'"`,
		Args: arguments(1, 1),
		RunE: operation(a, func(ctx context.Context, _ api.Backend, args []string) (*api.SQLReply, error) {
			e, err := a.storeReader()
			if err != nil {
				return nil, err
			}
			return e.SQL(ctx, args[0])
		}, writeRows),
	}
}

// storeReader returns an engine of this process on the chosen store, even if that
// is a daemon's: SQL can read any file, so it runs only with its author's rights.
func (a *app) storeReader() (*engine.Engine, error) {
	switch {
	case a.local != nil:
		return a.local, nil
	case a.storePath == "":
		return nil, advice.Invalid.Errorf("a daemon never runs SQL; run this on its host, or give --db a copy of its store. If that is ClickHouse, use its own client")
	case errors.Is(checkReadable(a.user, a.storePath), fs.ErrPermission):
		return nil, fmt.Errorf("a daemon never runs SQL, and %s has no permission to read its store %s; "+
			"run `sudo env -u SUDO_UID probe sql QUERY`, or give --db a store of your own", a.user.Name, a.storePath)
	}
	return engine.New(engine.Options{User: a.user, Config: config.Default(), StorePath: a.storePath}), nil
}

func writeRows(w io.Writer, r *api.SQLReply) {
	t := newTable(r.Columns...)
	t.keepEmpty = true
	for _, row := range r.Rows {
		cells := make([]string, len(row))
		for i, value := range row {
			switch value := value.(type) {
			case nil:
				cells[i] = "NULL"
			case string:
				cells[i] = value
			default:
				text, _ := json.Marshal(value) // the store gives only values that encode
				cells[i] = string(text)
			}
		}
		t.add(cells...)
	}
	t.write(w, r.Omitted)
}
