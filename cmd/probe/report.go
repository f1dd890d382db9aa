package main

import (
	"fmt"
	"io"

	"github.com/probe/probe/internal/engine"
)

func writeReport(w io.Writer, r *engine.AttachReply) {
	printf(w, "%s: %.1f s", r.ServiceName, r.To.Sub(r.From).Seconds())
	if r.CPUCores != nil {
		printf(w, ", %.2f cores busy", *r.CPUCores)
	}
	if r.IdleGoroutines != nil {
		printf(w, ", %.0f idle goroutines not shown", *r.IdleGoroutines)
	}
	fmt.Fprintln(w)

	stuck := newTable("STUCK", "GOROUTINES", "ON", "FOR", "UNDER", "WHERE")
	for _, s := range r.Stuck {
		stuck.add(label(s.FunctionName), fmt.Sprint(s.Goroutines), s.WaitReason, "≥ "+duration(&s.WaitedMs), label(s.Under), place(s.FilePath, s.LineNumber))
	}
	stuck.writeSection(w, r.StuckOmitted)

	paths := newTable("FUNCTION", "OF CALLER", "SPENT", "P50", "P95", "WHERE")
	for i := range r.Paths {
		if i > 0 {
			paths.add()
		}
		addSteps(paths, &r.Paths[i], "", "")
	}
	paths.writeSection(w, 0)
	if len(r.Results) > 0 {
		fmt.Fprintln(w)
		writeStatistics(w, r.Results)
	}
	if r.File != "" {
		printf(w, "\nWrote %s.", r.File)
	}
	printf(w, "\n%s\n", r.Recommendation)
}

// addSteps draws a step after branch, and those below it after indent.
func addSteps(t *table, s *engine.PathStep, branch, indent string) {
	name, part := label(s.FunctionName), share(&s.Callee)
	if len(s.Via) > 0 {
		name = "… " + name
	}
	if s.Goroutines != nil {
		part = fmt.Sprintf("%.2f at once", *s.Goroutines)
	}
	var latency engine.Latency
	if s.Performance != nil {
		latency = s.Performance.Latency
	}
	t.add(branch+name, part, engine.Spent(s.CPUPct, s.WaitReason), duration(latency.P50LatencyMs), duration(latency.P95LatencyMs), place(s.FilePath, s.LineNumber))
	for i := range s.Steps {
		if i < len(s.Steps)-1 {
			addSteps(t, &s.Steps[i], indent+"├ ", indent+"│ ")
		} else {
			addSteps(t, &s.Steps[i], indent+"└ ", indent+"  ")
		}
	}
}
