package query

import (
	"cmp"
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

func init() { registerView(api.GetFunctionContext, functionContext) }

// The most rows of each kind in a reply. With its callees, they stay under 50.
const maxCallers, maxSpawns, maxEndpoints, maxGenericNames = 15, 8, 10, 3

func functionContext(v *view.View, req api.ContextRequest, reply *api.ContextReply) error {
	functions, err := v.Functions()
	if err != nil {
		return err
	}
	profile, timings, err := v.Measured()
	if err != nil {
		return err
	}
	functions, match, indexed, err := discovery.ResolveAnywhere(functions, profile, v.Own, req.Function)
	if err != nil {
		return err
	}
	var edges []static.Edge
	var routes []static.Route
	if indexed {
		if edges, err = v.EdgesOf(match.Functions); err != nil {
			return err
		}
		if routes, err = v.Routes(); err != nil {
			return err
		}
	}
	for _, route := range routes {
		if slices.Contains(match.Functions, route.Handler) {
			reply.Endpoints = append(reply.Endpoints, report.EndpointOf(route))
		}
	}
	reply.Endpoints, reply.EndpointsOmitted = api.Cut(reply.Endpoints, maxEndpoints)
	reply.ServiceName, reply.Period = v.Service, v.Period(profile.From, profile.To)
	fillContext(reply, v.Own, functions, match, v.StaticEdges(edges), profile, timings)
	reply.Recommendation = reply.Recommend(adviseContext(reply, v, timeableAround(reply, functions, match), profile.Measured > 0))
	return nil
}

func fillContext(r *api.ContextReply, own discovery.Own, functions []static.Function, match discovery.Match,
	edges []static.Edge, profile *callgraph.Profile, timings []callgraph.Timing) {
	f := functions[match.Functions[0]]
	f.Name = match.Name
	r.Function = api.FunctionDetail{
		Function: api.FunctionOf(r.ServiceName, f), PackageName: f.Package,
		IsExported: f.Flags&static.Exported != 0, HasDWARF: f.Flags&static.HasDWARF != 0,
	}
	for _, id := range match.Functions {
		if instance := functions[id]; instance.Name != match.Name && instance.Flags&static.Native == 0 {
			r.Function.Instances = append(r.Function.Instances, instance.Name)
		}
	}
	r.Function.Instances, r.Function.InstancesOmitted = api.Cut(r.Function.Instances, maxGenericNames)

	matches := discovery.Matcher(functions, match)
	known := report.GatherCalls(functions, matches, profile, timings)
	// A function that runs for moments can be missed by every pass of the wall sampler.
	if total := &known.Sampled.Total; total.Wall.Count == 0 && total.CPU.Count > 0 {
		known.Kind = callgraph.CPU
	}
	known.Own = own
	if known.Timing.Measured > 0 {
		// The period takes in the timing too.
		r.From, r.To = callgraph.Earlier(cmp.Or(r.From, known.Timing.From), known.Timing.From), callgraph.Later(r.To, known.Timing.To)
	}
	var incoming []static.Edge
	var started []static.Function
	for _, edge := range edges {
		callee := functions[edge.Callee]
		if matches(callee.Name) {
			incoming = append(incoming, edge)
		}
		if !matches(functions[edge.Caller].Name) {
			continue
		}
		known.Edges = append(known.Edges, edge)
		if edge.Kind == static.Go {
			started = append(started, callee)
		}
	}
	r.Calls, r.CallsOmitted = api.Cut(known.Callees(), report.MaxCallees)
	r.Spawns, r.SpawnsOmitted = api.Cut(spawned(started, functions, profile, own, matches), maxSpawns)
	r.CalledBy, r.CalledByOmitted = api.Cut(callers(known, incoming, timings, matches), maxCallers)
	r.SelfPct, r.Performance = known.SelfPct(), report.PerformanceOf(known.Timing)
	r.Samples, r.CPUSamples = known.Sampled.Total.Of(known.Kind).Count, known.Sampled.Total.CPU.Count
	r.CPUPct, r.WaitReason = report.TimeSplit(&known.Sampled.Total)
}

// spawned merges the goroutines that a function can start with those that it was
// seen to wait for, whose share is that of its time which they made it wait.
func spawned(started, functions []static.Function, p *callgraph.Profile, own discovery.Own, matches func(string) bool) []api.Callee {
	rows := map[string]*api.Callee{}
	for _, f := range started {
		rows[f.Name] = &api.Callee{FunctionName: f.Name, FilePath: f.File, LineNumber: f.Line, CallType: api.StaticCall, Evidence: api.Static}
	}
	through, spawns := discovery.Through(p, own)
	awaited := through.Filter(func(s *callgraph.Sample) bool { return int(s.Stack) >= len(p.Stacks) }).Breakdown(matches)
	whole := p.Breakdown(matches).Total
	for pair := range spawns {
		if seen := awaited.Callees[pair[1]]; seen != nil && matches(pair[0]) {
			f := discovery.Lookup(functions, pair[1])
			c := &api.Callee{FunctionName: f.Name, FilePath: f.File, LineNumber: f.Line, CallType: api.DynamicCall}
			if slices.ContainsFunc(started, func(s static.Function) bool { return s.Name == f.Name }) {
				c.CallType = api.BothCalls
			}
			report.SetSampled(c, &seen.Usage, &whole, callgraph.Wall)
			rows[f.Name] = c
		}
	}
	return report.SortRows(rows, func(a, b api.Callee) int { return cmp.Compare(b.Share(), a.Share()) })
}

// callers merges static, sampled and timed callers, the one with most time first.
func callers(known *report.Calls, incoming []static.Edge, timings []callgraph.Timing, matches func(string) bool) []api.Caller {
	rows := map[string]*api.Caller{}
	row := func(name string) *api.Caller {
		if rows[name] == nil {
			f := discovery.Lookup(known.Functions, name)
			rows[name] = &api.Caller{FunctionName: name, FilePath: f.File}
		}
		return rows[name]
	}
	for _, edge := range incoming {
		c := row(known.Functions[edge.Caller].Name)
		c.LineNumber, c.PossibleTargets = int(edge.Line), report.FewestTargets(c.PossibleTargets, edge)
	}
	for name, seen := range known.Sampled.Callers {
		pct, _, ok := seen.Wall.Share(&known.Sampled.Total.Wall)
		c := row(name)
		c.LineNumber, c.TimePct = seen.Frame.Line, api.FigureIf(pct, ok && seen.Wall.Count > 0)
	}

	returned, within := map[string]int64{}, map[string]int64{}
	for _, t := range timings {
		if len(t.Time) > 0 {
			returned[t.Function] += t.Latency.Total()
		}
		for _, c := range t.Callees {
			if matches(c.Function) && !c.Inlined {
				within[t.Function] += c.Within
			}
		}
	}
	for name, n := range within {
		if c := row(name); returned[name] > 0 {
			c.CallFrequency = new(frequency(float64(n) / float64(returned[name])))
		}
	}

	for _, c := range rows {
		if c.PossibleTargets == 1 || c.TimePct != nil || c.CallFrequency != nil {
			c.PossibleTargets = 0
		}
	}
	return report.SortRows(rows, func(a, b api.Caller) int {
		return cmp.Or(
			cmp.Compare(*cmp.Or(b.TimePct, new(-1.0)), *cmp.Or(a.TimePct, new(-1.0))),
			cmp.Compare(known.Rank(a.FunctionName, a.PossibleTargets), known.Rank(b.FunctionName, b.PossibleTargets)))
	})
}

// frequency puts into a word the fraction of a caller's calls that made some call.
func frequency(fraction float64) string {
	const always, sometimes = 0.95, 0.05 // the least fraction for each word
	switch {
	case fraction >= always:
		return "always"
	case fraction >= sometimes:
		return "sometimes"
	}
	return "rarely"
}

// isOwn reports whether a callee is the service's. One without a file is a library's, or
// else in a stripped program, where there is little to go on to.
func isOwn(c api.Callee, own discovery.Own) bool {
	return c.FilePath != "" && own.Named(c.FunctionName, c.FilePath)
}

// timeableAround returns the function if it can be timed, or else a caller that can
// be, or "".
func timeableAround(r *api.ContextReply, functions []static.Function, match discovery.Match) string {
	if slices.ContainsFunc(match.Functions, func(id int32) bool { return discovery.Timeable(functions[id]) }) {
		return match.Name
	}
	for _, c := range r.CalledBy {
		if discovery.Timeable(discovery.Lookup(functions, c.FunctionName)) {
			return c.FunctionName
		}
	}
	return ""
}

// adviseContext says what to do next. toTime is from timeableAround, and measured says
// whether the view has any samples.
func adviseContext(r *api.ContextReply, v *view.View, toTime string, measured bool) advice.Text {
	name := r.Function.FunctionName
	timing := func(purpose string) advice.Text {
		switch {
		case toTime == name:
			return advice.Textf("%s with %v.", purpose, advice.TraceCallees(name))
		case toTime != "":
			return advice.Textf("It cannot be timed itself, but its caller can: %v.", advice.TraceCallees(toTime))
		case len(r.CalledBy) > 0:
			return advice.Textf("Go on with its caller: %v.", advice.Context(r.CalledBy[0].FunctionName))
		}
		return advice.Textf("See the whole with %v.", advice.FlameGraph)
	}
	var top api.Callee
	if len(r.Calls) > 0 {
		top = r.Calls[0]
	}
	if len(r.Spawns) > 0 && r.Spawns[0].Share() > 0 && !isOwn(top, v.Own) && 2*r.Spawns[0].Share() > top.Share() {
		child := r.Spawns[0]
		return advice.Textf("It spends %.0f%% of its time waiting for the goroutine %s. Go on with %v.",
			child.Share(), dwarf.ShortName(child.FunctionName), advice.Context(child.FunctionName))
	}
	switch mostlySelf := r.SelfPct != nil && *r.SelfPct >= top.Share(); {
	case mostlySelf && r.CPUPct != nil && *r.CPUPct < *r.SelfPct/2 && r.WaitReason != "":
		return advice.Textf("%.0f%% of its time is its own, and it mostly waits (%s). %v", *r.SelfPct, r.WaitReason, timing("Time each call"))
	case mostlySelf:
		return advice.Textf("%.0f%% of its time is in its own instructions. See which lines with %v and `go tool pprof`.", *r.SelfPct, advice.CPUProfile(name))
	case top.Share() >= 0:
		next := timing("Time each call")
		if isOwn(top, v.Own) {
			next = advice.Textf("Go on with %v.", advice.Context(top.FunctionName))
		}
		spent := present.InBrackets(present.Spent(top.CPUPct, top.WaitReason))
		return advice.Textf("%s takes %.0f%% of its time%s. %v", dwarf.ShortName(top.FunctionName), top.Share(), spent, next)
	case r.Samples > 0:
		return advice.Textf("Its samples are all in its own instructions. See which lines with %v and `go tool pprof`.", advice.CPUProfile(name))
	case measured:
		return advice.Textf("No sample fell in it, so it is rarely called or very quick. %v", timing("Count its calls"))
	case !v.Since.IsZero():
		return advice.Textf("Nothing was measured in that time, so these are static edges only. Give an earlier %v, or measure with %v.", advice.Since, advice.Attach)
	}
	return advice.Textf("These are static edges only. Measure the service with %v.", advice.Attach)
}
