package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/timetext"
)

// Side is what was measured on one side of a comparison.
type Side struct {
	Build   store.BuildRecord
	Profile *callgraph.Profile
	Traffic *report.Traffic
	Timings map[string]*callgraph.Timing
}

// Period returns what the side's samples are of.
func (s *Side) Period() api.Period {
	return api.Period{BuildID: s.Build.ID, From: s.Profile.From, To: s.Profile.To}
}

// operand is the measurements that one side's text selects.
type operand struct {
	store.Scope
	// run is set for @N. It is an attach, or a stretch that the daemon spent on one build.
	run *serviceRun
}

func (x *operand) is(kind string) bool { return x.run != nil && x.run.kind == kind }

// Sides reads the two sides of a comparison.
func (v *View) Sides(oldText, newText string) (old, now *Side, err error) {
	from, err := v.parseSide(oldText)
	if err != nil {
		return nil, nil, err
	}
	to, err := v.parseSide(newText)
	if err != nil {
		return nil, nil, err
	}
	// A watch goes on through an attach, and only what came before is a baseline for that.
	if from.is(store.Continuous) && to.is("attach") && from.BuildID == to.BuildID && from.From.Before(to.run.from) {
		from.To = callgraph.Earlier(from.To, to.run.from)
	}
	if from.is("attach") && to.is("attach") && areSiblings(from.run, to.run) {
		v.Notes.Warn("the sides are different processes of one build that were both running, so they may always have differed; " +
			"to see a change, measure one of them twice")
	}
	if old, err = v.readSide(from); err != nil {
		return nil, nil, err
	}
	now, err = v.readSide(to)
	return old, now, err
}

// areSiblings reports whether the later of two runs has only processes that the earlier
// one could have measured, and did not.
func areSiblings(a, b *serviceRun) bool {
	if b.from.Before(a.from) {
		a, b = b, a
	}
	return a.buildID == b.buildID && !slices.ContainsFunc(b.members, func(m store.Measurement) bool {
		return m.Started.IsZero() || m.Started.After(a.from) ||
			slices.ContainsFunc(a.members, func(other store.Measurement) bool { return other.Host == m.Host && other.PID == m.PID })
	})
}

func (v *View) readSide(x operand) (s *Side, err error) {
	// A stretch of days would blur what has just changed, and be slow to read.
	if x.is(store.Continuous) {
		x.From = callgraph.Later(x.From, x.To.Add(-v.Window()))
	}
	s = &Side{}
	if s.Build, err = v.ChooseBuild(x.BuildID); err != nil {
		return nil, err
	}
	if s.Profile, err = v.Profile(x.Scope); err != nil {
		return nil, err
	}
	var periods []store.TrafficPeriod
	if x.is("attach") {
		periods, err = v.trafficDuring(x.run)
	} else {
		periods, err = v.Traffic(x.Scope)
	}
	if err != nil {
		return nil, err
	}
	s.Traffic = report.MergeTraffic(periods)
	timings, err := v.Timings(x.Scope)
	s.Timings = report.MergeTimings(timings)
	return s, err
}

// trafficDuring returns the requests that a run's processes served while it measured them.
// A watch or another attach of the same process may have stored those.
func (v *View) trafficDuring(r *serviceRun) ([]store.TrafficPeriod, error) {
	last := slices.MaxFunc(r.members, func(a, b store.Measurement) int { return a.To.Compare(b.To) })
	near, err := v.Traffic(store.Scope{BuildID: r.buildID, From: r.from, To: last.To})
	var within, around []store.TrafficPeriod
	for _, p := range near {
		middle := p.From.Add(p.To.Sub(p.From) / 2)
		sameProcess := func(m store.Measurement) bool { return m.Host == p.Host && m.PID == p.PID }
		if slices.ContainsFunc(r.members, func(m store.Measurement) bool {
			return m.ID == p.Measurement || sameProcess(m) && middle.After(m.From) && middle.Before(m.To)
		}) {
			within = append(within, p)
		}
		if p.PID == 0 || slices.ContainsFunc(r.members, sameProcess) {
			around = append(around, p)
		}
	}
	// Spans and merged periods name no process, and an older agent's watch was not cut to fit.
	counted := func(p store.TrafficPeriod) bool { return len(p.Endpoints) > 0 }
	if !slices.ContainsFunc(within, counted) {
		return around, err
	}
	return within, err
}

// parseSide reads @latest, @prev, @N, build:ID or TIME..TIME.
func (v *View) parseSide(text string) (x operand, err error) {
	if id, ok := strings.CutPrefix(text, "build:"); ok && id != "" {
		build, err := v.ChooseBuild(id)
		if err == nil {
			x.Scope, err = v.WithBuild(build).Scope()
		}
		return x, err
	}
	if from, to, ok := strings.Cut(text, ".."); ok {
		x.Scope, err = v.windowScope(from, to)
		return x, err
	}
	n, err := strconv.Atoi(cmp.Or(map[string]string{"@latest": "0", "@prev": "1"}[text], strings.TrimPrefix(text, "@")))
	if err != nil || n < 0 || !strings.HasPrefix(text, "@") {
		return x, advice.Invalid.Errorf("%.80q is not a side; give @latest, @prev, @N, build:ID or TIME..TIME", text)
	}
	measurements, err := v.Measurements(store.Scope{})
	if err != nil {
		return x, err
	}
	all := stretches(runsOf(measurements))
	if n >= len(all) {
		return x, advice.Errorf("%s needs %d measurements of %s, and %d are stored; run %v before and after a change", text, n+1, v.Service, len(all), advice.Attach)
	}
	x = operand{store.Scope{BuildID: all[n].buildID}, all[n]}
	if x.is("attach") {
		x.Among = x.run.ids()
	} else {
		x.From, x.To = x.run.from, x.run.to
	}
	return x, nil
}

// stretches returns each attach, and each stretch that the daemon spent on one
// build, the newest first.
func stretches(runs []*serviceRun) (all []*serviceRun) {
	var watching *serviceRun
	for _, r := range runs {
		switch {
		case r.kind == "attach":
			all = append(all, r)
		case r.kind != store.Continuous:
		case watching != nil && watching.buildID == r.buildID:
			watching.absorb(r)
		default:
			watching, all = r, append(all, r)
		}
	}
	return all
}

func (v *View) windowScope(from, to string) (scope store.Scope, err error) {
	if from == "" {
		return scope, advice.Invalid.Errorf("the window ..%.80s has no start; write it like 2h..1h, or yesterday..today", to)
	}
	if scope.From, scope.To, err = timetext.Window(from, cmp.Or(to, "now"), time.Now()); err != nil {
		return scope, advice.Invalid.Errorf("%v", err)
	}
	if !scope.From.Before(scope.To) {
		return scope, advice.Invalid.Errorf("the window %s..%s ends before it begins; write the earlier time first, as in 2h..1h", from, to)
	}
	measurements, err := v.Measurements(scope)
	if err != nil {
		return scope, err
	}
	if len(measurements) == 0 {
		return scope, fmt.Errorf("nothing of %s was measured from %s to %s", v.Service, scope.From.Format(time.DateTime), scope.To.Format(time.DateTime))
	}
	scope.BuildID = measurements[0].BuildID
	if slices.ContainsFunc(measurements, func(m store.Measurement) bool { return m.BuildID != scope.BuildID }) {
		v.Notes.Warn("several builds ran in %s..%s, and only the last, %.12s, is read", from, to, scope.BuildID)
	}
	return scope, nil
}
