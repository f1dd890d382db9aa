package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
)

const (
	// With more functions than this, histograms and slowest calls are left to --json.
	maxDetailed   = 3
	shownOutliers = 3
	shownFrames   = 3
)

func writeTrace(w io.Writer, r *api.TraceReply) {
	writeStatistics(w, r.Results)
	for i := range r.Results {
		result := &r.Results[i]
		few := len(r.Results) <= maxDetailed
		var details strings.Builder
		if few && len(result.Histogram) > 0 {
			writeHistogram(&details, result.Histogram)
		}
		writeInstances(&details, result)
		writeCallees(&details, result.Calls, result.CallsOmitted, result.SelfPct)
		writeErrors(&details, result)
		if len(result.SlowOutliers) > 0 && (few || result.SlowOutliers[0].Args != nil) {
			writeOutliers(&details, result.SlowOutliers)
		}
		if details.Len() > 0 && len(r.Results) > 1 {
			printf(w, "\n── %s ──\n", dwarf.Abbreviate(result.Function))
		}
		fmt.Fprint(w, details.String())
	}
}

func writeInstances(w io.Writer, r *api.TraceResult) {
	t := newTable("HOST", "PID", "CALLS", "P50", "P95", "P99")
	for _, in := range r.Instances {
		t.add(in.Host, fmt.Sprint(in.PID), fmt.Sprint(in.TotalCalls), duration(in.P50LatencyMs), duration(in.P95LatencyMs), duration(in.P99LatencyMs))
	}
	t.writeSection(w, r.InstancesOmitted)
}

func writeStatistics(w io.Writer, results []api.TraceResult) {
	t := newTable("TIMED", "CALLS", "RATE", "P50", "P95", "P99", "MAX", "ERRORS", "UNFINISHED", "IN FLIGHT", "LOST")
	ifAny := func(n int64) string {
		if n == 0 {
			return ""
		}
		return fmt.Sprint(n)
	}
	for _, r := range results {
		s, failed := r.Statistics, ""
		if s.ErrorRate != nil {
			failed = fmt.Sprintf("%d (%s)", *s.ErrorCalls, strings.TrimSpace(percent(new(100**s.ErrorRate))))
		}
		t.add(label(r.Function), fmt.Sprint(s.TotalCalls), rate(s.CallsPerMinute),
			duration(s.P50LatencyMs), duration(s.P95LatencyMs), duration(s.P99LatencyMs), duration(s.MaxLatencyMs),
			failed, ifAny(s.UnfinishedCalls), ifAny(s.InFlightCalls), ifAny(s.LostEvents))
	}
	t.write(w)
	for _, r := range results {
		if r.StopReason != "" {
			printf(w, "%s stopped after %s: %s\n", label(r.Function), duration(&r.Statistics.MeasuredMs), r.StopReason)
		}
	}
}

// writeHistogram draws rows of equal ratio between the fastest and slowest call.
func writeHistogram(w io.Writer, buckets []api.HistogramBucket) {
	const maxRows, width = 12, 40
	// The kernel has 32 buckets to a doubling. A row takes a whole number of
	// them, so that no call is shown in a range that it was not in.
	index := func(ms float64) int {
		mantissa, exponent := math.Frexp(max(math.Round(ms*1e6), 1))
		return 32*exponent + int(64*mantissa) - 32
	}
	bound := func(index int) *float64 { return new(math.Ldexp(float64(index%32+32)/64, index/32) / 1e6) }
	first, last := index(buckets[0].FromMs), index(buckets[len(buckets)-1].FromMs)
	perRow := (last-first)/maxRows + 1
	rows := make([]int64, (last-first)/perRow+1)
	var most int64
	for _, b := range buckets {
		row := (index(b.FromMs) - first) / perRow
		rows[row] += b.Calls
		most = max(most, rows[row])
	}
	fmt.Fprintln(w)
	for i, calls := range rows {
		bar := strings.Repeat("█", int(width*calls/most))
		if bar == "" && calls > 0 {
			bar = "▏"
		}
		line := fmt.Sprintf("%7s – %-7s %*d %s", duration(bound(first+i*perRow)), duration(bound(first+(i+1)*perRow)), len(fmt.Sprint(most)), calls, bar)
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
}

func writeErrors(w io.Writer, r *api.TraceResult) {
	t := newTable("ERRORS", "COUNT", "SENTINEL", "TEXT")
	for _, e := range r.Errors {
		sentinel, text := e.Sentinel, e.Text
		if e.IsSentinel {
			sentinel = cmp.Or(sentinel, "(unnamed)")
		} else if e.TextIsExample {
			text = "for example: " + text
		}
		t.add(e.ErrorType, fmt.Sprint(e.Count), sentinel, text)
	}
	t.writeSection(w, r.ErrorsOmitted)
}

func writeOutliers(w io.Writer, outliers []api.Outlier) {
	fmt.Fprintln(w, "\nSLOWEST")
	for _, o := range outliers[:min(len(outliers), shownOutliers)] {
		runner := fmt.Sprint("goroutine ", o.Goroutine)
		if o.Goroutine == 0 {
			runner = fmt.Sprint("thread ", o.Thread)
		}
		if o.Host != "" {
			runner += " on " + o.Host
		}
		printf(w, "%s at %s, %s\n", duration(&o.DurationMs), o.Timestamp.Local().Format("15:04:05.000"), runner)
		var callers, callees []string
		for _, f := range o.Stack[:min(len(o.Stack), shownFrames)] {
			callers = append(callers, label(f.FunctionName))
		}
		for _, c := range o.Calls[:min(len(o.Calls), shownFrames)] {
			callees = append(callees, label(c.FunctionName)+" "+duration(&c.DurationMs))
		}
		detail := func(heading, text string) {
			if text != "" {
				printf(w, "  %-7s %s\n", heading, text)
			}
		}
		detail("from", strings.Join(callers, " ← "))
		detail("in", strings.Join(callees, ", "))
		if o.Error != nil {
			detail("error", cmp.Or(o.Error.Sentinel, strings.TrimSpace(o.Error.ErrorType+" "+o.Error.Text)))
		}
		for _, v := range o.Args {
			detail("arg", valueText(v))
		}
		for _, v := range o.Results {
			detail("result", valueText(v))
		}
	}
}

func valueText(v api.Value) string {
	text := v.Value
	if v.Redacted {
		text = "(redacted)"
	} else if v.Unavailable != "" {
		text = "(unavailable: " + v.Unavailable + ")"
	}
	return fmt.Sprintf("%s %s = %s", v.Name, v.Type, text)
}
