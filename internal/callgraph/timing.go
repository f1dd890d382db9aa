package callgraph

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Timing is what uprobes measured of one function over one period.
type Timing struct {
	Function string        `json:"function,omitzero"`
	From     time.Time     `json:"from,omitzero"`
	To       time.Time     `json:"to,omitzero"`
	Measured time.Duration `json:"measured_ns,omitzero"` // time with probes live; less than To-From across gaps

	Calls      int64 `json:"calls,omitzero"`      // calls that began
	Unfinished int64 `json:"unfinished,omitzero"` // of those, the ones that ended in a panic or Goexit
	InFlight   int64 `json:"in_flight,omitzero"`  // of those, the ones still running at the end
	Lost       int64 `json:"lost,omitzero"`       // events that could not be recorded

	Latency Histogram     `json:"latency,omitzero"` // calls that were timed from entry to return
	Max     time.Duration `json:"max_ns,omitzero"`

	// Checked counts the returns whose error result was read, and Errors those
	// where it was not nil. With nothing checked, there is no error rate.
	Checked int64 `json:"checked,omitzero"`
	Errors  int64 `json:"errors,omitzero"`

	// Time is the function's wall time in nanoseconds, by the duration of the
	// call that spent it. A recursive call's time counts once. Time and
	// Callees are empty unless the function's call sites were probed.
	Time    Histogram     `json:"time,omitzero"`
	Callees []TimedCallee `json:"callees,omitzero"`
	// Distortion is the fraction of Time that the probes on those calls took.
	Distortion float64 `json:"distortion,omitzero"`
}

// TimedCallee is what the probes at a function's call sites measured of one
// callee, over the calls of that function that returned.
type TimedCallee struct {
	Function string `json:"function,omitzero"`
	Calls    int64  `json:"calls,omitzero"`  // calls of the callee
	Within   int64  `json:"within,omitzero"` // calls of the caller that made at least one
	Nanos    int64  `json:"nanos,omitzero"`  // sum of the callee's durations
	// Time is the part of the caller's Time that was spent in this callee,
	// by the duration of the caller's call.
	Time Histogram `json:"time,omitzero"`

	// Inlined marks a callee that has no call to probe. Only the calls that it
	// makes itself were timed; FillInlined adds the rest from Samples samples,
	// which leaves Time uncertain by Margin nanoseconds. FillUnnamed sets those too.
	Inlined bool  `json:"inlined,omitzero"`
	Samples int64 `json:"samples,omitzero"`
	Margin  int64 `json:"margin,omitzero"`
}

// Merge adds a timing of the same function over another period.
func (t *Timing) Merge(other *Timing) {
	if t.From.IsZero() || !other.From.IsZero() && other.From.Before(t.From) {
		t.From = other.From
	}
	t.To = Later(t.To, other.To)
	t.Measured += other.Measured
	t.Calls += other.Calls
	t.Unfinished += other.Unfinished
	t.InFlight += other.InFlight
	t.Lost += other.Lost
	t.Checked += other.Checked
	t.Errors += other.Errors
	t.Max = max(t.Max, other.Max)
	t.Distortion = max(t.Distortion, other.Distortion)
	t.Latency = t.Latency.Plus(other.Latency)
	t.Time = t.Time.Plus(other.Time)
	for _, c := range other.Callees {
		t.AddCallee(c)
	}
}

// Since returns what happened between two cumulative snapshots, without Time
// and Callees. A nil earlier is the start. InFlight stays t's, and Max is known
// only to its bucket unless it rose.
func (t *Timing) Since(earlier *Timing) Timing {
	if earlier == nil {
		earlier = new(Timing)
	}
	d := Timing{
		Function: t.Function, From: Later(t.From, earlier.To), To: t.To, Measured: t.Measured - earlier.Measured,
		Calls: t.Calls - earlier.Calls, Unfinished: max(t.Unfinished-earlier.Unfinished, 0), InFlight: t.InFlight,
		Lost: t.Lost - earlier.Lost, Checked: t.Checked - earlier.Checked, Errors: t.Errors - earlier.Errors,
		Latency: Histogram{},
	}
	for bucket, total := range t.Latency {
		if n := total - earlier.Latency[bucket]; n > 0 {
			_, past := bucket.Bounds()
			d.Latency[bucket], d.Max = n, max(d.Max, min(past-1, t.Max))
		}
	}
	if t.Max > earlier.Max {
		d.Max = t.Max
	}
	return d
}

