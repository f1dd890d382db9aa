package query

import (
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/report"
)

func TestCallFrequencyNeedsTheCallersOwnCalls(t *testing.T) {
	// A full kernel table can keep a callee's row, and lose that of the caller's whole time.
	timings := []callgraph.Timing{{Function: "main.checkout", Latency: callgraph.Histogram{1: 100}, Callees: []callgraph.TimedCallee{{Function: "main.pay", Calls: 1, Within: 1}}}}
	matches := func(name string) bool { return name == "main.pay" }
	got := callers(report.GatherCalls(nil, matches, &callgraph.Profile{}, timings), nil, timings, matches)
	if len(got) != 1 || got[0].CallFrequency != nil {
		t.Errorf("got %+v, want one caller without a frequency", got)
	}
}
