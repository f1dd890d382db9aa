package report

import "github.com/probe/probe/internal/callgraph"

// MergeTimings adds up the timings of each function.
func MergeTimings(timings []callgraph.Timing) map[string]*callgraph.Timing {
	merged := map[string]*callgraph.Timing{}
	for i, t := range timings {
		if merged[t.Function] == nil {
			merged[t.Function] = &callgraph.Timing{Function: t.Function}
		}
		merged[t.Function].Merge(&timings[i])
	}
	return merged
}
