package engine

import (
	"context"
	"slices"

	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
)

const (
	maxPaths      = 3
	maxPathSteps  = 48 // in all paths together, unless the first alone has more
	maxNeighbours = 8  // of each kind, at each end
)

// PathRequest asks how one function comes to call another.
type PathRequest struct {
	Selection
	From string `json:"from"`
	To   string `json:"to"`
}

// Place is a function and where it is declared.
type Place struct {
	FunctionName string `json:"function_name"`
	FilePath     string `json:"file_path"`
	LineNumber   int    `json:"line_number,omitempty"`
}

func placeOf(f static.Function) Place { return Place{f.Name, f.File, f.Line} }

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

// Path is a chain of calls.
type Path struct {
	// Observed means that sampled stacks held this very chain.
	Observed bool   `json:"observed"`
	Steps    []Step `json:"steps"`
}

// Surroundings is the nearest functions on both sides of one.
type Surroundings struct {
	FunctionName    string  `json:"function_name"`
	CalledBy        []Place `json:"called_by"`
	CalledByOmitted int     `json:"called_by_omitted,omitempty"`
	Calls           []Place `json:"calls"`
	CallsOmitted    int     `json:"calls_omitted,omitempty"`
}

// Neighbours is the surroundings of both ends of a path that does not exist.
type Neighbours struct {
	From Surroundings `json:"from"`
	To   Surroundings `json:"to"`
}

// PathReply has the best paths first.
type PathReply struct {
	ServiceName string `json:"service_name"`
	Period
	Paths      []Path      `json:"paths"`
	Neighbours *Neighbours `json:"neighbours,omitempty"`
	Notes
}

// Path finds call paths. Of the functions that an ambiguous name may mean, it
// takes those that connect.
func (e *Engine) Path(ctx context.Context, req PathRequest) (*PathReply, error) {
	if err := e.checkDiscovery(); err != nil {
		return nil, err
	}
	reply := &PathReply{Paths: []Path{}}
	return reply, e.readFresh(ctx, req.Selection, &reply.Notes, func(v *view) error {
		g, err := v.graph()
		if err != nil {
			return err
		}
		var ends [2][]discovery.Match
		var functions [2][]int32
		for i, typed := range []string{req.From, req.To} {
			if ends[i], err = discovery.ResolveAll(g.Functions, v.own.Package, typed); err != nil {
				return err
			}
			for _, match := range ends[i] {
				functions[i] = append(functions[i], match.Functions...)
			}
		}
		reply.ServiceName, reply.Period = v.service, Period{v.build.ID, g.profile.From, g.profile.To}
		steps := 0
		for _, path := range g.Paths(functions[0], functions[1], maxPaths) {
			if steps += len(path.Links) + 1; steps <= maxPathSteps || len(reply.Paths) == 0 {
				reply.Paths = append(reply.Paths, g.describePath(path))
			}
		}
		for i, typed := range []string{req.From, req.To} {
			if len(ends[i]) > 1 {
				reply.warn("%q may mean %d functions, such as %s; %s", typed, len(ends[i]), ends[i][0].Name,
					map[bool]string{true: "the paths show those that connect", false: "none of them connects"}[len(reply.Paths) > 0])
			}
		}
		if len(reply.Paths) == 0 {
			reply.Neighbours = &Neighbours{g.surroundings(ends[0][0]), g.surroundings(ends[1][0])}
			if len(g.Paths(functions[1], functions[0], 1)) > 0 {
				reply.warn("there is a path the other way: `probe path %s %s`", quoted(req.To), quoted(req.From))
			}
		}
		return nil
	})
}

func (g *measuredGraph) describePath(path discovery.Path) Path {
	out := Path{Observed: path.Observed, Steps: []Step{{Place: placeOf(g.Functions[path.Links[0].From])}}}
	for _, l := range path.Links {
		step := Step{Place: placeOf(g.Functions[l.To]), Kind: kindName(l.Static.Kind), CallLine: int(l.Static.Line), Evidence: Static}
		if l.Measured {
			caller := g.Functions[l.From].Name
			callees := gather(g.Functions, func(name string) bool { return name == caller }, g.profile, g.timings).callees()
			// A call that only outer levels of a recursion made has no share.
			step.Evidence = Sampled
			if i := slices.IndexFunc(callees, func(c Callee) bool { return c.FunctionName == step.FunctionName }); i >= 0 && callees[i].Evidence != Static {
				step.Evidence, step.ContributionPct = callees[i].Evidence, callees[i].ContributionPct
			}
		} else if l.Static.Targets > 1 {
			step.PossibleTargets = int(l.Static.Targets)
		}
		out.Steps = append(out.Steps, step)
	}
	return out
}

func kindName(kind static.EdgeKind) string {
	return map[static.EdgeKind]string{
		static.Direct: "direct", static.Inline: "inline", static.Interface: "interface",
		static.FuncValue: "func value", static.Go: "go", static.Defer: "defer",
	}[kind]
}

func (g *measuredGraph) surroundings(match discovery.Match) Surroundings {
	places := func(functions []int32) ([]Place, int) {
		functions, omitted := cut(functions, maxNeighbours)
		out := []Place{}
		for _, f := range functions {
			out = append(out, placeOf(g.Functions[f]))
		}
		return out, omitted
	}
	s := Surroundings{FunctionName: match.Name}
	callers, callees := g.Neighbours(match.Functions)
	s.CalledBy, s.CalledByOmitted = places(callers)
	s.Calls, s.CallsOmitted = places(callees)
	return s
}
