package mcp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

const (
	// briefOutliers is how many of the slowest calls a summary has. textDepth is how many
	// callers and callees of each the full text has.
	briefOutliers, textDepth = 3, 3
	// A summary's object has only the outline of the histogram.
	histogramRows, briefHistogramRows = 16, 4
)

// result is a session's results, cut to the size of a reply.
type result struct {
	api.SessionReply
	SlowOutliersOmitted int `json:"slow_outliers_omitted,omitempty"`
	// OutlierDepth is set if the outliers' stacks and calls were cut to that many.
	// A summary has no stacks.
	OutlierDepth int `json:"outlier_depth,omitempty"`
}

// result writes a session's results, in the format that was asked for.
func (c *call) result(session *api.SessionReply) {
	r, format := &result{SessionReply: *session}, cmp.Or(arg[string](c.args, "format"), "summary")
	c.reply = r
	r.StopReason, _ = render(r.TextOf(r.StopReason), c.service)
	full := format == "full"
	r.fit(full)

	s := r.Statistics
	c.line("Function: %s in %s", name(r.Function), r.ServiceName)
	c.line("Status: %s", present.Join(", ", r.Status, fmt.Sprintf("%ss measured", present.Number(s.MeasuredMs/1e3)), r.StopReason))
	c.line("Total calls: %s", present.Join(", ", fmt.Sprint(s.TotalCalls), present.Measured("%d failed", s.ErrorCalls),
		present.When("%d still running", s.InFlightCalls), present.When("%d ended in a panic or Goexit", s.UnfinishedCalls),
		present.If(s.TimedCalls < s.TotalCalls-s.InFlightCalls-s.UnfinishedCalls, fmt.Sprintf("%d timed", s.TimedCalls)),
		present.If(s.MatchingCalls < s.TimedCalls, fmt.Sprintf("%d within the duration bounds", s.MatchingCalls)), present.When("%d events lost", s.LostEvents)))
	if s.TimedCalls > 0 {
		c.line("Timed: %s", present.Join(", ", performance(s.Performance), measured("max %sms", s.MaxLatencyMs)))
	}
	if n := len(r.Instances) + r.InstancesOmitted; full {
		writeRows(c, "By process, slowest first", r.Instances, r.InstancesOmitted, wideRoom/4, func(in api.InstanceResult) string {
			return entry(present.Whereabouts(in.PID, []string{in.Host}), fmt.Sprintf("%d calls", in.TotalCalls), measured("p95 %sms", in.P95LatencyMs))
		})
	} else if n > 1 {
		c.line("Slowest of %d processes: %s", n, present.Join(", ", "on "+clip(r.Instances[0].Host, 64), measured("p95 %sms", r.Instances[0].P95LatencyMs)))
	}
	if format == "summary" {
		r.Histogram = mergeBuckets(r.Histogram, briefHistogramRows)
	} else {
		r.Histogram = mergeBuckets(r.Histogram, histogramRows)
		c.histogram(r.Histogram)
	}
	if format == "histogram" {
		// What was not asked for is null, since an empty list would say that there is none.
		r.Calls, r.CallsOmitted, r.SelfPct, r.Errors, r.ErrorsOmitted = nil, 0, nil, nil, 0
		r.SlowOutliers, r.SlowOutliersOmitted, r.OutlierDepth = nil, 0, 0
		c.fitInto(summaryRoom, part(&r.Instances, &r.InstancesOmitted, 1))
		return
	}

	room, objectRoom := 1300, summaryRoom
	if full {
		room, objectRoom = wideRoom, wideObjectRoom
	} else if slices.ContainsFunc(r.SlowOutliers, func(o api.Outlier) bool { return len(o.Args)+len(o.Results) > 0 }) {
		objectRoom *= 2 // for the arguments, which were asked for
	}
	c.fitInto(objectRoom, measuredCallees(&r.Calls, &r.CallsOmitted), part(&r.SlowOutliers, &r.SlowOutliersOmitted, 1),
		part(&r.Errors, &r.ErrorsOmitted, 1), part(&r.Instances, &r.InstancesOmitted, 1))
	c.callees(calleesHeading(r.SelfPct), r.Calls, r.CallsOmitted, room)
	writeRows(c, "Errors returned", r.Errors, r.ErrorsOmitted, room/3, func(e api.ErrorCount) string {
		return entry(errorText(&e.Error), fmt.Sprintf("%d times", e.Count))
	})
	writeRows(c, "Slowest calls", r.SlowOutliers, r.SlowOutliersOmitted, room*2/3, func(o api.Outlier) string { return outlierText(&o, full) })
	if len(r.Calls) > 0 && r.Calls[0].Share() > *cmp.Or(r.SelfPct, new(0.0)) {
		c.next(toolCall(advice.Context(r.Calls[0].FunctionName), c.service))
	} else if r.Status == "active" {
		c.next(readResults(r.SessionID))
	}
}

