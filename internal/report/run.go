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

// Outcome is what an agent tells its colony of a measurement of one process.
type Outcome struct {
	SessionID   string            `json:"session_id,omitempty"`
	Measurement store.Measurement `json:"measurement"`
	Build       static.Build      `json:"build"`
	Native      bool              `json:"native,omitempty"`
	Departed    bool              `json:"departed,omitempty"`

	Profile *callgraph.Profile `json:"profile,omitempty"`
	Traffic *callgraph.Traffic `json:"traffic,omitempty"`
	Unasked bool               `json:"unasked,omitempty"`
	Results []uprobe.Result    `json:"results,omitempty"`
	// Errors is all that a task that looks for them gives.
	Errors *ErrorsFound `json:"errors,omitempty"`
	api.Notes
}

// ErrorsFound is what a trace of some suspects has found of their errors.
type ErrorsFound struct {
	Attempts []discovery.Attempt `json:"attempts"`
	// Kinds has an example of each error, by function and by kind.
	Kinds  map[string]map[string]api.Error `json:"kinds"`
	Traced int                             `json:"traced"`
	// Rest are the suspects that one session had no room for.
	Rest []string `json:"rest"`
}

// Note keeps an example of one kind of a function's errors.
func (f *ErrorsFound) Note(function, kind string, example api.Error) {
	if f.Kinds[function] == nil {
		f.Kinds[function] = map[string]api.Error{}
	}
	f.Kinds[function][kind] = example
}

// Outcome returns a copy, which stays as it is while the measurement goes on.
func (run *Run) Outcome() *Outcome {
	out := &Outcome{
		SessionID: run.SessionID, Measurement: run.Measurement, Build: run.Build, Native: run.Native, Departed: run.Exited,
		Unasked: run.Unasked, Results: slices.Clone(run.Results), Notes: run.Notes.Clone(),
	}
	if run.Sampled {
		out.Profile = run.Samples.Profile().Filter(func(*callgraph.Sample) bool { return true })
	}
	if run.Counted {
		out.Traffic = &MergeTraffic(run.Traffic).Traffic
	}
	return out
}
