package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
)

func (a *app) pathCommand() *cobra.Command {
	var req api.PathRequest
	cmd := &cobra.Command{
		Use:     "path FROM TO",
		Short:   "Show how one function comes to call another",
		Example: "  probe path handleCheckout Charge",
		Args:    arguments(2, 2),
		RunE:    query(a, api.FindCallPath, &req, writePaths, &req.From, &req.To),
	}
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writePaths(w io.Writer, r *api.PathReply) {
	if n := r.Neighbours; n != nil {
		printf(w, "No path leads from %s to %s.\n", dwarf.Abbreviate(n.From.FunctionName), dwarf.Abbreviate(n.To.FunctionName))
		for _, end := range []api.Surroundings{n.From, n.To} {
			writePlaces(w, label(end.FunctionName)+" CALLS", end.Calls, end.CallsOmitted)
			writePlaces(w, label(end.FunctionName)+" IS CALLED BY", end.CalledBy, end.CalledByOmitted)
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
				t.add(label(s.FunctionName), "", present.If(path.Observed, "seen in samples"), present.ShortPosition(s.FilePath, s.LineNumber))
				continue
			}
			call := strings.TrimPrefix(s.Kind+", "+s.Evidence, ", ")
			if s.PossibleTargets > 0 {
				call = s.Kind + ", " + possibly(s.PossibleTargets)
			}
			t.add("→ "+label(s.FunctionName), present.Percent(s.ContributionPct), call, present.ShortPosition(s.FilePath, s.LineNumber))
		}
	}
	t.write(w, 0)
}

func writePlaces(w io.Writer, heading string, places []api.Place, left int) {
	writeList(w, places, left, row{heading, "WHERE"}, func(p api.Place) row {
		return row{label(p.FunctionName), present.ShortPosition(p.FilePath, p.LineNumber)}
	})
}
