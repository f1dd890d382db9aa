package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) contextCommand() *cobra.Command {
	var req api.ContextRequest
	cmd := &cobra.Command{
		Use:   "context FUNCTION",
		Short: "Show a function's callers, its callees with their shares, and its latency",
		Long: `Show a function's callers, its callees with their shares, and its latency.

FUNCTION is a linker name such as 'main.(*Server).Pay', or Server.Pay, Pay or
pay.go:41. A line pasted from a panic, a goroutine dump, pprof, perf or gdb will do too.`,
		Example: "  probe context handleCheckout\n  probe context pay.go:41 --since 15m",
		Args:    arguments(1, 1),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.ContextReply, error) {
			req.Function = args[0]
			return api.GetFunctionContext.On(ctx, b, req)
		}, writeContext),
	}
	selectionFlags(cmd, &req.Selection)
	return cmd
}

func writeContext(w io.Writer, r *api.ContextReply) {
	printf(w, "%s\n", r.Function.Title())
	if r.Function.FilePath != "" {
		printf(w, "%s:%d\n", r.Function.FilePath, r.Function.LineNumber)
	}
	for _, endpoint := range r.Endpoints {
		printf(w, "handles: %s\n", endpoint)
	}
	omitted(w, r.EndpointsOmitted)
	if spent := present.Spent(r.CPUPct, r.WaitReason); spent != "" {
		printf(w, "sampled: %s, %s\n", plural(int(r.Samples), "sample"), spent)
	} else if r.Samples > 0 {
		printf(w, "sampled: %s, on CPU\n", plural(int(r.Samples), "CPU sample"))
	}
	if p := r.Performance; p.P50LatencyMs != nil {
		printf(w, "timed:   %s, %s", latencies(p.Latency), rate(p.CallsPerMinute))
		if p.ErrorRate != nil {
			printf(w, ", %.1f%% errors", 100**p.ErrorRate)
		}
		fmt.Fprintln(w)
	}
	writeCallees(w, r.Calls, r.CallsOmitted, r.SelfPct)

	callers := newTable("CALLED BY", "OF ITS TIME", "CALLS IT", "WHERE")
	for _, c := range r.CalledBy {
		frequency := possibly(c.PossibleTargets)
		if c.CallFrequency != nil {
			frequency = *c.CallFrequency
		}
		callers.add(label(c.FunctionName), percent(c.TimePct), frequency, place(c.FilePath, c.LineNumber))
	}
	callers.writeSection(w, r.CalledByOmitted)
	spawns := newTable("STARTS", "AWAITED", "SPENT", "WHERE")
	for _, c := range r.Spawns {
		spawns.add(label(c.FunctionName), share(&c), present.Spent(c.CPUPct, c.WaitReason), place(c.FilePath, c.LineNumber))
	}
	spawns.writeSection(w, r.SpawnsOmitted)
	writeAdvice(w, r.Recommendation)
}
