package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (a *app) askCommand() *cobra.Command {
	var req api.AskRequest
	cmd := &cobra.Command{
		Use:   "ask QUESTION",
		Short: "Go from a question to the function that is slow or fails, with the evidence",
		Long: `Go from a question to the function that is slow or fails, with the evidence.

It measures the service if nothing recent is stored, which needs root or the
daemon. No model is called: the same evidence always gives the same answer.`,
		Example: `  probe ask "why is checkout slow?"
  sudo probe ask --service 4242 "why does POST /api/orders return 500?"`,
		Args: arguments(1, -1),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.AskReply, error) {
			req.Question = strings.Join(args, " ")
			return api.Investigate.On(api.WithObserver(ctx, a.observer(cmp.Or(req.Duration, defaultDuration))), b, req)
		}, writeAnswer),
	}
	durationFlag(cmd.Flags(), &req.Duration, "duration", defaultDuration, "how long to measure, if that is needed")
	selectionFlags(cmd, &req.Selection)
	cmd.Flag("service").Usage = "a service's `name`, or a pid or process (default the one that fits the question)"
	return cmd
}

func writeAnswer(w io.Writer, r *api.AskReply) {
	printf(w, "%s", r.ServiceName)
	if e := r.Endpoint; e != nil {
		printf(w, ": %s", e.Endpoint)
		if e.P50LatencyMs != nil {
			printf(w, ", %s, %s", latencies(e.Latency), requestRate(e.Performance))
		}
	}
	printf(w, " (confidence: %s)\n", r.Confidence)
	writeAnomalies(w, r)
	writeStuck(w, r.Stuck, r.StuckOmitted)

	path := newTable("PATH", "OF CALLER", "A REQUEST", "ADDED", "SPENT", "WHERE")
	for i, s := range r.Path {
		name := present.When("%s: ", s.ServiceName) + present.If(s.Spawned, "go ") + label(s.FunctionName)
		if i > 0 {
			name = strings.Repeat("  ", i-1) + "└ " + name
		}
		if i == 1 && r.PathOmitted > 0 {
			path.add(fmt.Sprintf("… %d more", r.PathOmitted))
		}
		added := present.If(s.AddedMs != nil && *s.AddedMs > 0, "+") + present.Duration(s.AddedMs)
		path.add(name, share(&s.Callee), present.Duration(s.MsPerRequest), added, present.Spent(s.CPUPct, s.WaitReason), present.ShortPosition(s.FilePath, s.LineNumber))
	}
	path.writeSection(w, 0)
	writeList(w, r.Hops, 0, row{"CALL BETWEEN SERVICES", "OF CALLER", "MEAN", "P95", "CALLS MATCHED"}, func(h api.Hop) row {
		return row{fmt.Sprintf("%s → %s: %s", h.CallerService, h.CalleeService, h.CalleeEndpoint), present.Percent(&h.ContributionPct),
			present.Duration(&h.AvgLatencyMs), present.Duration(&h.P95LatencyMs), fmt.Sprint(h.MatchedCalls)}
	})
	writePlaces(w, "MATCHES", r.Matches, 0)
	writeAdvice(w, r.Recommendation)
}

func writeAnomalies(w io.Writer, r *api.AskReply) {
	t := newTable("ANOMALY", "NOW", "BEFORE", "DETAIL")
	in := func(service, name string) string { return present.If(len(r.Services) > 1, service+": ") + name }
	slower := func(name string, g api.Regression) {
		t.add(name, "p95 "+present.Duration(&g.CurrentP95Ms), present.Duration(&g.BaselineP95Ms), fmt.Sprintf("%+.0f%% over %d calls", g.RegressionPct, g.Calls))
	}
	failing := func(name string, now float64, before *float64, detail string) {
		t.add(name, present.Percent(new(100*now))+" errors", present.Percent(present.InPercent(before)), detail)
	}
	for _, a := range r.PerformanceAnomalies {
		slower(in(a.ServiceName, a.Endpoint), a.Regression)
	}
	for _, a := range r.ErrorAnomalies {
		failing(in(a.ServiceName, a.Endpoint), a.ErrorRate, a.BaselineErrorRate, present.Counts("%s ×%d", ", ", a.StatusCounts))
	}
	for _, a := range r.FunctionAnomalies {
		if name := in(a.ServiceName, label(a.FunctionName)); a.ErrorRate != nil {
			failing(name, *a.ErrorRate, a.BaselineErrorRate, "")
		} else {
			slower(name, a.Regression)
		}
	}
	t.writeSection(w, r.AnomaliesOmitted)
}
