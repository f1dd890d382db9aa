package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
)

func (a *app) endpointsCommand() *cobra.Command {
	var req api.EndpointsRequest
	cmd := &cobra.Command{
		Use:     "endpoints",
		Short:   "List HTTP and gRPC routes with their handlers, traffic, latency and errors",
		Example: "  probe endpoints\n  probe endpoints --unused --since 7d",
		Args:    arguments(0, 0),
		RunE: operation(a, func(ctx context.Context, b api.Backend, _ []string) (*api.EndpointsReply, error) {
			return api.ListEndpoints.On(ctx, b, req)
		}, writeEndpoints),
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
	endpointTable(r.Endpoints).write(w)
	omitted(w, r.Omitted)
	if r.MeasuredPct != nil && *r.MeasuredPct < 90 {
		printf(w, "Requests were counted for %s of the time, to keep the probes within their budget.\n", percent(r.MeasuredPct))
	}
}

func endpointTable(endpoints []api.Endpoint) *table {
	t := newTable("ENDPOINT", "REQUESTS", "RATE", "P50", "P95", "P99", "ERRORS", "HANDLER", "NOTE")
	for _, e := range endpoints {
		var calls, perMinute, errors, handler string
		var notes []string
		if e.TotalCalls != nil {
			calls = fmt.Sprint(*e.TotalCalls)
		}
		if e.CallsPerMinute != nil && *e.CallsPerMinute > 0 || e.ErrorRate != nil {
			perMinute = requestRate(e.Performance)
		}
		if e.ErrorRate != nil {
			errors = percent(new(100 * *e.ErrorRate))
		}
		if e.Handler != nil {
			handler = label(e.Handler.FunctionName)
		}
		if e.ObservedCalls != nil {
			calls, notes = "~"+calls, append(notes, fmt.Sprintf("estimated from %d", *e.ObservedCalls))
		}
		if e.BaselineP95Ms != nil {
			notes = append(notes, fmt.Sprintf("p95 rose from %s to %s", duration(e.BaselineP95Ms), duration(e.CurrentP95Ms)))
		}
		if e.TotalCalls != nil && 4*e.InFlightCalls > *e.TotalCalls {
			notes = append(notes, fmt.Sprintf("%d in flight", e.InFlightCalls))
		}
		t.add(e.Endpoint, calls, perMinute, duration(e.P50LatencyMs), duration(e.P95LatencyMs), duration(e.P99LatencyMs), errors, handler, strings.Join(notes, ", "))
	}
	return t
}

// requestRate gives an estimated rate its margin.
func requestRate(p api.Performance) string {
	if p.CallsPerMinuteMargin == nil || p.CallsPerMinute == nil || *p.CallsPerMinute == 0 {
		return rate(p.CallsPerMinute)
	}
	return fmt.Sprintf("%s ±%.0f%%", rate(p.CallsPerMinute), math.Ceil(100**p.CallsPerMinuteMargin / *p.CallsPerMinute))
}
