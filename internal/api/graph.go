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

// GetImpact finds the callers, routes and tests that a change reaches.
var GetImpact = define[ImpactRequest, ImpactReply]("GetImpact", access.Read, needsDiscovery)

// ImpactRequest asks what a change to a function, or to files, reaches.
type ImpactRequest struct {
	Selection
	Function string   `json:"function"`
	Files    []string `json:"files,omitempty"`
}

// ImpactReply is what a change reaches.
type ImpactReply struct {
	ServiceName    string     `json:"service_name"`
	BuildID        string     `json:"build_id"`
	Changed        []Place    `json:"changed"`
	ChangedOmitted int        `json:"changed_omitted,omitempty"`
	Callers        []Affected `json:"callers"`
	CallersOmitted int        `json:"callers_omitted,omitempty"`
	// LibraryCallers counts the callers outside the service's own code.
	LibraryCallers int     `json:"library_callers"`
	Routes         []Route `json:"routes"`
	RoutesOmitted  int     `json:"routes_omitted,omitempty"`
	Tests          []Test  `json:"tests"`
	TestsOmitted   int     `json:"tests_omitted,omitempty"`
	// TestPattern is for `go test -run`, and TestCommand is all of that command.
	TestPattern string `json:"test_pattern,omitempty"`
	TestCommand string `json:"test_command,omitempty"`
	Notes
}

// Affected is one of the service's functions that can call what changed.
type Affected struct {
	Place
	Depth int    `json:"depth"`
	Via   string `json:"via"` // the next function toward the change
	// Possible means that the way leads through a library's indirect call.
	Possible bool `json:"possible,omitempty"`
}

// Route is a request and the function that handles it.
type Route struct {
	Endpoint     string `json:"endpoint"`
	FunctionName string `json:"function_name"`
}

// Test is a test that can reach what changed.
type Test struct {
	Place
	PackageName string `json:"package_name"`
}
