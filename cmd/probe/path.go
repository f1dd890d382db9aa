package main

import (
	"context"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
)

func (a *app) pathCommand() *cobra.Command {
	var req api.PathRequest
	cmd := &cobra.Command{
		Use:     "path FROM TO",
		Short:   "Show how one function comes to call another",
		Example: "  probe path handleCheckout Charge",
		Args:    arguments(2, 2),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.PathReply, error) {
			req.From, req.To = args[0], args[1]
			return api.FindCallPath.On(ctx, b, req)
		}, writePaths),
	}
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writePaths(w io.Writer, r *api.PathReply) {
	if n := r.Neighbours; n != nil {
		printf(w, "No path leads from %s to %s.\n", dwarf.Abbreviate(n.From.FunctionName), dwarf.Abbreviate(n.To.FunctionName))
		for _, end := range []api.Surroundings{n.From, n.To} {
			writePlaces(w, escape(label(end.FunctionName), "")+" CALLS", end.Calls, end.CallsOmitted)
			writePlaces(w, escape(label(end.FunctionName), "")+" IS CALLED BY", end.CalledBy, end.CalledByOmitted)
		}
		return
	}
	t := newTable("FUNCTION", "OF CALLER", "CALL", "WHERE")
	for i, path := range r.Paths {
		if i > 0 {
			t.add()
		}
		for j, s := range path.Steps {
			if j == 0 {
				t.add(label(s.FunctionName), "", map[bool]string{true: "seen in samples"}[path.Observed], place(s.FilePath, s.LineNumber))
				continue
			}
			call := strings.TrimPrefix(s.Kind+", "+s.Evidence, ", ")
			if s.PossibleTargets > 0 {
				call = s.Kind + ", " + possibly(s.PossibleTargets)
			}
			t.add("→ "+label(s.FunctionName), percent(s.ContributionPct), call, place(s.FilePath, s.LineNumber))
		}
	}
	t.write(w)
}

func writePlaces(w io.Writer, heading string, places []api.Place, left int) {
	t := newTable(heading, "WHERE")
	for _, p := range places {
		t.add(label(p.FunctionName), place(p.FilePath, p.LineNumber))
	}
	t.writeSection(w, left)
}
