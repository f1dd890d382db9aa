package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func writeReport(w io.Writer, r *api.AttachReply) {
	printf(w, "%s%s: %s\n", r.ServiceName, present.If(r.Hosts != nil, " ("+present.Whereabouts(r.PID, r.Hosts)+")"),
		present.Join(", ", fmt.Sprintf("%.1f s", r.To.Sub(r.From).Seconds()), present.Measured("%.2f cores busy", r.CPUCores),
			present.Measured("%.0f idle "+r.Runners()+" not shown", r.IdleGoroutines)))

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
	wrote(w, r.File)
}

func writeStuck(w io.Writer, rows []api.Stuck, left int) {
	writeList(w, rows, left, row{"STUCK", "WAITING", "ON", "LONGEST", "UNDER", "WHERE"}, func(s api.Stuck) row {
		return row{label(s.FunctionName), fmt.Sprint(s.Goroutines), s.WaitReason, "≥ " + present.Duration(&s.WaitedMs), label(s.Under), present.ShortPosition(s.FilePath, s.LineNumber)}
	})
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

// writeVia explains the "…" before a step by spelling out the first one. On a request's
// path, that often holds the handler's name.
func writeVia(w io.Writer, via []string) {
	if len(via) == 0 {
		return
	}
	const width = 80
	text, shown := label(via[0]), 1
	for ; shown < len(via) && len(text)+len(label(via[shown])) < width; shown++ {
		text += " → " + label(via[shown])
	}
	printf(w, "… skips calls that pass their time on, first %s%s\n", text, present.When(" → %d more", len(via)-shown))
}

// addSteps draws a step after branch, and those below it after indent.
func addSteps(t *table, s *api.PathStep, branch, indent string) {
	name := present.If(len(s.Via) > 0, "… ") + present.If(s.Spawned, "go ") + label(s.FunctionName)
	part := cmp.Or(present.Measured("%.2f at once", s.Goroutines), share(&s.Callee))
	var latency api.Latency
	if s.Performance != nil {
		latency = s.Performance.Latency
	}
	t.add(branch+name, part, present.Spent(s.CPUPct, s.WaitReason), present.Duration(latency.P50LatencyMs), present.Duration(latency.P95LatencyMs), present.ShortPosition(s.FilePath, s.LineNumber))
	for i := range s.Steps {
		if i < len(s.Steps)-1 {
			addSteps(t, &s.Steps[i], indent+"├ ", indent+"│ ")
		} else {
			addSteps(t, &s.Steps[i], indent+"└ ", indent+"  ")
		}
	}
}
