package investigate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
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