// AddCallee adds to what is known of a callee.
func (t *Timing) AddCallee(c TimedCallee) {
	i := slices.IndexFunc(t.Callees, func(old TimedCallee) bool { return old.Function == c.Function })
	if i < 0 {
		i, t.Callees = len(t.Callees), append(t.Callees, TimedCallee{Function: c.Function})
	}
	sum := &t.Callees[i]
	sum.Calls += c.Calls
	sum.Within += c.Within
	sum.Nanos += c.Nanos
	sum.Time = sum.Time.Plus(c.Time)
	sum.Inlined = sum.Inlined || c.Inlined
	sum.Samples += c.Samples
	sum.Margin += c.Margin
}

// Percentile returns the duration within which a fraction q of the timed calls
// returned, or false if none has.
func (t *Timing) Percentile(q float64) (time.Duration, bool) {
	return t.Latency.percentile(q, t.Max)
}

// Self returns the part of Time that is in no callee.
func (t *Timing) Self() Histogram {
	self := maps.Clone(t.Time)
	for _, c := range t.Callees {
		for bucket, ns := range c.Time {
			// Counters that are read while calls go on can be a call apart.
			if left, ok := self[bucket]; ok {
				self[bucket] = max(left-ns, 0)
			}
		}
	}
	return self
}

// Share returns part as a percentage of Time, or false if call sites were not
// probed, no call returned or the probes distorted it.
func (t *Timing) Share(part Histogram) (float64, bool) { return t.shareFrom(0, part) }

// P95Share is Share over only the calls at or above the 95th percentile.
func (t *Timing) P95Share(part Histogram) (float64, bool) {
	first, _ := t.Latency.Quantile(0.95)
	return t.shareFrom(first, part)
}

func (t *Timing) shareFrom(first Bucket, part Histogram) (float64, bool) {
	whole := t.Time.From(first)
	if whole <= 0 || t.Distorted() {
		return 0, false
	}
	return min(100*float64(part.From(first))/float64(whole), 100), true
}

// FillInlined moves the time of inlined callees out of t's self time. It divides that time as p's
// wall samples fell on the function's own instructions. match accepts the function's names. Runtime
// functions that ran without a probed call, as when the stack grows, are also in the self time, and
// are moved likewise.
func (t *Timing) FillInlined(p *Profile, match func(function string) bool) {
	matches := p.matching(match)
	unprobed := func(function string) bool {
		return strings.HasPrefix(function, "runtime.") && !slices.ContainsFunc(t.Callees, func(c TimedCallee) bool { return c.Function == function })
	}
	body := p.Filter(func(s *Sample) bool {
		stack, innermost := p.Stacks[s.Stack], true
		for i, id := range slices.Backward(stack) {
			switch {
			case p.Frames[id].Inlined:
			case matches[id]:
				return s.Kind == Wall && (innermost || !p.Frames[stack[i+1]].Inlined && unprobed(p.Frames[stack[i+1]].Function))
			default:
				innermost = false
			}
		}
		return false
	}).Breakdown(match)

	self := t.Self()
	if self.Total() == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(body.Callees)) {
		sampled := &body.Callees[name].Wall
		pct, _, _ := sampled.Share(&body.Total.Wall)
		part := Histogram{}
		for bucket, ns := range self {
			part[bucket] = int64(float64(ns) * pct / 100)
		}
		t.AddCallee(TimedCallee{Function: name, Inlined: body.Callees[name].Frame.Inlined, Time: part, Samples: sampled.Count})
	}
	for i := range t.Callees {
		if c := &t.Callees[i]; c.Inlined || body.Callees[c.Function] != nil {
			var sampled Amount
			if seen := body.Callees[c.Function]; seen != nil {
				sampled = seen.Wall
			}
			_, margin, ok := sampled.Share(&body.Total.Wall)
			if !ok {
				margin = 100
			}
			c.Margin = int64(float64(self.Total()) * margin / 100)
		}
	}
}
