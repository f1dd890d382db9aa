// Package investigate answers a question about a service. It picks the subject, compares the
// present with the past, and follows time or errors down to one function.
package investigate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

const (
	maxQuestionBytes = 2000
	// A question that names no service looks at this many, those stored last.
	maxAskedServices = 20
	maxMatches       = 8
)

// Investigator answers from one store, and measures if that has too little.
type Investigator struct {
	Views    *view.Source
	Measurer Measurer
}

// Measurer measures a service wherever it runs.
type Measurer interface {
	// Observe attaches, and returns once all that it has measured can be read from the store.
	Observe(ctx context.Context, permit access.Permit, req api.AttachRequest) (*report.Run, error)
	// FindErrors traces some functions in the service that req names.
	FindErrors(ctx context.Context, permit access.Permit, req api.AttachRequest, query measure.ErrorQuery, notes *api.Notes) (*report.ErrorsFound, error)
}

// Ask carries out api.Investigate. It measures the service if nothing recent is stored, or
// too little, and to find where an error arises.
func (x *Investigator) Ask(ctx context.Context, permit access.Permit, req api.AskRequest) (*api.AskReply, error) {
	if err := api.CheckMeasuring(req.Duration); err != nil {
		return nil, err
	}
	if strings.TrimSpace(req.Question) == "" || len(req.Question) > maxQuestionBytes {
		return nil, advice.Invalid.Errorf(`ask a question of 1 to %d bytes, such as "why is checkout slow?"`, maxQuestionBytes)
	}
	a := &investigation{Investigator: x, permit: permit, req: req, duration: cmp.Or(req.Duration, api.DefaultMeasuring)}
	if err := a.prepare(ctx); err != nil {
		return nil, err
	}
	if err := a.investigate(ctx); err != nil {
		return nil, err
	}
	return a.finish(), nil
}

// investigation is the state of one question.
type investigation struct {
	*Investigator
	permit   access.Permit
	req      api.AskRequest
	duration time.Duration
	question discovery.Question
	target   string      // by which the service's process is found
	notes    api.Notes   // the warnings that hold whatever a look finds
	others   []string    // the other services that the question may be about
	visited  [][2]string // the services and endpoints whose waits led here
	findings
}

// findings are what one look at the store gives.
type findings struct {
	reply   *api.AskReply
	subject discovery.Subject
	// stale means that the stored evidence is too old, and thin that there is too little.
	stale, thin bool
	// suspects are the functions to trace for errors.
	suspects []string
	graph    *discovery.Graph
	// hop is the call to another service in which the path ends, if it does.
	hop *api.Hop
	// finding and next make the recommendation.
	finding string
	next    advice.Text
}

