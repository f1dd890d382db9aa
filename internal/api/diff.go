package api

import "github.com/probe/probe/internal/access"

// CompareMeasurements finds what changed between two builds or times.
var CompareMeasurements = define[DiffRequest, DiffReply]("CompareMeasurements", access.Read)

// DiffRequest asks what changed between two builds or times. A side is @latest,
// @prev, @N, build:ID or TIME..TIME.
type DiffRequest struct {
	Service   string `json:"service"`
	Host      string `json:"host,omitempty"`
	OrProcess bool   `json:"or_process,omitempty"`
	Old       string `json:"old"` // defaults to @prev
	New       string `json:"new"` // defaults to @latest
	// Format, if set, asks for a differential flame graph in the reply's Content.
	Format string `json:"format,omitempty"`
}

// DiffReply has the largest changes first, and those that are only inherited last.
type DiffReply struct {
	ServiceName string `json:"service_name"`
	Period             // of the new side
	Old         Period `json:"old"`

	Means               []UnitChange `json:"means"`
	MeansOmitted        int          `json:"means_omitted,omitempty"`
	Regressions         []Shift      `json:"regressions"`
	RegressionsOmitted  int          `json:"regressions_omitted,omitempty"`
	Improvements        []Shift      `json:"improvements"`
	ImprovementsOmitted int          `json:"improvements_omitted,omitempty"`

	Added               []Place `json:"added"`
	AddedOmitted        int     `json:"added_omitted,omitempty"`
	Removed             []Place `json:"removed"`
	RemovedOmitted      int     `json:"removed_omitted,omitempty"`
	AddedEdges          []Call  `json:"added_edges"`
	AddedEdgesOmitted   int     `json:"added_edges_omitted,omitempty"`
	RemovedEdges        []Call  `json:"removed_edges"`
	RemovedEdgesOmitted int     `json:"removed_edges_omitted,omitempty"`

	Output
	Recommendation string `json:"recommendation"`
	Notes
}

// Shift is a change in a function's time in one request or call.
type Shift struct {
	Place
	// Per is what the times are for one of: an endpoint's requests, a function's
	// calls, or "second" where neither was timed.
	Per string `json:"per"`
	// OldMs and NewMs include all callees. AddedMs leaves out the service's own,
	// unless the change is Inherited from those, and is negative for an improvement.
	OldMs     float64  `json:"old_ms"`
	NewMs     float64  `json:"new_ms"`
	AddedMs   float64  `json:"added_ms"`
	MarginMs  *float64 `json:"margin_ms"`
	Inherited bool     `json:"inherited,omitempty"`
	Call      string   `json:"call,omitempty"` // the library function that changed most below it
	// OldAtMost means that the old side was too quick to be sampled. OldMs is then the
	// time of a whole request or call, and AddedMs the least that was added. So for NewAtMost.
	OldAtMost bool `json:"old_at_most,omitempty"`
	NewAtMost bool `json:"new_at_most,omitempty"`
}

// UnitChange is a sure change in the timed mean of a request or call.
type UnitChange struct {
	Per       string  `json:"per"`
	OldMeanMs float64 `json:"old_mean_ms"`
	NewMeanMs float64 `json:"new_mean_ms"`
}

// Call is an edge of the static graph.
type Call struct {
	Caller string `json:"caller"`
	Callee string `json:"callee"`
}
