package main

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

// observer reports a measurement's progress on stderr.
func (a *app) observer(planned time.Duration) api.Observer {
	prepareToMeasure()
	indexing := "indexing"
	o := api.Observer{
		Attached: func(service string, pid int) {
			indexing = "measured; still indexing (Ctrl-C skips the source)"
			until := cmp.Or(present.When("for %v", planned), "until Ctrl-C or its exit")
			a.status.clear()
			printf(stderr, "attached to %s (%s) %s\n", service, present.Whereabouts(pid, nil), until)
		},
		Indexing: func() { a.status.show(indexing) },
	}
	if onTerminal(os.Stderr) {
		o.Progress = func(p api.Progress) { a.status.show(progressText(p)) }
	}
	return o
}

func progressText(p api.Progress) string {
	text := fmt.Sprintf("%4.1fs", p.Elapsed.Seconds())
	if p.Duration > 0 {
		const width = 20
		done := min(int(width*p.Elapsed.Seconds()/p.Duration.Seconds()), width)
		text = strings.Repeat("█", done) + strings.Repeat("░", width-done) + " " + text
	}
	if len(p.Timings) == 0 {
		return fmt.Sprintf("%s  %d CPU samples, %d goroutines", text, p.CPUSamples, p.Goroutines)
	}
	for _, r := range p.Timings {
		s := r.Statistics
		text += fmt.Sprintf("  %s: %d calls", label(r.Function), s.TotalCalls) + present.If(s.TimedCalls > 0, ", "+latencies(s.Latency))
	}
	return text
}
