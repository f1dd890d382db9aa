// Package report turns what was measured into the API's replies. It reads no store and
// no process, so one host's measurement, a colony's merged one and a query of stored
// data all give their figures in the same way.
package report

import (
	"slices"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// Run is all that one measurement has found. At a colony, it is the sum of one
// measurement of each of a service's processes.
type Run struct {
	SessionID   string
	Measurement store.Measurement
	Build       static.Build
	Own         discovery.Own
	Notes       api.Notes

	Native  bool // it is not a Go program
	Sampled bool // its stacks were sampled
	Counted bool // its requests were counted
	Exited  bool // the process had exited when the run ended

	Samples callgraph.Digest // for a continuous measurement, only those since the last flush
	Traffic []store.TrafficPeriod

	// Results are of the functions that were timed. Timed has the same functions in the
	// same order, unless probe chose them itself, which is what Unasked means.
	Results []uprobe.Result
	Timed   []TimedFunction
	Unasked bool

	// Focus is the function that the report is narrowed to, if any.
	Focus *TimedFunction

	// A colony also has each function's results by process, and the host of each of
	// the slowest calls by its start.
	Instances    map[string][]api.InstanceResult
	OutlierHosts map[int64]string
	Hosts        []string
}

// Period returns what the run measured, and when.
func (run *Run) Period() api.Period {
	return api.Period{BuildID: run.Measurement.BuildID, From: run.Measurement.From, To: run.Measurement.To}
}

// requests returns the traffic that was counted, and the functions that the samples
// can place.
func (run *Run) requests() (*Traffic, []static.Function) {
	return MergeTraffic(run.Traffic), discovery.SampledFunctions(run.Samples.Profile())
}

// TimedFunction is what an index says of a function that the user named.
type TimedFunction struct {
	Name    string
	Offset  *uint64
	Matches func(linkerName string) bool
	// Functions is the build's, and edges are those from this one.
	Functions []static.Function
	edges     []static.Edge
	// guessesErrors marks a Go function whose error result only its code can show.
	guessesErrors bool
}

// NewTimedFunction looks up a resolved name.
func NewTimedFunction(index *static.Index, match discovery.Match) TimedFunction {
	first := index.Functions[match.Functions[0]]
	timed := TimedFunction{
		Name: match.Name, Offset: api.FunctionOf("", first).Offset, Matches: discovery.Matcher(index.Functions, match), Functions: index.Functions,
		guessesErrors: first.Flags&(static.HasDWARF|static.Native) == 0,
	}
	for _, edge := range index.Edges {
		if slices.Contains(match.Functions, edge.Caller) {
			timed.edges = append(timed.edges, edge)
		}
	}
	return timed
}
