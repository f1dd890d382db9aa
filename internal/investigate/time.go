package investigate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
)

const (
	// With fewer samples than this, a baseline or the slow requests say too little to go by.
	leastSamples = 10
	// Requests have a tail of their own if the p95 is this many times the median.
	tailRatio   = 2
	maxAskSteps = 20
)

// cutPath keeps the first step of a long path, and those nearest to its end.
func cutPath(r *api.AskReply) {
	r.PathOmitted = max(len(r.Path)-maxAskSteps, 0)
	if r.PathOmitted > 0 {
		r.Path = slices.Delete(r.Path, 1, 1+r.PathOmitted)
	}
}

// work returns the subject's part of a profile. traffic is the endpoint's over the
// same time, if the subject is one.
func (t *evidence) work(p *callgraph.Profile, traffic *callgraph.Endpoint) (*discovery.Work, *callgraph.Profile) {
	own := t.view.Own
	if traffic == nil {
		return discovery.FunctionWork(discovery.WithoutIdle(p, own), own, t.subject.Function)
	}
	w, part := discovery.EndpointWork(p, own, traffic, t.soleHandler)
	if traffic.Latency.Total() <= traffic.InFlight {
		w.Mean = 0 // the few that have ended say nothing of those that were sampled
	}
	return w, part
}

// tail returns the work of the slowest requests, if those are unlike the rest.
func (t *evidence) tail(part *callgraph.Profile) *discovery.Work {
	if t.traffic == nil {
		return nil
	}
	median, _ := t.traffic.Percentile(0.5)
	first, _ := t.traffic.Latency.Quantile(0.95)
	slowest := discovery.Calls{Latency: maps.Clone(t.traffic.Latency)}
	maps.DeleteFunc(slowest.Latency, func(b callgraph.Bucket, _ int64) bool { return b < first })
	w := discovery.NewWork(part.Filter(func(s *callgraph.Sample) bool { return s.Slow }), t.view.Own, nil)
	w.Mean = slowest.Mean()
	if w.Samples() < leastSamples || w.Mean < tailRatio*median {
		return nil
	}
	return w
}

// baseline returns the subject's work before it became slower, or nil.
func (t *evidence) baseline() (*discovery.Work, error) {
	change := t.history.Endpoints[t.subject.Endpoint]
	if t.traffic == nil {
		change = t.history.Functions[t.subject.Function]
	}
	i := slices.IndexFunc(t.history.Measurements, func(m store.Measurement) bool { return m.From.Before(change.Baseline.To) && m.WallHz > 0 })
	if !change.Slower || i < 0 {
		return nil, nil
	}
	// The hour before is enough, and is of one build.
	to := change.Baseline.To.Add(-time.Second / 2)
	p, err := t.view.Profile(store.Scope{BuildID: t.history.Measurements[i].BuildID, From: to.Add(-time.Hour), To: to})
	if err != nil {
		return nil, err
	}
	var traffic *callgraph.Endpoint
	if t.traffic != nil {
		if traffic = t.history.Between(p.From, change.Since).Endpoint(t.traffic.Name); traffic == nil {
			return nil, nil
		}
	}
	w, _ := t.work(p, traffic)
	if traffic == nil {
		w.Mean = change.Baseline.Mean()
	}
	if w.Samples() < leastSamples {
		return nil, nil
	}
	return w, nil
}

