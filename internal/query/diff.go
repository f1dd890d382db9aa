package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/view"
)

func init() { register(api.CompareMeasurements, (*Queries).diff) }

// The most rows of each kind in a diff.
const maxRegressions, maxImprovements, maxAdded = 12, 8, 7

func (q *Queries) diff(ctx context.Context, permit access.Permit, req api.DiffRequest) (*api.DiffReply, error) {
	reply := &api.DiffReply{}
	output := api.ExportRequest{Format: req.Format}
	if err := output.Check(); err != nil {
		return nil, err
	}
	if !export.Format(output.Format).IsFlameGraph() {
		return nil, advice.Invalid.Errorf("a comparison is drawn as svg or html, not %s", output.Format)
	}
	var c *comparison
	sel := api.Selection{Service: req.Service, Host: req.Host, OrProcess: req.OrProcess}
	err := q.Views.ReadFresh(ctx, permit, sel, &reply.Notes, func(v *view.View) (err error) {
		if c, err = compare(v, req.Old, req.New); err != nil {
			return err
		}
		reply.ServiceName = v.Service
		return fillStaticChanges(reply, v, c)
	})
	if err != nil {
		return nil, err
	}
	reply.Period, reply.Old = c.now.Period(), c.old.Period()
	fillShifts(reply, c)
	if req.Format != "" {
		reply.Content, err = c.flameGraph(output, reply.ServiceName, mostlyGone(reply))
	}
	return reply, err
}

func fillShifts(r *api.DiffReply, c *comparison) {
	r.Means, r.Regressions, r.Improvements = []api.UnitChange{}, []api.Shift{}, []api.Shift{}
	for _, u := range c.units {
		shifts, whole := discovery.Diff(u.old, u.now)
		if whole != 0 {
			r.Means = append(r.Means, api.UnitChange{Per: u.per, OldMeanMs: api.InMillis(u.old.Work.Mean), NewMeanMs: api.InMillis(u.now.Work.Mean)})
		}
		for _, s := range shifts {
			list := &r.Regressions
			if s.Added < 0 {
				list = &r.Improvements
			}
			*list = append(*list, api.Shift{
				Place: api.Place{FunctionName: s.Frame.Function, FilePath: s.Frame.File, LineNumber: s.Frame.StartLine}, Per: u.per, Inherited: s.Inherited, Call: s.Call,
				OldMs: api.InMillis(s.Old), NewMs: api.InMillis(s.New), AddedMs: api.InMillis(s.Added), MarginMs: api.Millis(s.Margin, !s.Inherited),
				OldAtMost: s.OldAtMost, NewAtMost: s.NewAtMost,
			})
		}
	}
	slices.SortStableFunc(r.Means, func(a, b api.UnitChange) int { return cmp.Compare(b.NewMeanMs-b.OldMeanMs, a.NewMeanMs-a.OldMeanMs) })
	r.Means, r.MeansOmitted = api.Cut(r.Means, maxImprovements)
	r.Regressions, r.RegressionsOmitted = api.Cut(rankShifts(r.Regressions, c.isEndpoint), maxRegressions)
	r.Improvements, r.ImprovementsOmitted = api.Cut(rankShifts(r.Improvements, c.isEndpoint), maxImprovements)
	r.Recommendation = r.Recommend(adviseDiff(r, len(c.units) > 0))
}

// rankShifts keeps each function's largest. Of those that are inherited, the ones
// nearest to their origin, which have least time, come first.
//
// A job that sends the service requests changes by as much as they do. So where the
// two cannot be told apart, a change in a request comes before one outside requests.
func rankShifts(shifts []api.Shift, isEndpoint func(per string) bool) []api.Shift {
	const tie = 0.05 // of a change, by which the sender's own overhead may add to it
	inRequests := slices.ContainsFunc(shifts, func(s api.Shift) bool { return isEndpoint(s.Per) })
	key := func(s api.Shift) []float64 {
		if s.Inherited {
			return []float64{1, s.NewMs}
		}
		size := max(s.AddedMs, -s.AddedMs)
		if inRequests && !isEndpoint(s.Per) {
			size -= tie*size + *s.MarginMs
		}
		return []float64{0, -size}
	}
	slices.SortStableFunc(shifts, func(a, b api.Shift) int { return slices.Compare(key(a), key(b)) })
	seen := map[string]bool{}
	return slices.DeleteFunc(shifts, func(s api.Shift) bool {
		repeated := seen[s.FunctionName]
		seen[s.FunctionName] = true
		return repeated
	})
}

func adviseDiff(r *api.DiffReply, compared bool) advice.Text {
	switch {
	case len(r.Regressions) > 0:
		s := r.Regressions[0]
		return advice.Textf("%s adds %v ms to each %s. Go on with %v.",
			dwarf.ShortName(s.FunctionName), s.AddedMs, dwarf.ShortName(s.Per), advice.Context(s.FunctionName))
	case len(r.Means) > 0 && r.Means[0].NewMeanMs > r.Means[0].OldMeanMs:
		return advice.Textf("%s is slower, but no function stands out from the noise. The host may have been busier; if not, measure both sides for longer.",
			dwarf.ShortName(r.Means[0].Per))
	case !compared:
		return advice.Textf("No times could be compared. Measure both sides under load with %v.", advice.Attach)
	case len(r.Improvements) > 0:
		s := r.Improvements[0]
		return advice.Textf("Nothing is slower by more than the noise. %s takes %v ms less in each %s.",
			dwarf.ShortName(s.FunctionName), -s.AddedMs, dwarf.ShortName(s.Per))
	}
	return advice.Textf("Nothing is slower by more than the noise.")
}

// mostlyGone reports whether the largest change left its function too little time to
// be seen in a graph of the new side.
func mostlyGone(r *api.DiffReply) bool {
	if len(r.Improvements) == 0 {
		return false
	}
	const shrunkBy = 10 // times
	best := r.Improvements[0]
	return (best.NewAtMost || shrunkBy*best.NewMs < best.OldMs) && (len(r.Regressions) == 0 || r.Regressions[0].AddedMs < -best.AddedMs)
}

func fillStaticChanges(r *api.DiffReply, v *view.View, c *comparison) error {
	r.Added, r.Removed, r.AddedEdges, r.RemovedEdges = []api.Place{}, []api.Place{}, []api.Call{}, []api.Call{}
	if c.old.Build.ID == c.now.Build.ID {
		return nil
	}
	var indexes [2]*static.Index
	for i, s := range []*view.Side{c.old, c.now} {
		of := v.WithBuild(s.Build)
		err := of.CheckIndexed()
		if err == nil {
			indexes[i], err = of.Graph()
		}
		if err != nil {
			return err
		}
	}
	list := func(x, other *static.Index, places *[]api.Place, placesOmitted *int, calls *[]api.Call, callsOmitted *int) {
		functions, edges := discovery.OnlyIn(x, other, c.own)
		functions, *placesOmitted = api.Cut(functions, maxAdded)
		edges, *callsOmitted = api.Cut(edges, maxAdded)
		for _, f := range functions {
			*places = append(*places, api.PlaceOf(f))
		}
		for _, e := range edges {
			*calls = append(*calls, api.Call{Caller: e[0], Callee: e[1]})
		}
	}
	list(indexes[1], indexes[0], &r.Added, &r.AddedOmitted, &r.AddedEdges, &r.AddedEdgesOmitted)
	list(indexes[0], indexes[1], &r.Removed, &r.RemovedOmitted, &r.RemovedEdges, &r.RemovedEdgesOmitted)
	return nil
}
