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
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

// What a candidate's trouble is raised by. A rise in latency adds its ratio, and errors
// their rate, so each of these outweighs any usual one of those.
const hangingTrouble, failingTrouble = 1000, 10

// candidates returns the endpoints that have traffic now, and the other routes.
// Without functions, those have no handlers.
func (a *investigation) candidates(h *view.History, routes []static.Route, functions []static.Function) (all []discovery.Candidate) {
	current := h.Between(h.Epoch.Start, time.Time{})
	for _, e := range current.Endpoints {
		c, change := discovery.Candidate{Endpoint: e.Name, Handler: e.Handler, Load: float64(e.Total) + float64(e.InFlight)}, h.Endpoints[e.Name]
		ended := e.Latency.Total()
		if a.question.Intent != discovery.Errors && change.Slower {
			c.Trouble += float64(change.Current.P95()) / float64(max(change.Baseline.P95(), 1))
		}
		if a.question.Intent != discovery.Errors && e.InFlight > ended {
			c.Trouble += hangingTrouble // most of its requests have not come back
		}
		if a.question.Intent != discovery.Performance && (change.Failing || change.FailsUnjudged()) {
			c.Trouble += failingTrouble
		}
		if a.question.Intent == discovery.Errors && ended > 0 {
			c.Trouble += float64(e.Errors) / float64(ended)
		}
		all = append(all, c)
	}
	for _, route := range current.Unused(routes) {
		c := discovery.Candidate{Endpoint: report.EndpointOf(route)}
		if functions != nil {
			c.Handler = functions[route.Handler].Name
		}
		all = append(all, c)
	}
	var names []string
	for _, c := range all {
		names = append(names, c.Endpoint)
	}
	for _, path := range a.question.Paths {
		for _, name := range endpoint.Match(names, path) {
			all[slices.Index(names, name)].Named = true
		}
	}
	return all
}

// examine chooses what the question is about, and follows that.
func (a *investigation) examine(v *view.View, h *view.History, hits []search.Hit) error {
	r := a.reply
	index, err := v.Graph()
	if err != nil {
		return err
	}
	profile, err := v.PresentProfile(h.Epoch.Start)
	if err != nil {
		return err
	}
	a.graph = discovery.NewGraph(index, v.Own, profile, nil)
	r.From, r.To = profile.From, profile.To
	window := time.Duration(v.Config().Discovery().AutoContext.AnomalyWindow)
	a.stale = profile.Measured == 0 || a.req.Since.IsZero() && v.Clip(time.Now()).Sub(profile.To) > window

	candidates := a.candidates(h, index.Routes, index.Functions)
	for i, c := range candidates {
		// A route whose requests all hang since before the probes has no traffic.
		if c.Load == 0 && c.Handler != "" && slices.ContainsFunc(profile.Frames, func(f callgraph.Frame) bool { return f.Function == c.Handler }) {
			candidates[i].Load = 1
		}
	}
	a.subject = discovery.ChooseSubject(a.question, candidates, hits, profile, v.Own)
	if a.question.LookUp || !a.subject.Matched || a.stale {
		for _, hit := range hits[:min(len(hits), maxMatches)] {
			r.Matches = append(r.Matches, api.Place{FunctionName: hit.Name, FilePath: hit.File, LineNumber: hit.Line})
		}
	}
	if a.question.LookUp && len(hits) > 0 {
		r.Confidence, a.finding = api.HighConfidence, fmt.Sprintf("%s matches best.", dwarf.ShortName(hits[0].Name))
		a.next = advice.Textf("Go on with %v, or ask why something is slow or fails.", advice.Context(hits[0].Name))
		return nil
	}

	t := evidence{investigation: a, view: v, history: h, profile: profile, handler: a.subject.Function}
	if i := slices.IndexFunc(candidates, func(c discovery.Candidate) bool { return c.Endpoint == a.subject.Endpoint }); i >= 0 {
		if err := t.narrowTo(candidates[i]); err != nil {
			return err
		}
	}
	if change := h.Endpoints[a.subject.Endpoint]; a.question.Intent == discovery.Errors ||
		a.question.Intent == discovery.General && !change.Slower && (change.Failing || change.FailsUnjudged()) {
		t.followErrors(hits)
	} else if err := t.followTime(); err != nil {
		return err
	}
	if change := h.Endpoints[a.subject.Endpoint]; !a.subject.Matched && len(a.question.Topic()) > 0 && r.Confidence != api.NoConfidence {
		const unmatched = "nothing that was measured matches %q, so this follows %s instead"
		if topic := strings.Join(a.question.Topic(), " "); change.Slower || change.Failing {
			r.Warn(unmatched, topic, t.name())
		} else {
			doubt(r, unmatched, topic, t.name())
		}
	}
	return nil
}

