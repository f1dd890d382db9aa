package main

import (
	"fmt"
	"io"
	"math"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) endpointsCommand() *cobra.Command {
	var req api.EndpointsRequest
	cmd := &cobra.Command{
		Use:     "endpoints",
		Short:   "List HTTP and gRPC routes with their handlers, traffic, latency and errors",
		Example: "  probe endpoints\n  probe endpoints --unused --since 7d",
		Args:    arguments(0, 0),
		RunE:    query(a, api.ListEndpoints, &req, writeEndpoints),
	}
	cmd.Flags().BoolVar(&req.Unused, "unused", false, "list only the routes that no counted request took")
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writeEndpoints(w io.Writer, r *api.EndpointsReply) {
	if len(r.Endpoints) == 0 {
		printf(w, "No such routes of %s are known.\n", r.ServiceName)
		return
	}
	endpointTable(r.Endpoints).write(w, r.Omitted)
	if r.MeasuredPct != nil && *r.MeasuredPct < 90 {
		printf(w, "Requests were counted for %s of the time, to keep the probes within their budget.\n", present.Percent(r.MeasuredPct))
	}
}

func endpointTable(endpoints []api.Endpoint) *table {
	t := newTable("ENDPOINT", "REQUESTS", "RATE", "P50", "P95", "P99", "ERRORS", "HANDLER", "NOTE")
	for _, e := range endpoints {
		var handler string
		if e.Handler != nil {
			handler = label(e.Handler.FunctionName)
		}
		calls := present.If(e.ObservedCalls != nil, "~") + present.Measured("%d", e.TotalCalls)
		hasRate := e.CallsPerMinute != nil && *e.CallsPerMinute > 0 || e.ErrorRate != nil
		notes := present.Join(", ", present.Measured("estimated from %d", e.ObservedCalls),
			present.If(e.BaselineP95Ms != nil, "p95 rose from "+present.Duration(e.BaselineP95Ms)+" to "+present.Duration(e.CurrentP95Ms)),
			present.If(e.TotalCalls != nil && 4*e.InFlightCalls > *e.TotalCalls, fmt.Sprintf("%d in flight", e.InFlightCalls)))
		t.add(e.Endpoint, calls, present.If(hasRate, requestRate(e.Performance)),
			present.Duration(e.P50LatencyMs), present.Duration(e.P95LatencyMs), present.Duration(e.P99LatencyMs), present.Percent(present.InPercent(e.ErrorRate)), handler, notes)
	}
	return t
}

// requestRate gives an estimated rate its margin.
func requestRate(p api.Performance) string {
	if p.CallsPerMinuteMargin == nil || p.CallsPerMinute == nil || *p.CallsPerMinute == 0 {
		return present.Rate(p.CallsPerMinute)
	}
	return fmt.Sprintf("%s ±%.0f%%", present.Rate(p.CallsPerMinute), math.Ceil(100**p.CallsPerMinuteMargin / *p.CallsPerMinute))
}
