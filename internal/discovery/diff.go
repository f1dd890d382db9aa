package discovery

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Unit is one side of something that is done again and again: the requests to an
// endpoint, or the calls of a function.
type Unit struct {
	Work  *Work
	Calls Calls // empty if nothing was timed; Work.Mean is then its time in a second
}

// Shift is a change in the time that a function takes in one unit.
type Shift struct {
	Frame callgraph.Frame
	// Old and New include its callees. Added leaves out the service's own, unless
	// the shift is Inherited from those.
	Old, New, Added, Margin time.Duration
	Inherited               bool
	Call                    string // the library function below it that changed most, if one did
	// OldAtMost means that the old side was too quick to be sampled. Old is then the
	// time of its whole unit, and Added is the least that was added. So for NewAtMost.
	OldAtMost, NewAtMost bool
}

const (
	// leastShift is the part of a unit's time below which a change is noise, however
	// many samples show it: two runs of one program differ by that much.
	leastShift = 0.03
	// cpuDrift is how much the speed of a processor can differ between two runs.
	cpuDrift = 0.1
	// pooled narrows the margin of a difference. That rests on both sides' folds, so
	// Student's t has 14 degrees of freedom, where each side's own margin has 7.
	pooled = 2.145 / 2.365
	// Among many functions, some exceed their 95% margin by chance. So a sampled change must
	// exceed its margin times one of these factors. It is confirmed if the unit's timed mean
	// has changed the same way, and needed if larger changes do not yet account for that.
	// None is under 1, so that no listed change lies within its margin.
	needed, confirmed, unconfirmed = 1.0, 1.3, 2.2
)

// functionTime is the time of one of the service's own functions in a Work.
type functionTime struct {
	frame callgraph.Frame
	// total includes all its callees. kept leaves out those that are the service's own.
	total, kept callgraph.Amount
	cpu         float64            // nanoseconds of kept that were on a processor
	calls       map[string]float64 // nanoseconds of kept in each library function
	callees     map[string]bool    // own functions at any depth below it
}

// functionTimes sums a Work's tree by function, and returns the whole too. Time in the
// queue for a processor is left out: it says how busy the host was.
func (w *Work) functionTimes() (all map[string]*functionTime, whole *callgraph.Amount) {
	all = map[string]*functionTime{}
	if w.Samples() == 0 {
		return all, &callgraph.Amount{}
	}
	for _, s := range w.short.Samples {
		var owners []*functionTime
		call := ""
		for _, id := range w.short.Stacks[s.Stack][1:] {
			f := w.short.Frames[id]
			call = f.Function
			if !w.kept[f.Function] {
				break
			}
			if all[f.Function] == nil {
				all[f.Function] = &functionTime{frame: f, calls: map[string]float64{}, callees: map[string]bool{}}
			}
			call, owners = "", append(slices.DeleteFunc(owners, func(o *functionTime) bool { return o == all[f.Function] }), all[f.Function])
		}
		if len(owners) == 0 {
			continue
		}
		last, nanos := owners[len(owners)-1], float64(s.Nanos.Total())
		if s.Kind == callgraph.CPU {
			last.cpu += nanos
		}
		if s.Kind != w.kind || s.State == callgraph.Runnable {
			continue
		}
		last.kept.Add(&s)
		last.calls[call] += nanos
		for _, o := range owners {
			o.total.Add(&s)
			if o != last {
				o.callees[last.frame.Function] = true
			}
		}
	}
	return all, w.tree.Of(w.kind)
}

// standardError returns that of the mean duration.
func (c *Calls) standardError() float64 {
	n, mean, squares := float64(c.Latency.Total()), float64(c.Mean()), 0.0
	for bucket, count := range c.Latency {
		squares += float64(count) * math.Pow(float64(bucket.Mid())-mean, 2)
	}
	return math.Sqrt(squares / max(n-1, 1) / max(n, 1))
}

// standardError returns that of Work.Mean, which rests on samples if nothing was timed.
func (u *Unit) standardError() float64 {
	if u.Calls.Latency.Total() == 0 {
		return float64(u.Work.Mean) / math.Sqrt(float64(max(u.Work.Samples(), 1)))
	}
	return u.Calls.standardError()
}

// estimate is a function's time in one unit, in nanoseconds.
type estimate struct {
	total, kept, margin, cpu float64
	*functionTime
	scale float64 // from sampled time to time in one unit
	// unsampled means that total and kept are only the most that they can be.
	unsampled bool
}

