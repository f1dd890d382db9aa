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

	callers := newTable("CALLERS", "DEPTH", "THROUGH", "WHERE")
	for _, c := range r.Callers {
		via := label(c.Via)
		if c.Possible {
			via += " (possibly)"
		}
		callers.add(label(c.FunctionName), fmt.Sprint(c.Depth), via, place(c.FilePath, c.LineNumber))
	}
	callers.writeSection(w, r.CallersOmitted)

	routes := newTable("ROUTES", "HANDLER")
	for _, route := range r.Routes {
		routes.add(route.Endpoint, label(route.FunctionName))
	}
	routes.writeSection(w, r.RoutesOmitted)
	if r.TestCommand != "" {
		printf(w, "\n%s\n", r.TestCommand)
	}
}
