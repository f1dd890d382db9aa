package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
)

func (a *app) traceCommand() *cobra.Command {
	var req api.TraceRequest
	cmd := &cobra.Command{
		Use:   "trace TARGET FUNCTION...",
		Short: "Time every call of some functions",
		Long: `Time every call of some functions, with their errors and their slowest calls.

FUNCTION is a linker name such as 'main.(*Server).Pay', or Server.Pay, Pay or
pay.go:41. Probes may cost the target 2% of one core; past that, the costliest
function is dropped.`,
		Example: "  sudo probe trace shop handleCheckout --callees\n  sudo probe trace 4242 Server.Pay --args --min-duration 100ms",
		Args:    arguments(2, -1),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.TraceReply, error) {
			req.Target, req.Functions = args[0], args[1:]
			return api.TraceFunctions.On(api.WithObserver(ctx, a.observer(req.Duration)), b, req)
		}, writeTrace),
	}
	flags := cmd.Flags()
	durationFlag(flags, &req.Duration, "duration", defaultDuration, "how long to trace, at most 10m; 0 is until Ctrl-C or that limit")
	flags.BoolVar(&req.Callees, "callees", false, "also time the calls that each function makes")
	flags.BoolVar(&req.Args, "args", false, "show the arguments and results of the slowest calls (needs DWARF)")
	durationFlag(flags, &req.MinDuration, "min-duration", 0, "keep as slowest calls only those that last at least this long")
	durationFlag(flags, &req.MaxDuration, "max-duration", 0, "keep as slowest calls only those that last at most this long; 0 is no limit")
	flags.IntVar(&req.Every, "sample-rate", 1, "time one call in `N`; all are still counted")
	cmd.PreRunE = notZero("sample-rate", "1 times every call")
	serviceFlag(cmd, &req.Service)
	hostFlag(cmd, &req.Host)
	return cmd
}
