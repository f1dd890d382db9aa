package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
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
		return fmt.Sprintf("build %.12s", p.BuildID) + present.If(!p.From.IsZero(), " at "+p.From.Local().Format(time.DateTime))
	}
	printf(w, "%s: %s → %s\n", r.ServiceName, side(r.Old), side(r.Period))
	writeList(w, r.Means, r.MeansOmitted, row{"MEAN TIME OF", "OLD", "NEW"}, func(m api.UnitChange) row {
		return row{label(m.Per), present.Duration(&m.OldMeanMs), present.Duration(&m.NewMeanMs)}
	})
	writeShifts(w, "SLOWER", "+", r.Regressions, r.RegressionsOmitted)
	writeShifts(w, "FASTER", "-", r.Improvements, r.ImprovementsOmitted)
	writePlaces(w, "ADDED", r.Added, r.AddedOmitted)
	writePlaces(w, "REMOVED", r.Removed, r.RemovedOmitted)
	writeCalls(w, "NEW CALL", r.AddedEdges, r.AddedEdgesOmitted)
	writeCalls(w, "CALL REMOVED", r.RemovedEdges, r.RemovedEdgesOmitted)
	writeAdvice(w, r.Recommendation)
	wrote(w, r.File)
}

func writeShifts(w io.Writer, heading, sign string, shifts []api.Shift, left int) {
	writeList(w, shifts, left, row{heading, "BY", "OLD", "NEW", "FOR EACH", "IN", "WHERE"}, func(s api.Shift) row {
		by := sign + present.Duration(new(math.Abs(s.AddedMs))) + present.When(" ±%s", present.Duration(s.MarginMs))
		in := cmp.Or(present.If(s.Inherited, "its callees"), label(s.Call), "its own code")
		before, after := present.If(s.OldAtMost, "≤")+present.Duration(&s.OldMs), present.If(s.NewAtMost, "≤")+present.Duration(&s.NewMs)
		return row{label(s.FunctionName), by, before, after, label(s.Per), in, present.ShortPosition(s.FilePath, s.LineNumber)}
	})
}

func writeCalls(w io.Writer, heading string, calls []api.Call, left int) {
	writeList(w, calls, left, row{heading}, func(c api.Call) row {
		return row{label(c.Caller) + " → " + label(c.Callee)}
	})
}
