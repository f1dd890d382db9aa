package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what this kernel and these privileges allow",
		Args:  arguments(0, 0),
		RunE: operation(a, func(ctx context.Context, b api.Backend, _ []string) (*api.DoctorReply, error) {
			return api.CheckHost.On(ctx, b, api.Empty{})
		}, writeChecks),
	}
}

func writeChecks(w io.Writer, r *api.DoctorReply) {
	printf(w, "Linux %s on %s\n", r.Kernel, r.Arch)
	for _, c := range r.Checks {
		verdict := "no"
		if c.OK {
			verdict = "ok"
		}
		printf(w, "%s  %-15s  %s\n", verdict, c.Name, c.Detail)
	}
}
