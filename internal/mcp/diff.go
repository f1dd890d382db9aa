package mcp

import (
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

func (c *call) diff(r *api.DiffReply) {
	r.Regressions, r.Improvements = keep(r.Regressions, 10, &r.RegressionsOmitted), keep(r.Improvements, 5, &r.ImprovementsOmitted)
	r.Added, r.Removed = keep(r.Added, 4, &r.AddedOmitted), keep(r.Removed, 4, &r.RemovedOmitted)
	r.AddedEdges, r.RemovedEdges = keep(r.AddedEdges, 4, &r.AddedEdgesOmitted), keep(r.RemovedEdges, 4, &r.RemovedEdgesOmitted)

	c.line("Service: %s. Old: build %.12s, %s. New: build %.12s, %s.", r.ServiceName, r.Old.BuildID, span(r.Old), r.BuildID, span(r.Period))
	writeRows(c, "Mean times that changed", r.Means, r.MeansOmitted, wideRoom/2, func(m api.UnitChange) string {
		return entry(name(m.Per), measured("%sms", &m.NewMeanMs), measured("was %sms", &m.OldMeanMs))
	})
	c.shifts("Slower, the origin first", r.Regressions, r.RegressionsOmitted)
	c.shifts("Faster", r.Improvements, r.ImprovementsOmitted)
	c.places("Added", r.Added, r.AddedOmitted)
	c.places("Removed", r.Removed, r.RemovedOmitted)
	c.calls("New calls", r.AddedEdges, r.AddedEdgesOmitted)
	c.calls("Calls removed", r.RemovedEdges, r.RemovedEdgesOmitted)
	c.advise(&r.Recommendation)
	c.fitInto(wideObjectRoom, part(&r.Regressions, &r.RegressionsOmitted, 4), part(&r.Improvements, &r.ImprovementsOmitted, 2), part(&r.Means, &r.MeansOmitted, 2),
		part(&r.Added, &r.AddedOmitted, 1), part(&r.Removed, &r.RemovedOmitted, 1), part(&r.AddedEdges, &r.AddedEdgesOmitted, 1), part(&r.RemovedEdges, &r.RemovedEdgesOmitted, 1))
}

func (c *call) shifts(heading string, shifts []api.Shift, omitted int) {
	writeRows(c, heading, shifts, omitted, wideRoom, func(s api.Shift) string {
		return entry(located(s.FunctionName, s.FilePath, s.LineNumber),
			present.Join(" ", measured("%sms", new(max(s.AddedMs, -s.AddedMs))), measured("±%s", s.MarginMs), "for each "+name(s.Per)),
			measured("now %sms", &s.NewMs), present.If(s.Inherited, "inherited from its callees"), present.When("in %s", name(s.Call)))
	})
}

func (c *call) calls(heading string, calls []api.Call, omitted int) {
	writeRows(c, heading, calls, omitted, wideRoom/2, func(edge api.Call) string { return name(edge.Caller) + " calls " + name(edge.Callee) })
}
