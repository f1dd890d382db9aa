package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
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

const (
	// With more functions than this, histograms and slowest calls are left to --json.
	maxDetailed   = 3
	shownOutliers = 3
	shownFrames   = 3
)

func writeTrace(w io.Writer, r *api.TraceReply) {
	writeStatistics(w, r.Results)
	for i := range r.Results {
		result := &r.Results[i]
		few := len(r.Results) <= maxDetailed
		var details strings.Builder
		if few && len(result.Histogram) > 0 {
			writeHistogram(&details, result.Histogram)
		}
		writeInstances(&details, result)
		writeCallees(&details, result.Calls, result.CallsOmitted, result.SelfPct)
		writeErrors(&details, result)
		if len(result.SlowOutliers) > 0 && (few || result.SlowOutliers[0].Args != nil) {
			writeOutliers(&details, result.SlowOutliers)
		}
		if details.Len() > 0 && len(r.Results) > 1 {
			printf(w, "\n── %s ──\n", dwarf.Abbreviate(result.Function))
		}
		fmt.Fprint(w, details.String())
	}
}

func writeInstances(w io.Writer, r *api.TraceResult) {
	writeList(w, r.Instances, r.InstancesOmitted, row{"HOST", "PID", "CALLS", "P50", "P95", "P99"}, func(in api.InstanceResult) row {
		return row{in.Host, fmt.Sprint(in.PID), fmt.Sprint(in.TotalCalls), present.Duration(in.P50LatencyMs), present.Duration(in.P95LatencyMs), present.Duration(in.P99LatencyMs)}
	})
}

func writeStatistics(w io.Writer, results []api.TraceResult) {
	t := newTable("TIMED", "CALLS", "RATE", "P50", "P95", "P99", "MAX", "ERRORS", "UNFINISHED", "IN FLIGHT", "LOST")
	for _, r := range results {
		s, failed := r.Statistics, ""
		if s.ErrorRate != nil {
			failed = fmt.Sprintf("%d (%s)", *s.ErrorCalls, strings.TrimSpace(present.Percent(present.InPercent(s.ErrorRate))))
		}
		t.add(label(r.Function), fmt.Sprint(s.TotalCalls), present.Rate(s.CallsPerMinute),
			present.Duration(s.P50LatencyMs), present.Duration(s.P95LatencyMs), present.Duration(s.P99LatencyMs), present.Duration(s.MaxLatencyMs),
			failed, present.When("%d", s.UnfinishedCalls), present.When("%d", s.InFlightCalls), present.When("%d", s.LostEvents))
	}
	t.write(w, 0)
	for _, r := range results {
		if r.StopReason != "" {
			printf(w, "%s stopped after %s: %s\n", label(r.Function), present.Duration(&r.Statistics.MeasuredMs), r.StopReason)
		}
	}
}

// writeHistogram draws rows of equal ratio between the fastest and slowest call.
func writeHistogram(w io.Writer, buckets []api.HistogramBucket) {
	const maxRows, width = 12, 40
	// The kernel has 32 buckets to a doubling. A row takes a whole number of
	// them, so that no call is shown in a range that it was not in.
	index := func(ms float64) int {
		mantissa, exponent := math.Frexp(max(math.Round(ms*1e6), 1))
		return 32*exponent + int(64*mantissa) - 32
	}
	bound := func(index int) *float64 { return new(math.Ldexp(float64(index%32+32)/64, index/32) / 1e6) }
	first, last := index(buckets[0].FromMs), index(buckets[len(buckets)-1].FromMs)
	perRow := (last-first)/maxRows + 1
	rows := make([]int64, (last-first)/perRow+1)
	var most int64
	for _, b := range buckets {
		row := (index(b.FromMs) - first) / perRow
		rows[row] += b.Calls
		most = max(most, rows[row])
	}
	fmt.Fprintln(w)
	for i, calls := range rows {
		bar := cmp.Or(strings.Repeat("█", int(width*calls/most)), present.If(calls > 0, "▏"))
		line := fmt.Sprintf("%7s – %-7s %*d %s", present.Duration(bound(first+i*perRow)), present.Duration(bound(first+(i+1)*perRow)), len(fmt.Sprint(most)), calls, bar)
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
}

func writeErrors(w io.Writer, r *api.TraceResult) {
	writeList(w, r.Errors, r.ErrorsOmitted, row{"ERRORS", "COUNT", "SENTINEL", "TEXT"}, func(e api.ErrorCount) row {
		sentinel := cmp.Or(e.Sentinel, present.If(e.IsSentinel, "(unnamed)"))
		return row{e.ErrorType, fmt.Sprint(e.Count), sentinel, present.If(e.TextIsExample && !e.IsSentinel, "for example: ") + e.Text}
	})
}

func writeOutliers(w io.Writer, outliers []api.Outlier) {
	fmt.Fprintln(w, "\nSLOWEST")
	for _, o := range outliers[:min(len(outliers), shownOutliers)] {
		runner := cmp.Or(present.When("goroutine %d", o.Goroutine), fmt.Sprint("thread ", o.Thread)) + present.When(" on %s", o.Host)
		printf(w, "%s at %s, %s\n", present.Duration(&o.DurationMs), o.Timestamp.Local().Format("15:04:05.000"), runner)
		var callers, callees []string
		for _, f := range o.Stack[:min(len(o.Stack), shownFrames)] {
			callers = append(callers, label(f.FunctionName))
		}
		for _, c := range o.Calls[:min(len(o.Calls), shownFrames)] {
			callees = append(callees, label(c.FunctionName)+" "+present.Duration(&c.DurationMs))
		}
		printIf(w, "  from    %s\n", strings.Join(callers, " ← "))
		printIf(w, "  in      %s\n", strings.Join(callees, ", "))
		if o.Error != nil {
			printIf(w, "  error   %s\n", cmp.Or(o.Error.Sentinel, strings.TrimSpace(o.Error.ErrorType+" "+o.Error.Text)))
		}
		for _, v := range o.Args {
			printIf(w, "  arg     %s\n", valueText(v))
		}
		for _, v := range o.Results {
			printIf(w, "  result  %s\n", valueText(v))
		}
	}
}

func valueText(v api.Value) string {
	text := cmp.Or(present.If(v.Redacted, "(redacted)"), present.When("(unavailable: %s)", v.Unavailable), v.Value)
	return fmt.Sprintf("%s %s = %s", v.Name, v.Type, text)
}
