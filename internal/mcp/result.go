package mcp

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

const (
	// A summary has so many of the slowest calls, and full text so many callers and callees of each.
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

// result writes a session's results in a format.
func (c *call) result(session *api.SessionReply, format string) *result {
	r := &result{SessionReply: *session}
	c.concerns(r.ServiceName)
	r.StopReason, _ = render(r.TextOf(r.StopReason), c.service)
	full := format == "full"
	r.fit(full)

	s := r.Statistics
	c.line("Function: %s in %s", name(r.Function), r.ServiceName)
	c.line("Status: %s", join(", ", r.Status, fmt.Sprintf("%ss measured", number(s.MeasuredMs/1e3)), r.StopReason))
	counts := fmt.Sprint(s.TotalCalls)
	if s.ErrorCalls != nil {
		counts += fmt.Sprintf(", %d failed", *s.ErrorCalls)
	}
	c.line("Total calls: %s", join(", ", counts, when("%d still running", s.InFlightCalls), when("%d ended in a panic or Goexit", s.UnfinishedCalls),
		flag(s.TimedCalls < s.TotalCalls-s.InFlightCalls-s.UnfinishedCalls, fmt.Sprintf("%d timed", s.TimedCalls)),
		flag(s.MatchingCalls < s.TimedCalls, fmt.Sprintf("%d within the duration bounds", s.MatchingCalls)), when("%d events lost", s.LostEvents)))
	if s.TimedCalls > 0 {
		c.line("Timed: %s", join(", ", performance(s.Performance), measured("max %sms", s.MaxLatencyMs)))
	}
	if n := len(r.Instances) + r.InstancesOmitted; full {
		c.rows("By process, slowest first", len(r.Instances), r.InstancesOmitted, wideRoom/4, func(i int) string {
			in := r.Instances[i]
			return entry(present.Whereabouts(in.PID, []string{in.Host}), fmt.Sprintf("%d calls", in.TotalCalls), measured("p95 %sms", in.P95LatencyMs))
		})
	} else if n > 1 {
		c.line("Slowest of %d processes: %s", n, join(", ", "on "+clip(r.Instances[0].Host, 64), measured("p95 %sms", r.Instances[0].P95LatencyMs)))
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
		return r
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
	c.rows("Errors returned", len(r.Errors), r.ErrorsOmitted, room/3, func(i int) string {
		return entry(errorText(&r.Errors[i].Error), fmt.Sprintf("%d times", r.Errors[i].Count))
	})
	c.rows("Slowest calls", len(r.SlowOutliers), r.SlowOutliersOmitted, room*2/3, func(i int) string { return outlierText(&r.SlowOutliers[i], full) })
	if len(r.Calls) > 0 && r.Calls[0].Share() > *cmp.Or(r.SelfPct, new(0.0)) {
		c.next(suggest(contextTool, "service", c.service, "function", name(r.Calls[0].FunctionName)))
	} else if r.Status == "active" {
		c.next(suggest(resultsTool, "session_id", r.SessionID))
	}
	return r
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
			if o.Stack, o.Calls = keep(o.Stack, depth, &left), keep(o.Calls, depth, &left); left > 0 {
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
	return join(" ", cmp.Or(e.Sentinel, e.ErrorType), flag(e.TextIsExample, "for example"), when("%q", clip(e.Text, 120)))
}

func outlierText(o *api.Outlier, full bool) string {
	callees, callers := 1, 0
	if full {
		callees, callers = textDepth, textDepth
	}
	var inside, from []string
	for _, callee := range o.Calls[:min(len(o.Calls), callees)] {
		inside = append(inside, fmt.Sprintf("%sms in %s", number(callee.DurationMs), name(callee.FunctionName)))
	}
	for _, frame := range o.Stack[:min(len(o.Stack), callers)] {
		from = append(from, name(frame.FunctionName))
	}
	var failure string
	if o.Error != nil {
		failure = "error " + errorText(o.Error)
	}
	return join(" | ", fmt.Sprintf("%sms at %s", number(o.DurationMs), o.Timestamp.UTC().Format("15:04:05.000Z")), flag(full, when("on %s", o.Host)), strings.Join(inside, ", "),
		failure, when("args %s", valuesText(o.Args)), when("results %s", valuesText(o.Results)), when("called from %s", strings.Join(from, " < ")))
}

func valuesText(values []api.Value) string {
	var parts []string
	for _, v := range values {
		parts = append(parts, v.Name+"="+cmp.Or(flag(v.Redacted, "(redacted)"), when("(%s)", v.Unavailable), clip(v.Value, 120)))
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

func (p *page) histogram(rows []api.HistogramBucket) {
	p.rows("Calls by latency", len(rows), 0, wideRoom, func(i int) string {
		return fmt.Sprintf("%s to %sms: %d", number(rows[i].FromMs), number(rows[i].ToMs), rows[i].Calls)
	})
}
