package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/indexer"
)

func (a *app) indexCommand() *cobra.Command {
	var req api.IndexRequest
	cmd := &cobra.Command{
		Use:     "index BINARY",
		Short:   "Store a binary's functions and static call graph; needs no privileges",
		Example: "  probe index ./bin/shop --source .",
		Args:    arguments(1, 1),
	}
	once := operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.IndexReply, error) {
		req.Path = args[0]
		a.status.show("indexing " + req.Path)
		return api.IndexBinary.On(ctx, b, req)
	}, writeIndex)
	var watch bool
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !watch {
			return once(cmd, args)
		}
		b, err := a.backend(cmd.Context())
		if err != nil {
			return err
		}
		req.Path = args[0]
		return indexer.Watch(cmd.Context(), b, a.user, req, func(reply *api.IndexReply, err error) {
			if err == nil {
				err = a.reply(reply, func(w io.Writer) { writeIndex(w, reply) })
			}
			if err != nil {
				printf(stderr, "note: %s\n", err.Error())
			}
		})
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "index again after each rebuild or edit, until Ctrl-C")
	serviceFlag(cmd, &req.Service)
	sourceFlags(cmd, &req.Source)
	return cmd
}

func writeIndex(w io.Writer, r *api.IndexReply) {
	verb, from := "Indexed", "the binary alone"
	if r.Unchanged {
		verb = "Already indexed"
	}
	if r.SourceDir != "" {
		from = "the binary and " + r.SourceDir
	}
	printf(w, "%s %s (build %.12s): %s, from %s.\n", verb, r.ServiceName, r.BuildID, plural(r.Functions, "function"), from)
	if r.Embedded > 0 {
		printf(w, "Embedded %s.\n", plural(r.Embedded, "new or changed function"))
	}
}
