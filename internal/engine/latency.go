package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

const maxSlowCalls = 10

// LatencyRequest asks for what is stored of a function's timed calls.
type LatencyRequest struct {
	Selection
	Function string `json:"function"`
}

// LatencyReply has no figures if the function was not timed.
type LatencyReply struct {
	ServiceName string `json:"service_name"`
	Period
	Function   string `json:"function"`
	TotalCalls *int64 `json:"total_calls"`
	Performance
	MaxLatencyMs *float64          `json:"max_latency_ms"`
	Histogram    []HistogramBucket `json:"histogram"`
	// SlowOutliers have no arguments, results or error texts.
	SlowOutliers []Outlier `json:"slow_outliers"`
	Notes
}

// FunctionLatency merges a function's stored timings.
func (e *Engine) FunctionLatency(ctx context.Context, req LatencyRequest) (*LatencyReply, error) {
	if err := e.checkDiscovery(); err != nil {
		return nil, err
	}
	reply := &LatencyReply{}
	return reply, e.readFresh(ctx, req.Selection, &reply.Notes, func(v *view) error {
		functions, err := v.functions()
		if err != nil {
			return err
		}
		scope, err := v.scope()
		if err != nil {
			return err
		}
		timings, err := v.TimingHistory(scope)
		if err != nil {
			return err
		}
		// A library's function is in no index, and is known by having been timed.
		timed := &callgraph.Profile{}
		for _, t := range timings {
			timed.Frames = append(timed.Frames, callgraph.Frame{Function: t.Function})
		}
		functions, match, _, err := resolve(functions, timed, v.own, req.Function)
		if err != nil {
			return err
		}
		var all callgraph.Timing
		matches, names := matcher(functions, match), map[string]bool{}
		for i, t := range timings {
			if matches(t.Function) {
				all.Merge(&timings[i].Timing)
				names[t.Function] = true
			}
		}
		var slow []store.SlowCall
		for _, name := range slices.Sorted(maps.Keys(names)) {
			calls, err := v.SlowCalls(scope, name, maxSlowCalls)
			if err != nil {
				return err
			}
			slow = append(slow, calls...)
		}
		reply.ServiceName, reply.Period, reply.Function = v.service, Period{v.build.ID, all.From, all.To}, match.Name
		reply.fill(&all, slow)
		return nil
	})
}

func (r *LatencyReply) fill(t *callgraph.Timing, slow []store.SlowCall) {
	if t.Measured > 0 {
		r.TotalCalls = &t.Calls
	}
	r.Performance, r.MaxLatencyMs, r.Histogram = performance(t), millis(t.Max, len(t.Latency) > 0), buckets(t.Latency)
	slices.SortStableFunc(slow, func(a, b store.SlowCall) int { return cmp.Compare(b.Duration, a.Duration) })
	r.SlowOutliers = []Outlier{}
	for _, c := range slow[:min(len(slow), maxSlowCalls)] {
		out := Outlier{DurationMs: inMillis(c.Duration), Timestamp: c.Start, Goroutine: c.Goroutine, Stack: []StackFrame{}}
		for _, f := range c.Callers {
			out.Stack = append(out.Stack, StackFrame{f.Function, f.File, f.Line})
		}
		for _, callee := range c.Callees {
			out.Calls = append(out.Calls, OutlierCall{callee.Function, callee.Inlined, callee.Calls, inMillis(callee.Duration)})
		}
		if c.ErrorType != "" {
			out.Error = &Error{ErrorType: c.ErrorType}
		}
		r.SlowOutliers = append(r.SlowOutliers, out)
	}
}

func buckets(h callgraph.Histogram) []HistogramBucket {
	out := []HistogramBucket{}
	for _, bucket := range slices.Sorted(maps.Keys(h)) {
		low, high := bucket.Bounds()
		out = append(out, HistogramBucket{float64(low) / 1e6, float64(high) / 1e6, h[bucket]})
	}
	return out
}

// slowCalls returns what may be stored of a result's outliers.
func slowCalls(r *uprobe.Result) (calls []store.SlowCall) {
	for _, o := range r.Outliers {
		c := store.SlowCall{Function: r.Function, Start: o.Start, Duration: o.Duration, Goroutine: o.Goroutine}
		for _, f := range o.Callers {
			c.Callers = append(c.Callers, store.CallSite{Function: f.Function, File: f.File, Line: f.Line})
		}
		for _, callee := range o.Callees {
			c.Callees = append(c.Callees, store.CalleeTime{Function: callee.Function, Inlined: callee.Inlined, Calls: callee.Calls, Duration: callee.Duration})
		}
		if o.Error != nil {
			c.ErrorType = o.Error.Type
		}
		calls = append(calls, c)
	}
	return calls
}
