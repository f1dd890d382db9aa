package api

import "github.com/probe/probe/internal/access"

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