// fit cuts the outliers, until the reply names few enough functions.
func (r *result) fit(full bool) {
	depth := maxFunctions
	if !full {
		r.SlowOutliers, depth = keep(r.SlowOutliers, briefOutliers, &r.SlowOutliersOmitted), 1
	}
	r.SlowOutliers = slices.Clone(r.SlowOutliers) // which a local engine may still hold
	for ; depth > 0; depth-- {
		names := map[string]bool{r.Function: true}
		for _, callee := range r.Calls {
			names[callee.FunctionName] = true
		}
		for i := range r.SlowOutliers {
			o, left := &r.SlowOutliers[i], 0
			if !full {
				o.Stack = keep(o.Stack, 0, &left)
			}
			o.Stack, o.Calls = keep(o.Stack, depth, &left), keep(o.Calls, depth, &left)
			if left > 0 {
				r.OutlierDepth = depth
			}
			for _, frame := range o.Stack {
				names[frame.FunctionName] = true
			}
			for _, callee := range o.Calls {
				names[callee.FunctionName] = true
			}
		}
		if len(names) <= maxFunctions {
			return
		}
	}
}

func errorText(e *api.Error) string {
	return present.Join(" ", cmp.Or(e.Sentinel, e.ErrorType), present.If(e.TextIsExample, "for example"), present.When("%q", clip(e.Text, 120)))
}

func outlierText(o *api.Outlier, full bool) string {
	// Unless it is full, fit has left the outlier one callee and no stack.
	var inside, from []string
	for _, callee := range o.Calls[:min(len(o.Calls), textDepth)] {
		inside = append(inside, fmt.Sprintf("%sms in %s", present.Number(callee.DurationMs), name(callee.FunctionName)))
	}
	for _, frame := range o.Stack[:min(len(o.Stack), textDepth)] {
		from = append(from, name(frame.FunctionName))
	}
	var failure string
	if o.Error != nil {
		failure = "error " + errorText(o.Error)
	}
	return present.Join(" | ", fmt.Sprintf("%sms at %s", present.Number(o.DurationMs), o.Timestamp.UTC().Format("15:04:05.000Z")), present.If(full, present.When("on %s", o.Host)), strings.Join(inside, ", "),
		failure, present.When("args %s", valuesText(o.Args)), present.When("results %s", valuesText(o.Results)), present.When("called from %s", strings.Join(from, " < ")))
}

func valuesText(values []api.Value) string {
	var parts []string
	for _, v := range values {
		parts = append(parts, v.Name+"="+cmp.Or(present.If(v.Redacted, "(redacted)"), present.When("(%s)", v.Unavailable), clip(v.Value, 120)))
	}
	return strings.Join(parts, ", ")
}

// mergeBuckets merges whole buckets into at most n of about equal ratio, and leaves
// the empty ones out.
func mergeBuckets(buckets []api.HistogramBucket, n int) []api.HistogramBucket {
	if len(buckets) <= n {
		return buckets
	}
	const nanosecond = 1e-6
	least := max(buckets[0].FromMs, nanosecond)
	width := math.Log(max(buckets[len(buckets)-1].ToMs, 2*nanosecond)/least) / float64(n)
	var rows []api.HistogramBucket
	last := -1
	for _, b := range buckets {
		if row := min(int(math.Log(max(b.FromMs, least)/least)/width), n-1); row != last {
			rows, last = append(rows, api.HistogramBucket{FromMs: b.FromMs}), row
		}
		merged := &rows[len(rows)-1]
		merged.ToMs, merged.Calls = b.ToMs, merged.Calls+b.Calls
	}
	return rows
}

func (c *call) histogram(rows []api.HistogramBucket) {
	writeRows(c, "Calls by latency", rows, 0, wideRoom, func(b api.HistogramBucket) string {
		return fmt.Sprintf("%s to %sms: %d", present.Number(b.FromMs), present.Number(b.ToMs), b.Calls)
	})
}
