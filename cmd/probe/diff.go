package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

func (a *app) diffCommand() *cobra.Command {
	var req api.DiffRequest
	cmd := &cobra.Command{
		Use:   "diff [OLD NEW]",
		Short: "Show what became slower between two builds or times",
		Long: `Show what became slower between two builds or times, for each request or call.

A side is @latest, @prev, @N (N measurements back), build:ID or TIME..TIME.
The default is @prev @latest.`,
		Example: "  probe diff\n  probe diff build:3fa1 build:9c07 -o diff.svg\n  probe diff 2h..1h 15m..now",
		Args:    arguments(0, 2),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (reply *api.DiffReply, err error) {
			if len(args) == 1 || a.output == "-" {
				return nil, advice.Invalid.Errorf("give both sides or neither, and -o a file; the form is `probe diff [OLD NEW] [-o diff.svg]`")
			} else if len(args) == 2 {
				req.Old, req.New = args[0], args[1]
			}
			if a.output == "" {
				return api.CompareMeasurements.On(ctx, b, req)
			}
			if req.Format, err = formatFor(a.output); err != nil {
				return nil, err
			}
			if reply, err = api.CompareMeasurements.On(ctx, b, req); err != nil {
				return nil, err
			}
			return reply, a.save(&reply.Output)
		}, writeDiff),
	}
	cmd.Flags().StringVar(&req.Service, "service", "", "the service's `name` (default the one stored last)")
	hostFlag(cmd, &req.Host)
	cmd.Flags().StringVarP(&a.output, "output", "o", "", "also write a differential flame graph to this `file` (.svg or .html)")
	return cmd
}

func writeDiff(w io.Writer, r *api.DiffReply) {
	side := func(p api.Period) string {
		if p.From.IsZero() {
			return fmt.Sprintf("build %.12s", p.BuildID)
		}
		return fmt.Sprintf("build %.12s at %s", p.BuildID, p.From.Local().Format(time.DateTime))
	}
	printf(w, "%s: %s → %s\n", r.ServiceName, side(r.Old), side(r.Period))
	means := newTable("MEAN TIME OF", "OLD", "NEW")
	for _, m := range r.Means {
		means.add(label(m.Per), duration(&m.OldMeanMs), duration(&m.NewMeanMs))
	}
	means.writeSection(w, r.MeansOmitted)
	writeShifts(w, "SLOWER", "+", r.Regressions, r.RegressionsOmitted)
	writeShifts(w, "FASTER", "-", r.Improvements, r.ImprovementsOmitted)
	writePlaces(w, "ADDED", r.Added, r.AddedOmitted)
	writePlaces(w, "REMOVED", r.Removed, r.RemovedOmitted)
	writeCalls(w, "NEW CALL", r.AddedEdges, r.AddedEdgesOmitted)
	writeCalls(w, "CALL REMOVED", r.RemovedEdges, r.RemovedEdgesOmitted)
	writeAdvice(w, r.Recommendation)
	if r.File != "" {
		printf(w, "Wrote %s.\n", r.File)
	}
}

func writeShifts(w io.Writer, heading, sign string, shifts []api.Shift, left int) {
	t := newTable(heading, "BY", "OLD", "NEW", "FOR EACH", "IN", "WHERE")
	for _, s := range shifts {
		by, in := sign+duration(new(max(s.AddedMs, -s.AddedMs))), "its own code"
		switch {
		case s.Inherited:
			in = "its callees"
		case s.Call != "":
			in = label(s.Call)
		}
		if s.MarginMs != nil {
			by += " ±" + duration(s.MarginMs)
		}
		t.add(label(s.FunctionName), by, atMost(s.OldAtMost, s.OldMs), atMost(s.NewAtMost, s.NewMs), label(s.Per), in, place(s.FilePath, s.LineNumber))
	}
	t.writeSection(w, left)
}

func atMost(isBound bool, ms float64) string {
	if isBound {
		return "≤" + duration(&ms)
	}
	return duration(&ms)
}

func writeCalls(w io.Writer, heading string, calls []api.Call, left int) {
	t := newTable(heading)
	for _, c := range calls {
		t.add(label(c.Caller) + " → " + label(c.Callee))
	}
	t.writeSection(w, left)
}
