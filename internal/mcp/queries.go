package mcp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

const maxResults = 50

func (c *call) search(r *api.SearchReply) {
	r.Results = keep(r.Results, maxResults, &r.Omitted)
	if len(r.Results) == 0 {
		c.remark("No function of " + r.ServiceName + " matches. Try other or fewer words, part of a name, a route or a log line; or see what runs.")
		c.next(toolCall(advice.Attach, c.service))
		return
	}
	room := 3800
	if arg[int](c.args, "limit") > 0 {
		room = maxResults * maxLine
	} else {
		c.fitInto(searchRoom, part(&r.Results, &r.Omitted, 1))
	}
	writeRows(c, fmt.Sprintf("Functions of %s, best first (score, why)", r.ServiceName), r.Results, r.Omitted, room, func(f api.SearchResult) string {
		return entry(located(f.FunctionName, f.FilePath, f.LineNumber), fmt.Sprintf("%.2f", f.Score), clip(f.Reason, 80), present.If(f.Offset == nil, "only inlined"))
	})
	c.next(toolCall(advice.Context(r.Results[0].FunctionName), c.service))
}

func (c *call) functionContext(r *api.ContextReply) {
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

	c.line("Function: %s", present.Join(" ", r.Function.Title(), present.Position(r.Function.FilePath, r.Function.LineNumber)))
	c.line("Service: %s, %s", r.ServiceName, span(r.Period))
	c.lineIf("Handles: %s", present.Join(" ", strings.Join(r.Endpoints, ", "), present.When("and %d more", r.EndpointsOmitted)))
	c.lineIf("Timed: %s", performance(r.Performance))
	if r.Samples > 0 && c.on("include_metrics") {
		c.line("Sampled: %s", present.Join(", ", fmt.Sprintf("%d samples", r.Samples), present.Spent(r.CPUPct, r.WaitReason)))
	}
	c.callees(calleesHeading(r.SelfPct), r.Calls, r.CallsOmitted, calleesRoom)
	c.callees("Starts goroutines", r.Spawns, r.SpawnsOmitted, calleesRoom/4)
	writeRows(c, "Called by", r.CalledBy, r.CalledByOmitted, callersRoom, func(by api.Caller) string {
		return entry(located(by.FunctionName, by.FilePath, by.LineNumber), percentage("%s of its time", by.TimePct), present.Measured("%s calls it", by.CallFrequency), possible(by.PossibleTargets))
	})
	c.advise(&r.Recommendation)
	room := wideObjectRoom
	if c.on("include_callers") && c.on("include_callees") {
		room = contextRoom
	}
	c.fitInto(room, part(&r.Calls, &r.CallsOmitted, 4), part(&r.CalledBy, &r.CalledByOmitted, 1), part(&r.Spawns, &r.SpawnsOmitted, 1), part(&r.Endpoints, &r.EndpointsOmitted, 1))
}

func calleesHeading(selfPct *float64) string {
	return "Calls" + percentage(", with share of its wall time (%s is in no callee)", selfPct)
}

func (c *call) callPath(r *api.PathReply) {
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
		p.Steps = keep(p.Steps, maxFunctions, &left)
		if left > 0 {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the path has %d more steps; ask again from the last one shown", left))
		}
		how := cmp.Or(present.If(p.Observed, "seen in samples"), "possible by the code, not seen whole")
		writeRows(c, fmt.Sprintf("Path %d, %s", i+1, how), p.Steps, 0, 2*wideRoom, func(s api.Step) string {
			return entry(located(s.FunctionName, s.FilePath, s.LineNumber), present.When("%s call", s.Kind),
				percentage("%s of the step before", s.ContributionPct), s.Evidence, possible(s.PossibleTargets))
		})
	}
}

func (c *call) impact(r *api.ImpactReply) {
	r.Changed, r.Callers = keep(r.Changed, 5, &r.ChangedOmitted), keep(r.Callers, 12, &r.CallersOmitted)
	r.Routes, r.Tests = keep(r.Routes, 10, &r.RoutesOmitted), keep(r.Tests, 10, &r.TestsOmitted)

	c.line("In %s, the change reaches callers: %d (and %d in libraries), routes: %d, tests: %d.", r.ServiceName,
		len(r.Callers)+r.CallersOmitted, r.LibraryCallers, len(r.Routes)+r.RoutesOmitted, len(r.Tests)+r.TestsOmitted)
	c.places("Changed", r.Changed, r.ChangedOmitted)
	writeRows(c, "Callers, nearest first", r.Callers, r.CallersOmitted, wideRoom, func(by api.Affected) string {
		return entry(located(by.FunctionName, by.FilePath, by.LineNumber), fmt.Sprintf("depth %d", by.Depth), present.If(by.Depth > 1, "through "+name(by.Via)), present.If(by.Possible, "possibly"))
	})
	writeRows(c, "Routes", r.Routes, r.RoutesOmitted, wideRoom, func(route api.Route) string { return entry(route.Endpoint, name(route.FunctionName)) })
	// Half a command would run other tests than those reached.
	if len(r.TestCommand) > wideRoom {
		c.line("The command that runs the tests is too long to show; `probe impact` (a shell command) prints it.")
	} else if r.TestCommand != "" {
		c.out.WriteString("Run the tests: " + escape(r.TestCommand) + "\n")
	}
	c.fitInto(wideObjectRoom, part(&r.Callers, &r.CallersOmitted, 2), part(&r.Routes, &r.RoutesOmitted, 1), part(&r.Tests, &r.TestsOmitted, 1), part(&r.Changed, &r.ChangedOmitted, 1))
}

// services is the engine's list, cut to the size of a reply.
type services struct {
	api.ServicesReply
	ServicesOmitted int `json:"services_omitted,omitempty"`
}

func (c *call) services(r *api.ServicesReply) {
	writeRows(c, "Stored services", r.Services, 0, wideRoom/2, func(s api.Service) string {
		last := "never measured"
		if s.LastMeasured != nil {
			last = fmt.Sprintf("measured %s ago", age(*s.LastMeasured))
		}
		return entry(s.ServiceName, s.Executable, s.GoVersion, fmt.Sprintf("%d functions", s.Functions), last, present.If(s.Watched, "profiled continuously"),
			present.If(s.Hosts != nil, "on "+present.Whereabouts(0, s.Hosts)))
	})
	writeRows(c, "Running processes (give a pid or a name as service)", r.Processes, r.ProcessesOmitted, wideRoom/3, func(p api.Process) string {
		return entry(fmt.Sprintf("%d %s", p.PID, p.Name), p.Executable, p.GoVersion, present.If(p.GoVersion == "", "not Go"))
	})
	if !slices.ContainsFunc(r.Services, func(s api.Service) bool { return s.Hosts != nil }) &&
		!slices.ContainsFunc(r.Processes, func(p api.Process) bool { return p.GoVersion != "" }) {
		c.remark("No Go process that you may measure is running. Ask the user to start the service, or for its pid.")
	}
	listed := &services{ServicesReply: *r}
	c.fitInto(wideObjectRoom, part(&listed.Services, &listed.ServicesOmitted, 2), part(&listed.Processes, &listed.ProcessesOmitted, 1))
	c.reply = listed
}
