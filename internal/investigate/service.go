package investigate

import (
	"context"
	"errors"
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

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
