package query

import (
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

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
