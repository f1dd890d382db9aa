package query

import (
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

func init() { registerView(api.FindCallPath, callPaths) }

const (
	maxPaths      = 3
	maxPathSteps  = 48 // in all paths together, unless the first alone has more
	maxNeighbours = 8  // of each kind, at each end
)

// callPaths finds call paths. Of the functions that an ambiguous name may mean, it
// takes those that connect.
func callPaths(v *view.View, req api.PathRequest, reply *api.PathReply) error {
	reply.Paths = []api.Path{}
	g, err := v.MeasuredGraph()
	if err != nil {
		return err
	}
	var ends [2][]discovery.Match
	var functions [2][]int32
	for i, typed := range []string{req.From, req.To} {
		if ends[i], err = discovery.ResolveAll(g.Functions, v.Own.Package, typed); err != nil {
			return err
		}
		for _, match := range ends[i] {
			functions[i] = append(functions[i], match.Functions...)
		}
	}
	reply.ServiceName, reply.Period = v.Service, v.Period(g.Profile.From, g.Profile.To)
	steps := 0
	for _, path := range g.Paths(functions[0], functions[1], maxPaths) {
		steps += len(path.Links) + 1
		if steps <= maxPathSteps || len(reply.Paths) == 0 {
			reply.Paths = append(reply.Paths, describePath(g, path))
		}
	}
	outcome := "the paths show those that connect"
	if len(reply.Paths) == 0 {
		outcome = "none of them connects"
	}
	for i, typed := range []string{req.From, req.To} {
		if len(ends[i]) > 1 {
			reply.Warn("%q may mean %d functions, such as %s; %s", typed, len(ends[i]), ends[i][0].Name, outcome)
		}
	}
	if len(reply.Paths) == 0 {
		reply.Neighbours = &api.Neighbours{From: surroundings(g, ends[0][0]), To: surroundings(g, ends[1][0])}
		if len(g.Paths(functions[1], functions[0], 1)) > 0 {
			reply.Warn("there is a path the other way: %v", advice.Path(req.To, req.From))
		}
	}
	return nil
}

func describePath(g *view.MeasuredGraph, path discovery.Path) api.Path {
	out := api.Path{Observed: path.Observed, Steps: []api.Step{{Place: api.PlaceOf(g.Functions[path.Links[0].From])}}}
	for _, l := range path.Links {
		step := api.Step{Place: api.PlaceOf(g.Functions[l.To]), Kind: kindNames[l.Static.Kind], CallLine: int(l.Static.Line), Evidence: api.Static}
		if l.Measured {
			caller := g.Functions[l.From].Name
			callees := report.GatherCalls(g.Functions, func(name string) bool { return name == caller }, g.Profile, g.Timings).Callees()
			// A call that only outer levels of a recursion made has no share.
			step.Evidence = api.Sampled
			if i := slices.IndexFunc(callees, func(c api.Callee) bool { return c.FunctionName == step.FunctionName }); i >= 0 && callees[i].Evidence != api.Static {
				step.Evidence, step.ContributionPct = callees[i].Evidence, callees[i].ContributionPct
			}
		} else if l.Static.Targets > 1 {
			step.PossibleTargets = int(l.Static.Targets)
		}
		out.Steps = append(out.Steps, step)
	}
	return out
}

var kindNames = map[static.EdgeKind]string{
	static.Direct: "direct", static.Inline: "inline", static.Interface: "interface",
	static.FuncValue: "func value", static.Go: "go", static.Defer: "defer",
}

func surroundings(g *view.MeasuredGraph, match discovery.Match) api.Surroundings {
	places := func(functions []int32) ([]api.Place, int) {
		functions, omitted := api.Cut(functions, maxNeighbours)
		out := []api.Place{}
		for _, f := range functions {
			out = append(out, api.PlaceOf(g.Functions[f]))
		}
		return out, omitted
	}
	s := api.Surroundings{FunctionName: match.Name}
	callers, callees := g.Neighbours(match.Functions)
	s.CalledBy, s.CalledByOmitted = places(callers)
	s.Calls, s.CallsOmitted = places(callees)
	return s
}
