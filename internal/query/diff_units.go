package query

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/view"
)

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