// followTime walks down to the bottleneck.
func (t *evidence) followTime() error {
	r := t.reply
	w, part := t.work(t.profile, t.traffic)
	if change := t.history.Functions[t.subject.Function]; t.traffic == nil {
		w.Mean = change.Current.Mean()
	}
	r.Stuck, r.StuckOmitted = api.Cut(report.DescribeStuck(discovery.StuckIn(t.profile, part, t.view.Own)), report.MaxStuck)
	baseline, err := t.baseline()
	if err != nil {
		return err
	}
	over, regressed, slowest := "its time", baseline != nil, false
	if tail := t.tail(part); tail != nil && len(r.Stuck) == 0 {
		// What makes a request slow is what it has more of than the others.
		baseline, w, over, slowest = cmp.Or(baseline, w), tail, "its slowest requests' time", true
	}
	d := w.Descend(baseline)
	// Middleware that only passes requests on says nothing.
	if i := slices.IndexFunc(d.Stages, func(s discovery.Stage) bool { return s.Frame.Function == t.handler }); i > 0 {
		d.Stages = d.Stages[i:]
		d.Stages[0].Above = d.Root
	}
	t.thin = w.Samples() < report.EnoughSamples
	if len(d.Stages) == 0 {
		t.explainNothing()
		return t.findHop(false)
	}
	for _, stage := range d.Stages {
		f := stage.Frame
		step := api.AskStep{Callee: api.Callee{FunctionName: f.Function, FilePath: f.File, LineNumber: f.StartLine, Inlined: f.Inlined}, Spawned: stage.Spawned}
		report.SetSampled(&step.Callee, &stage.Usage, &stage.Above.Usage, w.Kind())
		step.MsPerRequest, step.AddedMs = api.Millis(stage.Time, w.Mean > 0), api.Millis(stage.Added, d.Compared && regressed)
		r.Path = append(r.Path, step)
	}
	cutPath(r)
	last := d.Stages[len(d.Stages)-1]
	r.Bottleneck, r.Confidence = bottleneckOf(d, w.Kind()), api.HighConfidence
	if r.Bottleneck.WaitReason == string(callgraph.Mutex) {
		t.findHolder()
	}
	if t.thin {
		doubt(r, report.FewSamples, w.Samples(), t.name())
	}
	if d.Spread {
		doubt(r, "the time of %s is spread over many callees, and none dominates", dwarf.ShortName(last.Frame.Function))
	}
	if d.Compared && regressed {
		doubtGrowth(r, d, last)
	}
	t.explainTime(over)
	return t.findHop(slowest)
}

// bottleneckOf describes the last stage of a descent.
func bottleneckOf(d discovery.Descent, kind callgraph.Kind) *api.Bottleneck {
	b := report.NewBottleneck(d.Stages[len(d.Stages)-1].Node, d.Root, kind)
	b.Call = d.Call
	return b
}

// doubtGrowth says so if the function that grew most does not explain the rise. On a
// busy host everything grows a little, and one function is still the first.
func doubtGrowth(r *api.AskReply, d discovery.Descent, last discovery.Stage) {
	switch name := dwarf.ShortName(last.Frame.Function); {
	case last.Added < d.Margin:
		doubt(r, "%s grew by %v ms a request, which is within the margin of %v ms; measure for longer", name, api.InMillis(last.Added), api.InMillis(d.Margin))
	case 2*last.Added < d.Rise:
		doubt(r, "%s has only %v of the %v ms by which a request grew; the host may have been busy", name, api.InMillis(last.Added), api.InMillis(d.Rise))
	}
}

func (t *evidence) findHolder() {
	holder := t.graph.LockHolder(t.reply.Bottleneck.FunctionName)
	w, _ := discovery.FunctionWork(t.profile.Filter(func(s *callgraph.Sample) bool { return s.State != callgraph.Mutex }), t.view.Own, holder)
	if d := w.Descend(nil); len(d.Stages) > 0 {
		t.reply.LockHolder = &api.LockHolder{Place: t.placeOf(holder), Bottleneck: bottleneckOf(d, w.Kind())}
	}
}

// explainNothing words the answer for a subject that no sample fell in.
func (t *evidence) explainNothing() {
	t.next = advice.Textf("Send it some load and ask again, or look for the function with %v.", advice.Search)
	// The subject may be a route that takes any method.
	all := t.history.Between(time.Time{}, time.Time{}).Endpoints
	earlier := slices.IndexFunc(all, func(e callgraph.Endpoint) bool {
		return e.Latency.Total() > 0 && t.subject.Endpoint != "" && (e.Name == t.subject.Endpoint || strings.HasSuffix(e.Name, " "+t.subject.Endpoint))
	})
	switch {
	case t.profile.Measured == 0:
		t.finding, t.next = fmt.Sprintf("Nothing of %s has been sampled.", t.view.Service), advice.Textf("Measure it with %v, and ask again.", advice.Attach)
	case t.name() == "":
		t.finding = fmt.Sprintf("%s did no work while it was measured.", t.view.Service)
	case t.traffic != nil && t.traffic.Latency.Total() > 0:
		p95, _ := t.traffic.Percentile(0.95)
		t.finding = fmt.Sprintf("%s has a p95 of %v ms, and no function stands out in its few samples.", t.name(), api.InMillis(p95))
		if t.timeable(t.handler) {
			t.next = advice.Textf("Time its calls with %v.", advice.TraceCallees(t.handler))
		}
	case earlier >= 0:
		p95, _ := all[earlier].Percentile(0.95)
		t.finding = fmt.Sprintf("%s had no requests in the latest measurement. Before that its p95 was %v ms.", all[earlier].Name, api.InMillis(p95))
	default:
		t.finding = fmt.Sprintf("%s did not run while the service was measured.", t.name())
	}
}