// growth returns the change from one time to another. Where one of them is only a
// bound, it is the least that the change can be.
func growth(from, to float64, a, b estimate) float64 {
	if a.unsampled && to < from || b.unsampled && to > from {
		return 0
	}
	return to - from
}

func (u *Unit) estimates() func(function string) estimate {
	all, whole := u.Work.functionTimes()
	mean := float64(u.Work.Mean)
	scale := mean / max(float64(whole.Duration()), 1)
	return func(function string) estimate {
		s := cmp.Or(all[function], &functionTime{})
		pct, margin, sampled := s.kept.Share(whole)
		if !sampled {
			return estimate{total: mean, kept: mean, margin: 2 * u.standardError(), functionTime: s, unsampled: true}
		}
		return estimate{
			total: scale * float64(s.total.Duration()), kept: mean * pct / 100, cpu: scale * s.cpu, functionTime: s, scale: scale,
			margin: math.Hypot(mean*margin/100, 2*u.standardError()*pct/100),
		}
	}
}

// Diff returns the functions whose time in a unit has changed by more than the
// noise, in no order. whole is the change of the unit's own time, if that is sure.
func Diff(old, now Unit) (shifts []Shift, whole time.Duration) {
	least := leastShift * float64(max(old.Work.Mean, now.Work.Mean))
	if change := now.Work.Mean - old.Work.Mean; min(old.Calls.Latency.Total(), now.Calls.Latency.Total()) >= minCalls &&
		math.Abs(float64(change)) > max(least, minZ*math.Hypot(old.Calls.standardError(), now.Calls.standardError())) {
		whole = change
	}
	before, after := old.estimates(), now.estimates()
	names := maps.Clone(old.Work.kept)
	maps.Copy(names, now.Work.kept)
	shift := func(a, b estimate, added float64) Shift {
		return Shift{
			Frame: cmp.Or(b.frame, a.frame), Old: time.Duration(a.total), New: time.Duration(b.total),
			Added: time.Duration(added), Margin: time.Duration(pooled * math.Hypot(a.margin, b.margin)),
			OldAtMost: a.unsampled && a.total > 0, NewAtMost: b.unsampled && b.total > 0,
		}
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		a, b := before(name), after(name)
		if added := growth(a.kept, b.kept, a, b); math.Abs(added) > max(least, cpuDrift*min(a.cpu, b.cpu)) {
			s := shift(a, b, added)
			s.Call = changedCall(a, b, added)
			shifts = append(shifts, s)
		}
	}
	shifts = beyondMargins(shifts, whole)

	origins := shifts
	for _, name := range slices.Sorted(maps.Keys(names)) {
		a, b := before(name), after(name)
		added := growth(a.total, b.total, a, b)
		inherits := func(o Shift) bool {
			return (a.callees[o.Frame.Function] || b.callees[o.Frame.Function]) && added/float64(o.Added) > 0.5
		}
		if slices.ContainsFunc(origins, inherits) && !slices.ContainsFunc(origins, func(o Shift) bool { return o.Frame.Function == name }) {
			s := shift(a, b, added)
			s.Inherited, s.Margin = true, 0
			shifts = append(shifts, s)
		}
	}
	return shifts, whole
}

// beyondMargins keeps the shifts that chance does not explain.
func beyondMargins(shifts []Shift, whole time.Duration) (kept []Shift) {
	slices.SortStableFunc(shifts, func(a, b Shift) int { return cmp.Compare(b.Added.Abs(), a.Added.Abs()) })
	unexplained, doubt := float64(whole), 0.0
	for _, s := range shifts {
		added, margin, strictness := float64(s.Added), float64(s.Margin), unconfirmed
		if added*float64(whole) > 0 {
			strictness = confirmed
			if added*unexplained > 0 && math.Abs(unexplained) > doubt {
				strictness = needed
			}
		}
		if math.Abs(added) > strictness*margin {
			kept, unexplained, doubt = append(kept, s), unexplained-added, math.Hypot(doubt, margin)
		}
	}
	return kept
}

// changedCall returns the library function that has most of a change.
func changedCall(a, b estimate, added float64) string {
	for _, calls := range []map[string]float64{b.calls, a.calls} {
		for _, call := range slices.Sorted(maps.Keys(calls)) {
			if (b.scale*b.calls[call]-a.scale*a.calls[call])/added > 0.5 {
				return call
			}
		}
	}
	return ""
}
