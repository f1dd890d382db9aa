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
