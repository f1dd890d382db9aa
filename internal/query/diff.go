package query

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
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

// comparison is two sides, and the units that both have. A unit is what times are compared
// for one of: an endpoint's requests, a function's calls or a second of a job.
type comparison struct {
	old, now *view.Side
	own      discovery.Own
	units    []comparedUnit
}

// perSecond is the unit of a job that was not timed.
const perSecond = "second"

type comparedUnit struct {
	per      string
	old, now discovery.Unit
	// The samples of each side that the unit is made of.
	oldPart, nowPart *callgraph.Profile
}

func compare(v *view.View, old, now string) (c *comparison, err error) {
	c = &comparison{own: v.Own}
	if c.old, c.now, err = v.Sides(cmp.Or(old, "@prev"), cmp.Or(now, "@latest")); err != nil {
		return nil, err
	}
	switch a, b := c.old.Profile, c.now.Profile; {
	case a.Measured == 0 || b.Measured == 0:
		v.Notes.Warn("one side has no samples, so only the builds' functions are compared")
		return c, nil
	case c.old.Build.ID == c.now.Build.ID && a.From.Before(b.To) && b.From.Before(a.To):
		v.Notes.Warn("the two sides overlap in time, which makes them look alike")
	}
	c.findUnits(v.Notes)
	return c, nil
}

func (c *comparison) isEndpoint(per string) bool { return c.now.Traffic.Endpoint(per) != nil }

// findUnits takes the endpoints that both sides served, then the functions that
// both timed outside those, and only failing both, the jobs.
func (c *comparison) findUnits(notes *api.Notes) {
	covered := map[string]bool{}
	add := func(per string, unit func(*view.Side) (discovery.Unit, *callgraph.Profile)) {
		u := comparedUnit{per: per}
		u.old, u.oldPart = unit(c.old)
		u.now, u.nowPart = unit(c.now)
		// A job may well take no time on one side, but a request or call without a mean never ended.
		if per != perSecond && (u.old.Work.Mean == 0 || u.now.Work.Mean == 0) {
			return
		}
		for _, w := range []*discovery.Work{u.old.Work, u.now.Work} {
			for name := range w.Functions() {
				covered[name] = true
			}
		}
		c.units = append(c.units, u)
	}
	for _, e := range c.now.Traffic.Endpoints {
		if c.old.Traffic.Endpoint(e.Name) != nil {
			add(e.Name, func(s *view.Side) (discovery.Unit, *callgraph.Profile) {
				e := s.Traffic.Endpoint(e.Name)
				w, part := discovery.EndpointWork(s.Profile, c.own, e, s.Traffic.SoleHandler(e.Name, e.Handler))
				return discovery.Unit{Work: w, Calls: discovery.CallsOf(&s.Traffic.Traffic, e)}, part
			})
		}
	}
	// The longest come first, and so callers before their callees.
	busy := func(name string) time.Duration {
		calls := discovery.Calls{Latency: c.now.Timings[name].Latency}
		return calls.Mean() * time.Duration(calls.Latency.Total())
	}
	for _, name := range slices.SortedFunc(maps.Keys(c.now.Timings), func(a, b string) int { return cmp.Or(cmp.Compare(busy(b), busy(a)), cmp.Compare(a, b)) }) {
		if c.old.Timings[name] != nil && !covered[name] {
			add(name, func(s *view.Side) (discovery.Unit, *callgraph.Profile) {
				w, part := discovery.FunctionWork(s.Profile, c.own, name)
				calls := discovery.Calls{Latency: s.Timings[name].Latency}
				w.Mean = calls.Mean()
				return discovery.Unit{Work: w, Calls: calls}, part
			})
		}
	}
	if len(c.units) > 0 {
		return
	}
	notes.Warn("no endpoint or function was timed on both sides, so times are for each second, and change with the load; measure with uprobes, for 3 s or more")
	jobs := map[string]bool{}
	for _, path := range slices.Concat(discovery.Summarise(c.now.Profile, c.own).Paths, discovery.Summarise(c.old.Profile, c.own).Paths) {
		if jobs[path.Frame.Function] {
			continue
		}
		jobs[path.Frame.Function] = true
		add(perSecond, func(s *view.Side) (discovery.Unit, *callgraph.Profile) {
			w, part := discovery.FunctionWork(s.Profile, c.own, path.Frame.Function)
			w.Mean = time.Duration(float64(w.Time()) / s.Profile.Measured.Seconds())
			return discovery.Unit{Work: w}, part
		})
	}
}

// profiles returns the samples of the units that both sides have. Those of the old
// side are scaled to the new side's number of requests or calls, so that a path's
// difference is one of time for each, and not of load.
func (c *comparison) profiles() (old, now *callgraph.Profile, err error) {
	if len(c.units) == 0 {
		return nil, nil, errors.New("no work was sampled on both sides, so there is no graph to draw")
	}
	none := func(*callgraph.Sample) bool { return false }
	old, now = c.old.Profile.Filter(none), c.now.Profile.Filter(none)
	count := func(sampled, mean time.Duration) float64 { return float64(sampled) / float64(mean) }
	for _, u := range c.units {
		now.Samples = append(now.Samples, u.nowPart.Samples...)
		if u.old.Work.Time() == 0 || u.now.Work.Time() == 0 {
			continue
		}
		scale := count(u.now.Work.Time(), u.now.Work.Mean) / count(u.old.Work.Time(), u.old.Work.Mean)
		for _, s := range u.oldPart.Samples {
			for fold := range s.Nanos {
				s.Nanos[fold] = int64(scale * float64(s.Nanos[fold]))
			}
			old.Samples = append(old.Samples, s)
		}
	}
	return old, now, nil
}

// reversed returns the comparison with its sides exchanged.
func (c *comparison) reversed() *comparison {
	r := &comparison{old: c.now, now: c.old, own: c.own}
	for _, u := range c.units {
		r.units = append(r.units, comparedUnit{per: u.per, old: u.now, now: u.old, oldPart: u.nowPart, nowPart: u.oldPart})
	}
	return r
}

// flameGraph draws the new side, or else the old one.
func (c *comparison) flameGraph(req api.ExportRequest, service string, drawOld bool) ([]byte, error) {
	opts := export.Options{
		Format: export.Format(req.Format), Own: c.own.Frame, Earlier: drawOld,
		Title: service + ": change in time for each request or call",
		Subtitle: fmt.Sprintf("build %.12s at %s, against %.12s at %s",
			c.now.Build.ID, c.now.Profile.From.Local().Format(time.DateTime), c.old.Build.ID, c.old.Profile.From.Local().Format(time.DateTime)),
	}
	if drawOld {
		c, opts.Subtitle = c.reversed(), opts.Subtitle+", whose widths are drawn"
	}
	other, drawn, err := c.profiles()
	if err != nil {
		return nil, err
	}
	opts.Kind, opts.Baseline = discovery.SampleKind(drawn), other
	var content bytes.Buffer
	err = export.Write(&content, drawn, opts)
	return content.Bytes(), err
}
