package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/engine"
)

func (a *app) searchCommand() *cobra.Command {
	var req engine.SearchRequest
	cmd := &cobra.Command{
		Use:     "search QUERY",
		Short:   "Find a service's functions by words",
		Example: "  probe search checkout\n  probe search payment gateway --limit 5",
		Args:    arguments(1, -1),
		RunE: operation(a, func(ctx context.Context, e *engine.Engine, args []string) (*engine.SearchReply, error) {
			req.Query = strings.Join(args, " ")
			return e.Search(ctx, req)
		}, writeSearch),
	}
	cmd.Flags().IntVar(&req.Limit, "limit", engine.DefaultLimit, fmt.Sprintf("show this many `results`, at most %d", engine.MaxLimit))
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writeSearch(w io.Writer, r *engine.SearchReply) {
	if len(r.Results) == 0 {
		printf(w, "No function of %s matches. Try other or fewer words.\n", r.ServiceName)
		return
	}
	t := newTable("SCORE", "FUNCTION", "WHERE", "WHY")
	for _, result := range r.Results {
		t.add(fmt.Sprintf("%.2f", result.Score), label(result.FunctionName), place(result.FilePath, result.LineNumber), result.Reason)
	}
	t.write(w)
	omitted(w, r.Omitted)
}
