package main

import (
	"cmp"
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/present"
)

func (a *app) indexCommand() *cobra.Command {
	var req api.IndexRequest
	var watch bool
	cmd := &cobra.Command{
		Use:     "index BINARY",
		Short:   "Store a binary's functions and static call graph; needs no privileges",
		Example: "  probe index ./bin/shop --source .",
		Args:    arguments(1, 1),
	}
	once := operation(a, func(ctx context.Context, b api.Backend, _ []string) (*api.IndexReply, error) {
		a.status.show("indexing " + req.Path)
		return api.IndexBinary.On(ctx, b, req)
	}, writeIndex)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		req.Path = args[0]
		if !watch {
			return once(cmd, args)
		}
		b, err := a.backend(cmd.Context())
		if err != nil {
			return err
		}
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
	verb := cmp.Or(present.If(r.Unchanged, "Already indexed"), "Indexed")
	from := cmp.Or(present.When("the binary and %s", r.SourceDir), "the binary alone")
	printf(w, "%s %s (build %.12s): %s, from %s.\n", verb, r.ServiceName, r.BuildID, plural(r.Functions, "function"), from)
	if r.Embedded > 0 {
		printf(w, "Embedded %s.\n", plural(r.Embedded, "new or changed function"))
	}
}
