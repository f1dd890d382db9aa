package main

import (
	"cmp"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Show what this kernel and these privileges allow",
		Args:  arguments(0, 0),
		RunE:  query(a, api.CheckHost, &api.Empty{}, writeChecks),
	}
}

func writeChecks(w io.Writer, r *api.DoctorReply) {
	printf(w, "Linux %s on %s\n", r.Kernel, r.Arch)
	for _, c := range r.Checks {
		printf(w, "%s  %-15s  %s\n", cmp.Or(present.If(c.OK, "ok"), "no"), c.Name, c.Detail)
	}
}
