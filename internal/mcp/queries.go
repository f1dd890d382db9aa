package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

const maxResults = 50

func search(ctx context.Context, c *call) (reply, error) {
	limit := arg[int](c.args, "limit")
	r, err := api.SearchFunctions.On(ctx, c.backend, api.SearchRequest{Selection: c.selection(), Query: c.text("query"), Limit: limit})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	r.Results = keep(r.Results, maxResults, &r.Omitted)
	if len(r.Results) == 0 {
		c.remark("No function of "+r.ServiceName+" matches. Try other or fewer words, part of a name, a route or a log line; or see what runs.",
			suggest(profileTool, "service", c.service))
		return r, nil
	}
	room := 3800
	if limit > 0 {
		room = maxResults * maxLine
	} else {
		c.fitInto(searchRoom, part(&r.Results, &r.Omitted, 1))
	}
	c.rows(fmt.Sprintf("Functions of %s, best first (score, why)", r.ServiceName), len(r.Results), r.Omitted, room, func(i int) string {
		f := r.Results[i]
		return entry(located(f.FunctionName, f.FilePath, f.LineNumber), fmt.Sprintf("%.2f", f.Score), clip(f.Reason, 80), flag(f.Offset == nil, "only inlined"))
	})
	c.next(suggest(contextTool, "service", c.service, "function", name(r.Results[0].FunctionName)))
	return r, nil
}

func functionContext(ctx context.Context, c *call) (reply, error) {
	r, err := api.GetFunctionContext.On(ctx, c.backend, api.ContextRequest{Selection: c.selection(), Function: c.text("function")})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	// What was not asked for is null, since an empty list would say that there is none.
	calleesRoom, callersRoom := 2400, 900
	if !c.on("include_callers") {
		r.CalledBy, r.CalledByOmitted, calleesRoom = nil, 0, wideRoom
	}
	if !c.on("include_callees") {
		r.Calls, r.CallsOmitted, r.Spawns, r.SpawnsOmitted, r.SelfPct, callersRoom = nil, 0, nil, 0, nil, wideRoom
	}
	if !c.on("include_metrics") {
		r.Performance = api.Performance{}
	}

	c.line("Function: %s", join(" ", r.Function.Title(), position(r.Function.FilePath, r.Function.LineNumber)))
	c.line("Service: %s, %s", r.ServiceName, span(r.Period))
	if len(r.Endpoints) > 0 {
		c.line("Handles: %s", join(" ", strings.Join(r.Endpoints, ", "), when("and %d more", r.EndpointsOmitted)))
	}
	if timed := performance(r.Performance); timed != "" {
		c.line("Timed: %s", timed)
	}
	if r.Samples > 0 && c.on("include_metrics") {
		c.line("Sampled: %s", join(", ", fmt.Sprintf("%d samples", r.Samples), present.Spent(r.CPUPct, r.WaitReason)))
	}
	c.callees(calleesHeading(r.SelfPct), r.Calls, r.CallsOmitted, calleesRoom)
	c.callees("Starts goroutines", r.Spawns, r.SpawnsOmitted, calleesRoom/4)
	c.rows("Called by", len(r.CalledBy), r.CalledByOmitted, callersRoom, func(i int) string {
		by, frequency := r.CalledBy[i], ""
		if by.CallFrequency != nil {
			frequency = *by.CallFrequency + " calls it"
		}
		return entry(located(by.FunctionName, by.FilePath, by.LineNumber), percentage("%s of its time", by.TimePct), frequency, possible(by.PossibleTargets))
	})
	c.advise(r, &r.Recommendation)
	room := wideObjectRoom
	if c.on("include_callers") && c.on("include_callees") {
		room = contextRoom
	}
	c.fitInto(room, part(&r.Calls, &r.CallsOmitted, 4), part(&r.CalledBy, &r.CalledByOmitted, 1), part(&r.Spawns, &r.SpawnsOmitted, 1), part(&r.Endpoints, &r.EndpointsOmitted, 1))
	return r, nil
}

func calleesHeading(selfPct *float64) string {
	return "Calls" + percentage(", with share of its wall time (%s is in no callee)", selfPct)
}

