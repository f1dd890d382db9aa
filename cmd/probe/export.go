package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/export"
)

func (a *app) exportCommand() *cobra.Command {
	var req api.ExportRequest
	cmd := &cobra.Command{
		Use:     "export",
		Short:   "Write a stored profile as a flame graph, or for other tools",
		Example: "  probe export -o flame.svg\n  probe export --type cpu -o cpu.pprof\n  probe export --focus handleCheckout --format dot | dot -Tsvg >calls.svg\n  probe export --format parquet -o tables",
		Args:    arguments(0, 0),
		RunE: operation(a, func(ctx context.Context, b api.Backend, _ []string) (*api.ExportReply, error) {
			if a.output == "-" {
				a.output = ""
			}
			if a.output == "" && (a.json || onTerminal(os.Stdout) && !slices.Contains([]string{"folded", "dot", "json"}, req.Format)) {
				return nil, advice.Invalid.Errorf("name a file for the profile, as in `probe export -o flame.svg`")
			}
			var err error
			if req.Format == "" {
				if req.Format, err = formatFor(a.output); err != nil {
					return nil, err
				}
			}
			if strings.HasSuffix(a.output, ".pgo") && req.Type == "" {
				req.Type = "cpu"
			}
			req.AllTables = a.output != "" && !strings.HasSuffix(a.output, ".parquet")
			reply, err := api.ExportProfile.On(ctx, b, req)
			if err != nil {
				return nil, err
			}
			return reply, a.save(&reply.Output)
		}, func(_ io.Writer, r *api.ExportReply) { wrote(stderr, r.File) }),
	}
	flags := cmd.Flags()
	flags.StringVar(&req.Format, "format", "", export.FormatNames+" (default by the file's extension, or svg)")
	flags.StringVar(&req.Type, "type", "", "wall or cpu (default wall)")
	flags.StringVar(&req.Focus, "focus", "", "keep only the stacks that hold this `function`")
	flags.BoolVar(&req.Idle, "idle", false, "keep idle goroutines in a wall flame graph")
	flags.StringVarP(&a.output, "output", "o", "", "the `file` to write, or for parquet a directory (default stdout)")
	selectionFlags(cmd, &req.Selection)
	return cmd
}
