package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
)

// The most rows of each kind in an impact. The test command always names every test.
const maxChanged, maxAffected, maxRoutes, maxTests = 10, 40, 50, 50

// ImpactRequest asks what a change to a function, or to files, reaches.
type ImpactRequest struct {
	Selection
	Function string   `json:"function"`
	Files    []string `json:"files,omitempty"`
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

func endpointOf(r static.Route) string { return strings.TrimSpace(r.Method + " " + r.Pattern) }

// Test is a test that can reach what changed.
type Test struct {
	Place
	PackageName string `json:"package_name"`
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

// Impact finds the callers, routes and tests that a change reaches.
func (e *Engine) Impact(ctx context.Context, req ImpactRequest) (*ImpactReply, error) {
	if err := e.checkDiscovery(); err != nil {
		return nil, err
	}
	if req.Function == "" && len(req.Files) == 0 {
		return nil, BadRequest("name a function, or changed files with --files")
	}
	reply := &ImpactReply{Changed: []Place{}, Callers: []Affected{}, Routes: []Route{}, Tests: []Test{}}
	return reply, e.read(ctx, req.Selection, &reply.Notes, func(v *view) error {
		g, err := v.graph()
		if err != nil {
			return err
		}
		var changed []int32
		if req.Function != "" {
			match, err := discovery.Resolve(g.Functions, v.own.Package, req.Function)
			if err != nil {
				return err
			}
			changed = match.Functions
		}
		var unknown []string
		var editedTests []static.Test
		for _, file := range req.Files {
			functions, tests := g.InFile(file)
			if changed, editedTests = append(changed, functions...), append(editedTests, tests...); len(functions)+len(tests) == 0 {
				unknown = append(unknown, file)
			}
		}
		if len(unknown) > 0 {
			reply.warn("no function of this build is in %s, so what a change there reaches is not known", some(unknown))
		}
		if g.Build.SourceDir == "" {
			reply.warn("tests are known only from source; run `probe index %s --source DIR`", quoted(v.build.Path))
		}
		slices.Sort(changed)
		changed = slices.Compact(changed)
		impact := g.Impact(changed)
		impact.Tests = append(impact.Tests, editedTests...)
		reply.ServiceName, reply.BuildID = v.service, v.build.ID
		reply.fill(g.Functions, changed, impact)
		return nil
	})
}

func (r *ImpactReply) fill(functions []static.Function, changed []int32, impact *discovery.Impact) {
	for _, f := range changed {
		if functions[f].Flags&static.Wrapper == 0 || len(changed) == 1 {
			r.Changed = append(r.Changed, placeOf(functions[f]))
		}
	}
	for _, c := range impact.Callers {
		r.Callers = append(r.Callers, Affected{placeOf(functions[c.Function]), c.Depth, functions[c.Via].Name, c.Possible})
	}
	for _, route := range impact.Routes {
		r.Routes = append(r.Routes, Route{endpointOf(route), functions[route.Handler].Name})
	}
	names, packages, listed := map[string]bool{}, map[string]bool{}, map[Test]bool{}
	for _, t := range impact.Tests {
		if test := (Test{Place{t.Name, t.File, t.Line}, t.Package}); !listed[test] {
			r.Tests = append(r.Tests, test)
			names[t.Name], packages[quoted(t.Package)], listed[test] = true, true, true
		}
	}
	if len(names) > 0 {
		r.TestPattern = "^(" + strings.Join(slices.Sorted(maps.Keys(names)), "|") + ")$"
		r.TestCommand = fmt.Sprintf("go test -run %s %s", quoted(r.TestPattern), strings.Join(slices.Sorted(maps.Keys(packages)), " "))
	}
	r.LibraryCallers = impact.LibraryCallers
	r.Changed, r.ChangedOmitted = cut(r.Changed, maxChanged)
	r.Callers, r.CallersOmitted = cut(r.Callers, maxAffected)
	r.Routes, r.RoutesOmitted = cut(r.Routes, maxRoutes)
	r.Tests, r.TestsOmitted = cut(r.Tests, maxTests)
}