func callPath(ctx context.Context, c *call) (reply, error) {
	r, err := api.FindCallPath.On(ctx, c.backend, api.PathRequest{Selection: c.selection(), From: c.text("from"), To: c.text("to")})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	c.line("Service: %s, %s", r.ServiceName, span(r.Period))
	if n := r.Neighbours; n != nil {
		c.remark(fmt.Sprintf("No call path leads from %s to %s. A channel or a queue may link them; try again from or to one of their neighbours.", name(n.From.FunctionName), name(n.To.FunctionName)))
		for _, end := range []api.Surroundings{n.From, n.To} {
			c.places("Callees of "+name(end.FunctionName), end.Calls, end.CallsOmitted)
			c.places("Callers of "+name(end.FunctionName), end.CalledBy, end.CalledByOmitted)
		}
	}
	for i := range r.Paths {
		p, left := &r.Paths[i], 0
		if p.Steps = keep(p.Steps, maxFunctions, &left); left > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the path has %d more steps; ask again from the last one shown", left))
		}
		how := map[bool]string{true: "seen in samples", false: "possible by the code, not seen whole"}[p.Observed]
		c.rows(fmt.Sprintf("Path %d, %s", i+1, how), len(p.Steps), 0, 2*wideRoom, func(i int) string {
			s := p.Steps[i]
			return entry(located(s.FunctionName, s.FilePath, s.LineNumber), when("%s call", s.Kind),
				percentage("%s of the step before", s.ContributionPct), s.Evidence, possible(s.PossibleTargets))
		})
	}
	return r, nil
}

func impact(ctx context.Context, c *call) (reply, error) {
	r, err := api.GetImpact.On(ctx, c.backend, api.ImpactRequest{Selection: c.selection(), Function: c.text("function"), Files: arg[[]string](c.args, "files")})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	r.Changed, r.Callers = keep(r.Changed, 5, &r.ChangedOmitted), keep(r.Callers, 12, &r.CallersOmitted)
	r.Routes, r.Tests = keep(r.Routes, 10, &r.RoutesOmitted), keep(r.Tests, 10, &r.TestsOmitted)

	c.line("In %s, the change reaches callers: %d (and %d in libraries), routes: %d, tests: %d.", r.ServiceName,
		len(r.Callers)+r.CallersOmitted, r.LibraryCallers, len(r.Routes)+r.RoutesOmitted, len(r.Tests)+r.TestsOmitted)
	c.places("Changed", r.Changed, r.ChangedOmitted)
	c.rows("Callers, nearest first", len(r.Callers), r.CallersOmitted, wideRoom, func(i int) string {
		by := r.Callers[i]
		return entry(located(by.FunctionName, by.FilePath, by.LineNumber), fmt.Sprintf("depth %d", by.Depth), flag(by.Depth > 1, "through "+name(by.Via)), flag(by.Possible, "possibly"))
	})
	c.rows("Routes", len(r.Routes), r.RoutesOmitted, wideRoom, func(i int) string { return entry(r.Routes[i].Endpoint, name(r.Routes[i].FunctionName)) })
	// Half a command would run other tests than those reached.
	if len(r.TestCommand) > wideRoom {
		c.line("The command that runs the tests is too long to show; `probe impact` (a shell command) prints it.")
	} else if r.TestCommand != "" {
		c.out.WriteString("Run the tests: " + inert(r.TestCommand) + "\n")
	}
	c.fitInto(wideObjectRoom, part(&r.Callers, &r.CallersOmitted, 2), part(&r.Routes, &r.RoutesOmitted, 1), part(&r.Tests, &r.TestsOmitted, 1), part(&r.Changed, &r.ChangedOmitted, 1))
	return r, nil
}

// services is the engine's list, cut to the size of a reply.
type services struct {
	api.ServicesReply
	ServicesOmitted int `json:"services_omitted,omitempty"`
}

func listServices(ctx context.Context, c *call) (reply, error) {
	r, err := api.ListServices.On(ctx, c.backend, api.ServicesRequest{Processes: true})
	if err != nil {
		return nil, err
	}
	c.rows("Stored services", len(r.Services), 0, wideRoom/2, func(i int) string {
		s, last := r.Services[i], "never measured"
		if s.LastMeasured != nil {
			last = fmt.Sprintf("measured %s ago", max(time.Since(*s.LastMeasured), 0).Round(time.Second))
		}
		return entry(s.ServiceName, s.Executable, s.GoVersion, fmt.Sprintf("%d functions", s.Functions), last, flag(s.Watched, "profiled continuously"),
			flag(s.Hosts != nil, "on "+present.Whereabouts(0, s.Hosts)))
	})
	c.rows("Running processes (give a pid or a name as service)", len(r.Processes), r.ProcessesOmitted, wideRoom/3, func(i int) string {
		p := r.Processes[i]
		return entry(fmt.Sprintf("%d %s", p.PID, p.Name), p.Executable, p.GoVersion, flag(p.GoVersion == "", "not Go"))
	})
	if !slices.ContainsFunc(r.Services, func(s api.Service) bool { return s.Hosts != nil }) &&
		!slices.ContainsFunc(r.Processes, func(p api.Process) bool { return p.GoVersion != "" }) {
		c.remark("No Go process that you may measure is running. Ask the user to start the service, or for its pid.")
	}
	listed := &services{ServicesReply: *r}
	c.fitInto(wideObjectRoom, part(&listed.Services, &listed.ServicesOmitted, 2), part(&listed.Processes, &listed.ProcessesOmitted, 1))
	return listed, nil
}
