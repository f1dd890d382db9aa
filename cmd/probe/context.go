package main

import (
	"cmp"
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
		RunE:    query(a, api.GetFunctionContext, &req, writeContext, &req.Function),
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
		printf(w, "timed:   %s, %s%s\n", latencies(p.Latency), present.Rate(p.CallsPerMinute), present.Measured(", %.1f%% errors", present.InPercent(p.ErrorRate)))
	}
	writeCallees(w, r.Calls, r.CallsOmitted, r.SelfPct)

	writeList(w, r.CalledBy, r.CalledByOmitted, row{"CALLED BY", "OF ITS TIME", "CALLS IT", "WHERE"}, func(c api.Caller) row {
		frequency := cmp.Or(present.Measured("%s", c.CallFrequency), possibly(c.PossibleTargets))
		return row{label(c.FunctionName), present.Percent(c.TimePct), frequency, present.ShortPosition(c.FilePath, c.LineNumber)}
	})
	writeList(w, r.Spawns, r.SpawnsOmitted, row{"STARTS", "AWAITED", "SPENT", "WHERE"}, func(c api.Callee) row {
		return row{label(c.FunctionName), share(&c), present.Spent(c.CPUPct, c.WaitReason), present.ShortPosition(c.FilePath, c.LineNumber)}
	})
	writeAdvice(w, r.Recommendation)
}
