package api

import (
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// FindCallPath finds how one function comes to call another.
var FindCallPath = define[PathRequest, PathReply](advice.OpPath, access.Read, needsDiscovery)

// PathRequest asks how one function comes to call another.
type PathRequest struct {
	Selection
	From string `json:"from"`
	To   string `json:"to"`
}

// PathReply has the best paths first.
type PathReply struct {
	ServiceName string `json:"service_name"`
	Period
	Paths      []Path      `json:"paths"`
	Neighbours *Neighbours `json:"neighbours,omitempty"`
	Notes
}

// Path is a chain of calls.
type Path struct {
	// Observed means that sampled stacks held this very chain.
	Observed bool   `json:"observed"`
	Steps    []Step `json:"steps"`
}

// Step is a function on a path. All but its Place is about the call of it by
// the step before.
type Step struct {
	Place
	Kind     string `json:"kind,omitempty"` // as call_graph has it; empty if only measured
	CallLine int    `json:"call_line,omitempty"`
	// PossibleTargets is set where the call may go to any of so many functions.
	PossibleTargets int      `json:"possible_targets,omitempty"`
	Evidence        string   `json:"evidence,omitempty"`
	ContributionPct *float64 `json:"contribution_pct,omitempty"`
}

// Neighbours is the surroundings of both ends of a path that does not exist.
type Neighbours struct {
	From Surroundings `json:"from"`
	To   Surroundings `json:"to"`
}

// Surroundings is the nearest functions on both sides of one.
type Surroundings struct {
	FunctionName    string  `json:"function_name"`
	CalledBy        []Place `json:"called_by"`
	CalledByOmitted int     `json:"called_by_omitted,omitempty"`
	Calls           []Place `json:"calls"`
	CallsOmitted    int     `json:"calls_omitted,omitempty"`
}
