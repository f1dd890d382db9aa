package main

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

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
		RunE: operation(a, func(ctx context.Context, b engine.Backend, args []string) (*engine.SQLReply, error) {
			return b.(*engine.Engine).SQL(ctx, args[0])
		}, writeRows),
	}
}

func writeRows(w io.Writer, r *engine.SQLReply) {
	t := &table{keepEmpty: true}
	for _, name := range r.Columns {
		t.headings = append(t.headings, escape(name, ""))
	}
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
	t.write(w)
	omitted(w, r.Omitted)
}
