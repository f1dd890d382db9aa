package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) impactCommand() *cobra.Command {
	var req api.ImpactRequest
	var files []string
	cmd := &cobra.Command{
		Use:     "impact [FUNCTION]",
		Short:   "List the callers, routes and tests that a change reaches",
		Example: "  probe impact processPayment\n  probe impact --files $(git diff --name-only)",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(files) > 0 {
				return nil
			}
			return arguments(0, 1)(cmd, args)
		},
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.ImpactReply, error) {
			// A shell makes each file after the first an argument of its own.
			if len(args) > 0 && (len(files) == 0 || !looksLikeFile(args[0])) {
				req.Function, args = args[0], args[1:]
			}
			for _, list := range slices.Concat(files, args) {
				req.Files = append(req.Files, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' || r == '\r' })...)
			}
			return api.GetImpact.On(ctx, b, req)
		}, writeImpact),
	}
	cmd.Flags().StringArrayVar(&files, "files", nil, "changed `files`, separated by spaces, commas or lines")
	selectionFlags(cmd, &req.Selection)
	return cmd
}

// looksLikeFile tells the second of several files from a function beside --files.
func looksLikeFile(arg string) bool {
	_, err := os.Lstat(arg)
	return err == nil || strings.HasSuffix(arg, ".go")
}

func writeImpact(w io.Writer, r *api.ImpactReply) {
	printf(w, "In %s, the change reaches %s, %s and %s.\n", r.ServiceName, plural(len(r.Callers)+r.CallersOmitted, "caller"),
		plural(len(r.Routes)+r.RoutesOmitted, "route"), plural(len(r.Tests)+r.TestsOmitted, "test"))
	writePlaces(w, "CHANGED", r.Changed, r.ChangedOmitted)

	writeList(w, r.Callers, r.CallersOmitted, row{"CALLERS", "DEPTH", "THROUGH", "WHERE"}, func(c api.Affected) row {
		via := label(c.Via) + present.If(c.Possible, " (possibly)")
		return row{label(c.FunctionName), fmt.Sprint(c.Depth), via, present.ShortPosition(c.FilePath, c.LineNumber)}
	})

	writeList(w, r.Routes, r.RoutesOmitted, row{"ROUTES", "HANDLER"}, func(route api.Route) row {
		return row{route.Endpoint, label(route.FunctionName)}
	})
	printIf(w, "\n%s\n", r.TestCommand)
}
