package report

import (
	"slices"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/redact"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// The most rows of each kind in a function's result.
const maxErrorKinds, maxListedInstances = 20, 10

// Trace gives the result of each function that the run timed.
func (run *Run) Trace() *api.TraceReply {
	reply := &api.TraceReply{ServiceName: run.Measurement.Service, PID: run.Measurement.PID, Hosts: run.Hosts, Period: run.Period(), Notes: run.Notes}
	reply.Results = run.traceResults(&reply.Notes)
	return reply
}

// Session gives the result so far of a run that times one function.
func (run *Run) Session() *api.SessionReply {
	reply := &api.SessionReply{ServiceName: run.Measurement.Service, Period: run.Period(), Notes: run.Notes.Clone()}
	if results := run.traceResults(&reply.Notes); len(results) > 0 {
		reply.TraceResult = results[0]
	} else {
		reply.SessionID, reply.Function, reply.Status = run.SessionID, run.Timed[0].Name, api.Stopped
	}
	return reply
}

// Summarise returns a result with only its counts and latency.
func (run *Run) Summarise(r *uprobe.Result) api.TraceResult {
	out := api.TraceResult{SessionID: run.SessionID, Function: r.Function, Status: api.Stopped, StopReason: r.Stop.Reason}
	switch r.Stop.Cause {
	case 0:
		out.Status = api.Active
	case uprobe.Expired:
		out.Status = api.Expired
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
func (run *Run) traceResults(notes *api.Notes) (results []api.TraceResult) {
	for i := range run.Results {
		r, f := &run.Results[i], run.Timed[i]
		out := run.Summarise(r)
		out.Histogram, out.Calls, out.SlowOutliers = Buckets(r.Latency), []api.Callee{}, []api.Outlier{}
		if p := run.Samples.Profile(); run.Sampled {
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
			out.SlowOutliers = append(out.SlowOutliers, run.outlier(slow))
		}
		out.Instances, out.InstancesOmitted = api.Cut(run.Instances[r.Function], maxListedInstances)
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

// SlowCallOf returns what may be stored of one of a function's outliers. That leaves out the
// values which were read from the target's memory.
func SlowCallOf(function string, slow uprobe.Outlier) store.SlowCall {
	call := store.SlowCall{Function: function, Start: slow.Start, Duration: slow.Duration, Goroutine: slow.Goroutine}
	for _, f := range slow.Callers {
		call.Callers = append(call.Callers, store.CallSite{Function: f.Function, File: f.File, Line: f.Line})
	}
	for _, callee := range slow.Callees {
		call.Callees = append(call.Callees, store.CalleeTime(callee))
	}
	if slow.Error != nil {
		call.ErrorType = slow.Error.Type
	}
	return call
}

// OutlierOf describes a stored call.
func OutlierOf(call store.SlowCall) api.Outlier {
	out := api.Outlier{DurationMs: api.InMillis(call.Duration), Timestamp: call.Start, Goroutine: call.Goroutine, Stack: []api.StackFrame{}}
	for _, f := range call.Callers {
		out.Stack = append(out.Stack, api.StackFrame{FunctionName: f.Function, FilePath: f.File, LineNumber: f.Line})
	}
	for _, c := range call.Callees {
		out.Calls = append(out.Calls, api.OutlierCall{FunctionName: c.Function, Inlined: c.Inlined, Calls: c.Calls, DurationMs: api.InMillis(c.Duration)})
	}
	if call.ErrorType != "" {
		out.Error = &api.Error{ErrorType: call.ErrorType}
	}
	return out
}

// outlier is OutlierOf with all that only the run itself has.
func (run *Run) outlier(slow uprobe.Outlier) api.Outlier {
	out := OutlierOf(SlowCallOf("", slow))
	out.Thread, out.Host = slow.Thread, run.OutlierHosts[slow.Start.UnixNano()]
	if slow.Error != nil {
		out.Error = new(ErrorOf(*slow.Error))
	}
	for _, v := range slow.Args {
		out.Args = append(out.Args, api.Value(v))
	}
	for _, v := range slow.Results {
		out.Results = append(out.Results, api.Value(v))
	}
	return out
}