// evidence is what the store has on the subject of an investigation.
type evidence struct {
	*investigation
	view    *view.View
	history *view.History
	profile *callgraph.Profile
	handler string
	// These are set if the subject is an endpoint. traffic is never nil then.
	traffic     *callgraph.Endpoint
	soleHandler string
}

func (t *evidence) name() string {
	return cmp.Or(t.subject.Endpoint, dwarf.ShortName(t.subject.Function))
}

// narrowTo keeps the evidence to one endpoint, and to the time since that changed.
func (t *evidence) narrowTo(c discovery.Candidate) (err error) {
	since := t.history.Since(c.Endpoint)
	if since.After(t.history.Epoch.Start) {
		if t.profile, err = t.view.PresentProfile(since); err != nil {
			return err
		}
		t.reply.From = t.profile.From
	}
	current := t.history.Between(since, time.Time{})
	t.handler, t.traffic = c.Handler, cmp.Or(current.Endpoint(c.Endpoint), &callgraph.Endpoint{Name: c.Endpoint, Handler: c.Handler})
	t.soleHandler = t.history.Between(t.history.Epoch.Start, time.Time{}).SoleHandler(c.Endpoint, c.Handler)
	t.reply.Endpoint = new(current.Describe(t.traffic, t.graph.Functions))
	if change := t.history.Endpoints[c.Endpoint]; change.Slower {
		t.reply.Endpoint.BaselineP95Ms = api.Millis(change.Baseline.P95(), true)
	}
	return nil
}

// maxAnomalies bounds each list of them in a reply.
const maxAnomalies = 5

// addAnomalies adds a service's to the reply.
func addAnomalies(r *api.AskReply, service string, h *view.History) {
	for _, name := range slices.Sorted(maps.Keys(h.Endpoints)) {
		c := h.Endpoints[name]
		if c.Slower {
			r.PerformanceAnomalies = append(r.PerformanceAnomalies, api.PerformanceAnomaly{ServiceName: service, Endpoint: name, Regression: report.RegressionOf(&c)})
		}
		if !c.Failing && !c.FailsUnjudged() {
			continue
		}
		if e := h.Between(c.Since, time.Time{}).Endpoint(name); e != nil {
			a := api.ErrorAnomaly{ServiceName: service, Endpoint: name, StatusCounts: e.Statuses}
			a.ErrorRate, a.BaselineErrorRate = *report.ErrorRateOf(&c.Current), report.ErrorRateOf(&c.Baseline)
			for _, p := range e.Panics {
				a.Panics += p.Count
			}
			r.ErrorAnomalies = append(r.ErrorAnomalies, a)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.Functions)) {
		if c := h.Functions[name]; c.Slower || c.Failing {
			a := api.FunctionAnomaly{ServiceName: service, FunctionName: name, Regression: report.RegressionOf(&c)}
			if c.Failing {
				a.ErrorRate, a.BaselineErrorRate = report.ErrorRateOf(&c.Current), report.ErrorRateOf(&c.Baseline)
			}
			r.FunctionAnomalies = append(r.FunctionAnomalies, a)
		}
	}
}

// rankAnomalies puts the worst first, and cuts the lists.
func rankAnomalies(r *api.AskReply) {
	slices.SortStableFunc(r.PerformanceAnomalies, func(a, b api.PerformanceAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.FunctionAnomalies, func(a, b api.FunctionAnomaly) int { return cmp.Compare(b.RegressionPct, a.RegressionPct) })
	slices.SortStableFunc(r.ErrorAnomalies, func(a, b api.ErrorAnomaly) int { return cmp.Compare(b.ErrorRate, a.ErrorRate) })
	var left [3]int
	r.PerformanceAnomalies, left[0] = api.Cut(r.PerformanceAnomalies, maxAnomalies)
	r.FunctionAnomalies, left[1] = api.Cut(r.FunctionAnomalies, maxAnomalies)
	r.ErrorAnomalies, left[2] = api.Cut(r.ErrorAnomalies, maxAnomalies)
	r.AnomaliesOmitted += left[0] + left[1] + left[2]
}

// takeAnomalies copies those of one service from another reply.
func takeAnomalies(r *api.AskReply, service string, from *api.AskReply) {
	r.PerformanceAnomalies = append(r.PerformanceAnomalies,
		slices.DeleteFunc(slices.Clone(from.PerformanceAnomalies), func(a api.PerformanceAnomaly) bool { return a.ServiceName != service })...)
	r.FunctionAnomalies = append(r.FunctionAnomalies,
		slices.DeleteFunc(slices.Clone(from.FunctionAnomalies), func(a api.FunctionAnomaly) bool { return a.ServiceName != service })...)
	r.ErrorAnomalies = append(r.ErrorAnomalies,
		slices.DeleteFunc(slices.Clone(from.ErrorAnomalies), func(a api.ErrorAnomaly) bool { return a.ServiceName != service })...)
}
