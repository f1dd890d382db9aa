package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) servicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "services",
		Short: "List the stored services",
		Args:  arguments(0, 0),
		RunE:  query(a, api.ListServices, &api.ServicesRequest{}, writeServices),
	}
}

func writeServices(w io.Writer, r *api.ServicesReply) {
	t := newTable("SERVICE", "NEWEST BUILD", "GO", "FUNCTIONS", "BUILDS", "MEASUREMENTS", "LAST MEASURED")
	for _, s := range r.Services {
		measured := "never"
		if s.LastMeasured != nil {
			measured = s.LastMeasured.Local().Format(time.DateTime)
		}
		if s.Watched {
			measured = "now (watched)"
		}
		if len(s.Hosts) > 0 {
			measured = "now (watched on " + present.Whereabouts(0, s.Hosts) + ")"
		}
		t.add(s.ServiceName, fmt.Sprintf("%.12s", s.BuildID), s.GoVersion, fmt.Sprint(s.Functions), fmt.Sprint(s.Builds), fmt.Sprint(s.Measurements), measured)
	}
	if len(r.Services) > 0 {
		t.write(w, 0)
	}
}