func (a *investigation) investigate(ctx context.Context) error {
	if err := a.look(ctx); err != nil {
		return err
	}
	if a.wantsMeasuring() {
		// An interrupted measurement is stored, and still gives an answer.
		if err := a.measure(ctx); err != nil {
			a.notes.Warn("could not measure now: %v", err)
		} else if err := a.look(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	if a.suspects != nil && !a.endsInThePast() && ctx.Err() == nil {
		if err := a.traceErrors(ctx); err != nil {
			a.notes.Warn("could not trace the errors: %v", err)
		}
	}
	if a.hop != nil {
		a.followHop(ctx)
	}
	return nil
}

// look answers the question from what is stored.
func (a *investigation) look(ctx context.Context) error {
	var notes api.Notes
	return a.Views.Read(ctx, a.permit, a.req.Selection, &notes, func(v *view.View) error {
		r := &api.AskReply{
			Intent: a.question.Intent, Services: append([]string{v.Service}, a.others...), Keywords: a.question.Keywords,
			ServiceName: v.Service, Period: api.Period{BuildID: v.Build.ID}, Path: []api.AskStep{}, Confidence: api.NoConfidence,
			PerformanceAnomalies: []api.PerformanceAnomaly{}, FunctionAnomalies: []api.FunctionAnomaly{}, ErrorAnomalies: []api.ErrorAnomaly{},
		}
		a.findings, v.Notes = findings{reply: r}, &r.Notes
		hits, err := a.search(v)
		if err != nil {
			return err
		}
		h, err := v.History()
		if err != nil {
			return err
		}
		addAnomalies(r, v.Service, h)
		for _, name := range a.others {
			other, err := v.OfService(name)
			if err != nil {
				return err
			}
			past, err := other.History()
			if err != nil {
				return err
			}
			addAnomalies(r, name, past)
		}
		return a.examine(v, h, hits)
	})
}

func (a *investigation) search(v *view.View) ([]search.Hit, error) {
	index, err := v.SearchIndex()
	if err != nil || len(a.question.Topic()) == 0 {
		return nil, err
	}
	found, err := index.Search(strings.Join(a.question.Topic(), " "), search.Options{MinScore: float64(v.Config().Search().MinScore), Own: v.Own.Package})
	if errors.Is(err, search.ErrQuery) {
		return nil, nil
	}
	return found.Hits, err
}

// wantsMeasuring reports whether the present would answer better than the store.
func (a *investigation) wantsMeasuring() bool {
	aboutThePast := !a.req.Since.IsZero() && !a.stale || a.endsInThePast()
	// A service that only spans tell of may be nowhere near.
	elsewhere := store.IsOfSpans(a.reply.BuildID) && (a.hop != nil || a.visited != nil)
	return (a.stale || a.thin) && !elsewhere && !aboutThePast && !a.question.LookUp
}

func (a *investigation) endsInThePast() bool {
	return !a.req.Until.IsZero() && a.req.Until.Before(time.Now())
}

// measure attaches to the service, and turns the question to the build that it runs.
func (a *investigation) measure(ctx context.Context) error {
	o, err := a.Measurer.Observe(ctx, a.permit, api.AttachRequest{Target: a.target, Host: a.req.Host, Service: a.req.Service, Duration: a.duration})
	if err != nil {
		return err
	}
	if o.Notes.Failed { // and the answer comes from the store
		return errors.New(strings.Join(o.Notes.Warnings, "; "))
	}
	a.notes.AddWarnings(o.Notes)
	a.req.Build = o.Measurement.BuildID
	return nil
}

// suggestedTools are the MCP tools of the steps that an answer may advise, in the order in
// which a reply lists them.
var suggestedTools = []struct{ operation, tool string }{
	{advice.OpTrace, "coral_attach_uprobe"}, {advice.OpContext, "coral_get_function_context"},
	{advice.OpSearch, "coral_search_functions"}, {advice.OpAttach, "coral_profile"},
}

func (a *investigation) finish() *api.AskReply {
	r := a.reply
	rankAnomalies(r)
	a.notes.AddWarnings(r.Notes)
	r.Notes = a.notes
	if a.stale && !r.To.IsZero() {
		doubt(r, "the evidence is %v old", time.Since(r.To).Round(time.Minute))
	}
	r.Recommendation = r.Recommend(advice.Textf("%s %v", strings.TrimSpace(a.finding), a.next))
	r.SuggestedTools = []string{}
	for _, s := range suggestedTools {
		if slices.ContainsFunc(r.NextSteps, func(step advice.Step) bool { return step.Operation == s.operation }) {
			r.SuggestedTools = append(r.SuggestedTools, s.tool)
		}
	}
	return r
}

// doubt lowers a reply's confidence, and says why.
func doubt(r *api.AskReply, format string, args ...any) {
	r.Warn(format, args...)
	if r.Confidence == api.HighConfidence {
		r.Confidence = api.LowConfidence
	}
}

// prepare reads the question, and settles which service it is about.
func (a *investigation) prepare(ctx context.Context) error {
	sel := &a.req.Selection
	a.target = sel.Service
	if sel.Service != "" {
		if err := a.Views.Indexer.Adopt(ctx, a.permit, sel, &a.notes); err != nil {
			return err
		}
	}
	sel.OrProcess = false
	a.Views.Refresh(ctx, a.permit, sel.Service, sel.Host)
	err := a.Views.Browse(ctx, a.permit, func(c *view.Catalog) error {
		names := store.ServiceNames(c.Services())
		a.question = discovery.ParseQuestion(a.req.Question, names)
		switch {
		case sel.Service != "" || len(names) == 0:
			return nil
		case len(a.question.Services) > 0:
			names = a.question.Services
		}
		names, _ = api.Cut(names, maxAskedServices)
		return a.chooseService(c, names)
	})
	if errors.Is(err, store.ErrEmpty) {
		return advice.Errorf("%w; or name a running process with %v", err, advice.Service)
	}
	a.question.Service = sel.Service
	if err != nil || !sel.Since.IsZero() || a.question.Since.IsZero() || sel.Service == "" {
		return err
	}
	return a.Views.Read(ctx, a.permit, *sel, &api.Notes{}, a.takeQuestionsTime)
}

// takeQuestionsTime divides the present from the baseline at the time that the
// question names, as Since does. If all that was measured is on one side of that
// time, there would be nothing to compare, and the usual division stays.
func (a *investigation) takeQuestionsTime(v *view.View) error {
	since := a.question.Since
	measurements, err := v.Measurements(store.Scope{To: a.req.Until})
	if slices.ContainsFunc(measurements, func(m store.Measurement) bool { return m.From.Before(since) }) &&
		slices.ContainsFunc(measurements, func(m store.Measurement) bool { return m.To.After(since) }) &&
		(a.req.Until.IsZero() || since.Before(a.req.Until)) {
		a.req.Since = since
	}
	return err
}

// chooseService picks among some services the one whose endpoints fit the question best. Of
// equals it takes the one in most trouble, and then the first.
func (a *investigation) chooseService(c *view.Catalog, names []string) error {
	a.req.Service, a.target = names[0], names[0]
	if len(names) == 1 {
		return nil
	}
	var onHost []string
	var all []discovery.Candidate
	var services []string // of each of those
	for _, name := range names {
		v, err := c.View(name, api.Selection{Host: a.req.Host, Since: a.req.Since, Until: a.req.Until}, &api.Notes{})
		if errors.Is(err, view.ErrNotOnHost) {
			continue
		} else if err != nil {
			return err
		}
		h, err := v.History()
		if err != nil {
			return err
		}
		routes, err := v.Routes()
		if err != nil {
			return err
		}
		onHost = append(onHost, name)
		for _, candidate := range a.candidates(h, routes, nil) {
			all, services = append(all, candidate), append(services, name)
		}
	}
	if len(onHost) == 0 {
		return nil // for the first look to refuse
	}
	chosen := onHost[0]
	if i := discovery.ChooseCandidate(a.question, all); i >= 0 {
		chosen = services[i]
	}
	if len(onHost) > 1 {
		a.notes.Warn("following %s, of %d services; %v chooses another", chosen, len(onHost), advice.Service)
	}
	a.req.Service, a.target = chosen, chosen
	a.others = slices.DeleteFunc(onHost, func(name string) bool { return name == chosen })
	return nil
}
