package mcp

import (
	"context"

	"github.com/probe/probe/internal/api"
)

func diff(ctx context.Context, c *call) (reply, error) {
	r, err := api.CompareMeasurements.On(ctx, c.backend, api.DiffRequest{Service: c.text("service"), Host: c.text("host"), OrProcess: true, Old: c.text("old"), New: c.text("new")})
	if err != nil {
		return nil, err
	}
	c.concerns(r.ServiceName)
	r.Regressions, r.Improvements = keep(r.Regressions, 10, &r.RegressionsOmitted), keep(r.Improvements, 5, &r.ImprovementsOmitted)
	r.Added, r.Removed = keep(r.Added, 4, &r.AddedOmitted), keep(r.Removed, 4, &r.RemovedOmitted)
	r.AddedEdges, r.RemovedEdges = keep(r.AddedEdges, 4, &r.AddedEdgesOmitted), keep(r.RemovedEdges, 4, &r.RemovedEdgesOmitted)

	c.line("Service: %s. Old: build %.12s, %s. New: build %.12s, %s.", r.ServiceName, r.Old.BuildID, span(r.Old), r.BuildID, span(r.Period))
	c.rows("Mean times that changed", len(r.Means), r.MeansOmitted, wideRoom/2, func(i int) string {
		m := r.Means[i]
		return entry(name(m.Per), measured("%sms", &m.NewMeanMs), measured("was %sms", &m.OldMeanMs))
	})
	c.shifts("Slower, the origin first", r.Regressions, r.RegressionsOmitted)
	c.shifts("Faster", r.Improvements, r.ImprovementsOmitted)
	c.places("Added", r.Added, r.AddedOmitted)
	c.places("Removed", r.Removed, r.RemovedOmitted)
	c.calls("New calls", r.AddedEdges, r.AddedEdgesOmitted)
	c.calls("Calls removed", r.RemovedEdges, r.RemovedEdgesOmitted)
	c.advise(r, &r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.Regressions, &r.RegressionsOmitted, 4), part(&r.Improvements, &r.ImprovementsOmitted, 2), part(&r.Means, &r.MeansOmitted, 2),
		part(&r.Added, &r.AddedOmitted, 1), part(&r.Removed, &r.RemovedOmitted, 1), part(&r.AddedEdges, &r.AddedEdgesOmitted, 1), part(&r.RemovedEdges, &r.RemovedEdgesOmitted, 1))
	return r, nil
}

func (p *page) shifts(heading string, shifts []api.Shift, omitted int) {
	p.rows(heading, len(shifts), omitted, wideRoom, func(i int) string {
		s := shifts[i]
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber),
			join(" ", measured("%sms", new(max(s.AddedMs, -s.AddedMs))), measured("±%s", s.MarginMs), "for each "+name(s.Per)),
			measured("now %sms", &s.NewMs), flag(s.Inherited, "inherited from its callees"), when("in %s", name(s.Call)))
	})
}

func (p *page) calls(heading string, calls []api.Call, omitted int) {
	p.rows(heading, len(calls), omitted, wideRoom/2, func(i int) string { return name(calls[i].Caller) + " calls " + name(calls[i].Callee) })
}
