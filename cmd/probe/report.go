package main

import (
	"fmt"
	"io"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func writeReport(w io.Writer, r *api.AttachReply) {
	if printf(w, "%s", r.ServiceName); r.Hosts != nil {
		printf(w, " (%s)", present.Whereabouts(r.PID, r.Hosts))
	}
	printf(w, ": %.1f s", r.To.Sub(r.From).Seconds())
	if r.CPUCores != nil {
		printf(w, ", %.2f cores busy", *r.CPUCores)
	}
	if r.IdleGoroutines != nil {
		printf(w, ", %.0f idle %s not shown", *r.IdleGoroutines, r.Runners())
	}
	fmt.Fprintln(w)

	endpointTable(r.Endpoints).writeSection(w, r.EndpointsOmitted)
	writeStuck(w, r.Stuck, r.StuckOmitted)

	paths := newTable("FUNCTION", "OF CALLER", "SPENT", "P50", "P95", "WHERE")
	for i := range r.Paths {
		if i > 0 {
			paths.add()
		}
		addSteps(paths, &r.Paths[i], "", "")
	}
	paths.writeSection(w, 0)
	writeVia(w, firstVia(r.Paths))
	if len(r.Results) > 0 {
		fmt.Fprintln(w)
		writeStatistics(w, r.Results)
	}
	writeAdvice(w, r.Recommendation)
	if r.File != "" {
		printf(w, "Wrote %s.\n", r.File)
	}
}

func writeStuck(w io.Writer, rows []api.Stuck, left int) {
	stuck := newTable("STUCK", "WAITING", "ON", "FOR", "UNDER", "WHERE")
	for _, s := range rows {
		stuck.add(label(s.FunctionName), fmt.Sprint(s.Goroutines), s.WaitReason, "≥ "+duration(&s.WaitedMs), label(s.Under), place(s.FilePath, s.LineNumber))
	}
	stuck.writeSection(w, left)
}

// firstVia returns the first functions that steps leave out, in the order of
// the report.
func firstVia(steps []api.PathStep) []string {
	for _, s := range steps {
		if len(s.Via) > 0 {
			return s.Via
		}
		if via := firstVia(s.Steps); via != nil {
			return via
		}
	}
	return nil
}

// writeVia explains the report's ellipses by the first, which on a request's
// path often holds the handler's name.
func writeVia(w io.Writer, via []string) {
	if len(via) == 0 {
		return
	}
	const width = 80
	text, shown := label(via[0]), 1
	for ; shown < len(via) && len(text)+len(label(via[shown])) < width; shown++ {
		text += " → " + label(via[shown])
	}
	if shown < len(via) {
		text += fmt.Sprintf(" → %d more", len(via)-shown)
	}
	printf(w, "… skips calls that pass their time on, first %s\n", text)
}

// addSteps draws a step after branch, and those below it after indent.
func addSteps(t *table, s *api.PathStep, branch, indent string) {
	name, part := label(s.FunctionName), share(&s.Callee)
	if s.Spawned {
		name = "go " + name
	}
	if len(s.Via) > 0 {
		name = "… " + name
	}
	if s.Goroutines != nil {
		part = fmt.Sprintf("%.2f at once", *s.Goroutines)
	}
	var latency api.Latency
	if s.Performance != nil {
		latency = s.Performance.Latency
	}
	t.add(branch+name, part, present.Spent(s.CPUPct, s.WaitReason), duration(latency.P50LatencyMs), duration(latency.P95LatencyMs), place(s.FilePath, s.LineNumber))
	for i := range s.Steps {
		if i < len(s.Steps)-1 {
			addSteps(t, &s.Steps[i], indent+"├ ", indent+"│ ")
		} else {
			addSteps(t, &s.Steps[i], indent+"└ ", indent+"  ")
		}
	}
}