// explainTime words the answer for a bottleneck. over says what its share is of.
func (t *evidence) explainTime(over string) {
	r := t.reply
	b, last := r.Bottleneck, r.Path[len(r.Path)-1]
	if stop := report.StopOf(t.profile); stop.Whole() {
		t.finding, t.next = stop.Finding(), advice.Textf(report.AfterStop)
		return
	}
	var sentences []string
	say := func(format string, args ...any) { sentences = append(sentences, fmt.Sprintf(format, args...)) }
	switch change := t.history.Endpoints[t.subject.Endpoint]; {
	case len(r.Stuck) > 0:
		say("%s hangs: %d of its goroutines wait at one line, the longest for %.1f s or more.", t.name(), r.Stuck[0].Goroutines, report.WaitedSeconds(r.Stuck[0]))
	case change.Slower:
		say("The p95 of %s rose from %v ms to %v ms.", t.name(), api.InMillis(change.Baseline.P95()), api.InMillis(change.Current.P95()))
	case change.Judged():
		say("%s is no slower than before, with a p95 of %v ms.", t.name(), api.InMillis(change.Current.P95()))
	case r.Endpoint != nil && r.Endpoint.P95LatencyMs != nil:
		say("%s has a p95 of %v ms, with no baseline to compare.", t.name(), *r.Endpoint.P95LatencyMs)
	default:
		over = "the time of " + t.name()
	}
	if last.AddedMs != nil {
		say("%s grew most, by %v ms a request, and takes %.0f%% of %s%s.", dwarf.ShortName(b.FunctionName), *last.AddedMs, b.PathPct, over, howSpent(b))
	} else {
		say("%s takes %.0f%% of %s%s.", dwarf.ShortName(b.FunctionName), b.PathPct, over, howSpent(b))
	}
	next := b.FunctionName
	if h := r.LockHolder; h != nil {
		next = h.FunctionName
		holder := dwarf.ShortName(h.FunctionName)
		if h.Bottleneck.FunctionName != h.FunctionName {
			holder += ", whose time goes to " + dwarf.ShortName(h.Bottleneck.FunctionName)
		}
		say("The lock is probably held by %s%s.", holder, howSpent(h.Bottleneck))
	}
	t.finding = strings.Join(sentences, " ")
	t.next = advice.Textf("See its callers and callees with %v.", advice.Context(next))
	// A function that is inlined has no calls to time, but the one around it has.
	for _, step := range slices.Backward(r.Path) {
		if len(r.Stuck) == 0 && !step.Inlined && r.LockHolder == nil && t.timeable(step.FunctionName) {
			t.next = advice.Textf("Time each call with %v, or see its neighbours with %v.", advice.TraceCallees(step.FunctionName), advice.Context(next))
			break
		}
	}
}

// timeable reports whether a function of the build, or of a library, can be traced.
func (t *evidence) timeable(function string) bool {
	return discovery.Timeable(discovery.Lookup(t.graph.Functions, function)) || discovery.Timeable(discovery.Lookup(discovery.SampledFunctions(t.profile), function))
}

func howSpent(b *api.Bottleneck) string {
	spent := present.Spent(b.CPUPct, b.WaitReason)
	if spent != "" && b.Call != "" {
		spent += ", in " + dwarf.ShortName(b.Call)
	}
	return present.InBrackets(spent)
}
