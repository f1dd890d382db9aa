package report

import (
	"slices"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/redact"
	"github.com/probe/probe/internal/uprobe"
)

// The most rows of each kind in a function's result.
const maxErrorKinds, maxListedInstances = 20, 10

// Trace gives the result of each function that the run timed.
func (o *Run) Trace() *api.TraceReply {
	reply := &api.TraceReply{ServiceName: o.Measurement.Service, PID: o.Measurement.PID, Hosts: o.Hosts, Period: o.Period(), Notes: o.Notes}
	reply.Results = o.traceResults(&reply.Notes)
	return reply
}

// Session gives the result so far of a run that times one function.

func (o *Run) Session() *api.SessionReply {
	reply := &api.SessionReply{ServiceName: o.Measurement.Service, Period: o.Period(), Notes: o.Notes.Clone()}
	if results := o.traceResults(&reply.Notes); len(results) > 0 {
		reply.TraceResult = results[0]
	} else {
		reply.SessionID, reply.Function, reply.Status = o.SessionID, o.Timed[0].Name, "stopped"
	}
	return reply
}

// Summarise returns a result with only its counts and latency.
func (o *Run) Summarise(r *uprobe.Result) api.TraceResult {
	out := api.TraceResult{SessionID: o.SessionID, Function: r.Function, Status: "stopped", StopReason: r.Stop.Reason}
	switch r.Stop.Cause {
	case 0:
		out.Status = "active"
	case uprobe.Expired:
		out.Status = "expired"
	}
	out.Statistics = api.Statistics{
		TotalCalls: r.Calls, UnfinishedCalls: r.Unfinished, InFlightCalls: r.InFlight, LostEvents: r.Lost,
		TimedCalls: r.Latency.Total(), MatchingCalls: r.Matching, UntimedCalls: r.Untimed,
		Performance: PerformanceOf(&r.Timing), MaxLatencyMs: api.Millis(r.Max, len(r.Latency) > 0),
		MeasuredMs: api.InMillis(r.Measured), ProbeCostMs: api.InMillis(r.Cost),
	}
	if r.Checked > 0 {
		out.Statistics.ErrorCalls = new(r.Errors)
	}
	return out
}

// traceResults returns the results in full, and passes their warnings on.
func (o *Run) traceResults(notes *api.Notes) (results []api.TraceResult) {
	for i := range o.Results {
		r, f := &o.Results[i], o.Timed[i]
		out := o.Summarise(r)
		out.Histogram, out.Calls, out.SlowOutliers = Buckets(r.Latency), []api.Callee{}, []api.Outlier{}
		if p := o.Samples.Profile(); o.Sampled {
			known := GatherCalls(f.Functions, f.Matches, p, []callgraph.Timing{r.Timing})
			known.Edges = f.edges
			measured := slices.DeleteFunc(known.Callees(), func(c api.Callee) bool { return c.Evidence == api.Static })
			out.Calls, out.CallsOmitted = api.Cut(measured, MaxCallees)
			out.SelfPct = known.SelfPct()
		}
		for _, kind := range r.ErrorKinds {
			out.Errors = append(out.Errors, api.ErrorCount{Error: ErrorOf(kind.Error).StandingFor(kind.Count), Count: kind.Count})
		}
		out.Errors, out.ErrorsOmitted = api.Cut(out.Errors, maxErrorKinds)
		for _, slow := range r.Outliers {
			outlier := outlierOf(slow)
			outlier.Host = o.OutlierHosts[slow.Start.UnixNano()]
			out.SlowOutliers = append(out.SlowOutliers, outlier)
		}
		out.Instances, out.InstancesOmitted = api.Cut(o.Instances[r.Function], maxListedInstances)
		notes.AddWarnings(api.Notes{Warnings: r.Warnings, Advice: r.Advice})
		if r.Calls == 0 && r.Stop.Cause != uprobe.OverBudget {
			notes.Warn("no call of %s began while it was timed; send the service some load, or time it for longer", r.Function)
		}
		if r.Checked == 0 && len(r.Latency) > 0 && f.guessesErrors {
			notes.Warn("if %s returns errors, they were not counted: without DWARF, its result could not be shown to be an error", r.Function)
		}
		if r.Lost > 0 {
			notes.Warn("%d events of %s were lost because a kernel table was full; its count of calls is still exact", r.Lost, r.Function)
		}
		results = append(results, out)
	}
	return results
}

// ErrorOf describes an error value. It masks the text again, since that may come from
// an agent of an older release.
func ErrorOf(e goruntime.Error) api.Error {
	return api.Error{ErrorType: e.Type, IsSentinel: e.IsSentinel, Sentinel: e.Sentinel, Text: redact.Text(e.Text)}
}

func outlierOf(o uprobe.Outlier) api.Outlier {
	out := api.Outlier{DurationMs: api.InMillis(o.Duration), Timestamp: o.Start, Goroutine: o.Goroutine, Thread: o.Thread, Stack: []api.StackFrame{}}
	for _, f := range o.Callers {
		out.Stack = append(out.Stack, api.StackFrame{FunctionName: f.Function, FilePath: f.File, LineNumber: f.Line})
	}
	for _, c := range o.Callees {
		out.Calls = append(out.Calls, api.OutlierCall{FunctionName: c.Function, Inlined: c.Inlined, Calls: c.Calls, DurationMs: api.InMillis(c.Duration)})
	}
	if o.Error != nil {
		out.Error = new(ErrorOf(*o.Error))
	}
	for _, v := range o.Args {
		out.Args = append(out.Args, api.Value(v))
	}
	for _, v := range o.Results {
		out.Results = append(out.Results, api.Value(v))
	}
	return out
}
