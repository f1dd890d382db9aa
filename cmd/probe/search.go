package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) searchCommand() *cobra.Command {
	var req api.SearchRequest
	cmd := &cobra.Command{
		Use:     "search QUERY",
		Short:   "Find a service's functions by words, or by a line that it logged",
		Example: "  probe search checkout\n  probe search payment gateway --limit 5\n  probe search 'order 7: card declined'",
		Args:    arguments(1, -1),
		RunE:    query(a, api.SearchFunctions, &req, writeSearch, &req.Query),
	}
	cmd.PreRunE = notZero("limit", "give the most results to show")
	cmd.Flags().IntVar(&req.Limit, "limit", 0, "show this many `results` (default 20, at most 50)")
	cmd.Flags().BoolVar(&req.Explain, "explain", false, "show the parts of each score")
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writeSearch(w io.Writer, r *api.SearchReply) {
	if len(r.Results) == 0 {
		printf(w, "No function of %s matches. Try other or fewer words.\n", r.ServiceName)
		return
	}
	t := newTable("SCORE", "FUNCTION", "WHERE", "WHY")
	for _, result := range r.Results {
		t.add(fmt.Sprintf("%.2f", result.Score), label(result.FunctionName), present.ShortPosition(result.FilePath, result.LineNumber), result.Reason)
		for _, part := range result.Explanation {
			sign := cmp.Or(present.If(part.Multiplies, "×"), "+")
			t.add("", fmt.Sprintf("  %s %.3f %s", sign, part.Value, part.Name))
		}
	}
	t.write(w, r.Omitted)
}
