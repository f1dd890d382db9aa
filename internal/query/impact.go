package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.GetImpact, (*Queries).impact) }

// The most rows of each kind in an impact. The test command always names every test.
const maxChanged, maxAffected, maxRoutes, maxTests = 10, 40, 50, 50

func (q *Queries) impact(ctx context.Context, permit access.Permit, req api.ImpactRequest) (*api.ImpactReply, error) {
	if req.Function == "" && len(req.Files) == 0 {
		return nil, advice.Invalid.Errorf("name a function, or changed files with %v", advice.Files)
	}
	reply := &api.ImpactReply{Changed: []api.Place{}, Callers: []api.Affected{}, Routes: []api.Route{}, Tests: []api.Test{}}
	return reply, q.Views.Read(ctx, permit, req.Selection, &reply.Notes, func(v *view.View) error {
		g, err := v.MeasuredGraph()
		if err != nil {
			return err
		}
		var changed []int32
		if req.Function != "" {
			match, err := discovery.Resolve(g.Functions, v.Own.Package, req.Function)
			if err != nil {
				return err
			}
			changed = match.Functions
		}
		var unknown []string
		var editedTests []static.Test
		for _, file := range req.Files {
			functions, tests := g.InFile(file)
			changed, editedTests = append(changed, functions...), append(editedTests, tests...)
			if len(functions)+len(tests) == 0 {
				unknown = append(unknown, file)
			}
		}
		if len(unknown) > 0 {
			reply.Warn("no function of this build is in %s, so what a change there reaches is not known", present.ListFirst(unknown))
		}
		if g.Build.SourceDir == "" {
			reply.Warn("tests are known only from source; run %v", advice.IndexSource(v.Build.Path))
		}
		slices.Sort(changed)
		changed = slices.Compact(changed)
		impact := g.Impact(changed)
		impact.Tests = append(impact.Tests, editedTests...)
		reply.ServiceName, reply.BuildID = v.Service, v.Build.ID
		fillImpact(reply, g.Functions, changed, impact)
		return nil
	})
}

func fillImpact(r *api.ImpactReply, functions []static.Function, changed []int32, impact *discovery.Impact) {
	for _, f := range changed {
		if functions[f].Flags&static.Wrapper == 0 || len(changed) == 1 {
			r.Changed = append(r.Changed, api.PlaceOf(functions[f]))
		}
	}
	for _, c := range impact.Callers {
		r.Callers = append(r.Callers, api.Affected{Place: api.PlaceOf(functions[c.Function]), Depth: c.Depth, Via: functions[c.Via].Name, Possible: c.Possible})
	}
	for _, route := range impact.Routes {
		r.Routes = append(r.Routes, api.Route{Endpoint: report.EndpointOf(route), FunctionName: functions[route.Handler].Name})
	}
	names, packages, listed := map[string]bool{}, map[string]bool{}, map[api.Test]bool{}
	for _, t := range impact.Tests {
		if test := (api.Test{Place: api.Place{FunctionName: t.Name, FilePath: t.File, LineNumber: t.Line}, PackageName: t.Package}); !listed[test] {
			r.Tests = append(r.Tests, test)
			names[t.Name], packages[advice.Quote(t.Package)], listed[test] = true, true, true
		}
	}
	if len(names) > 0 {
		r.TestPattern = "^(" + strings.Join(slices.Sorted(maps.Keys(names)), "|") + ")$"
		r.TestCommand = fmt.Sprintf("go test -run %s %s", advice.Quote(r.TestPattern), strings.Join(slices.Sorted(maps.Keys(packages)), " "))
	}
	r.LibraryCallers = impact.LibraryCallers
	r.Changed, r.ChangedOmitted = api.Cut(r.Changed, maxChanged)
	r.Callers, r.CallersOmitted = api.Cut(r.Callers, maxAffected)
	r.Routes, r.RoutesOmitted = api.Cut(r.Routes, maxRoutes)
	r.Tests, r.TestsOmitted = api.Cut(r.Tests, maxTests)
}
