package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

// ParseTime reads a time, or how long before now that is.
func ParseTime(text string, now time.Time) (time.Time, error) {
	if text == "now" {
		return now, nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, -int(days)), nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, BadRequest("give a duration such as 15m or 2d, or a time such as 2026-01-02T15:04:05Z")
}

// side is what was measured on one side of a comparison.
type side struct {
	build   store.BuildRecord
	profile *callgraph.Profile
	served  *served
	timings map[string]*callgraph.Timing
}

// side reads @latest, @prev, @N, build:ID or TIME..TIME.
func (v *view) side(text string) (*side, error) {
	scope, err := v.sideScope(text)
	if err != nil {
		return nil, err
	}
	s := &side{}
	if s.build, err = v.chooseBuild(scope.BuildID); err != nil {
		return nil, err
	}
	if s.profile, err = v.Profile(scope); err != nil {
		return nil, err
	}
	periods, err := v.Traffic(scope)
	if err == nil && len(periods) == 0 && scope.Measurement != 0 && s.profile.Measured > 0 {
		// An attach leaves its requests to a watch of the same process.
		on := *v
		on.host = scope.Host
		periods, err = on.Traffic(store.Scope{Service: v.service, BuildID: scope.BuildID, From: s.profile.From, To: s.profile.To})
	}
	if err != nil {
		return nil, err
	}
	s.served = merge(periods)
	timings, err := v.Timings(scope)
	s.timings = mergeTimings(timings)
	return s, err
}

func (v *view) sideScope(text string) (scope store.Scope, err error) {
	scope.Service = v.service
	if id, ok := strings.CutPrefix(text, "build:"); ok && id != "" {
		of := *v
		if of.build, err = v.chooseBuild(id); err != nil {
			return scope, err
		}
		return of.scope()
	}
	if from, to, ok := strings.Cut(text, ".."); ok {
		return v.windowScope(from, to)
	}
	n, err := strconv.Atoi(cmp.Or(map[string]string{"@latest": "0", "@prev": "1"}[text], strings.TrimPrefix(text, "@")))
	if err != nil || n < 0 || !strings.HasPrefix(text, "@") {
		return scope, BadRequest("%.80q is not a side; give @latest, @prev, @N, build:ID or TIME..TIME", text)
	}
	measurements, err := v.Measurements(scope)
	if err != nil {
		return scope, err
	}
	all := stretches(measurements)
	if n >= len(all) {
		return scope, fmt.Errorf("%s needs %d measurements of %s, and %d are stored; run `sudo probe attach PID` before and after a change", text, n+1, v.service, len(all))
	}
	scope = all[n]
	// A stretch of days would blur what has just changed, and be slow to read.
	if earliest := scope.To.Add(-time.Duration(v.engine.config.Discovery().CallGraph.ContributionWindow)); scope.Measurement == 0 && scope.From.Before(earliest) {
		scope.From = earliest
	}
	return scope, nil
}

// stretches returns each attach, and each stretch that the daemon spent on one
// build, the newest first.
func stretches(measurements []store.Measurement) (all []store.Scope) {
	watching, attached := -1, -1
	var last store.Measurement // of the attaches
	for _, m := range measurements {
		switch {
		case m.Kind == "attach" && attached >= 0 && m.Host != last.Host && m.BuildID == last.BuildID && m.To.After(last.From):
			// A colony's attach is one on each host, and they are read together by their time.
			all[attached] = store.Scope{Service: m.Service, BuildID: m.BuildID, From: m.From, To: later(m.To, last.To)}
		case m.Kind == "attach":
			attached, last = len(all), m
			all = append(all, store.Scope{Service: m.Service, BuildID: m.BuildID, Host: m.Host, Measurement: m.ID})
		case m.Kind != store.Continuous:
		case watching >= 0 && all[watching].BuildID == m.BuildID:
			all[watching].From, all[watching].To = m.From, later(m.To, all[watching].To)
		default:
			watching, all = len(all), append(all, store.Scope{Service: m.Service, BuildID: m.BuildID, From: m.From, To: m.To})
		}
	}
	return all
}

func (v *view) windowScope(from, to string) (scope store.Scope, err error) {
	now := time.Now()
	if scope.From, err = ParseTime(from, now); err != nil {
		return scope, err
	}
	if scope.To, err = ParseTime(cmp.Or(to, "now"), now); err != nil {
		return scope, err
	}
	if scope.Service = v.service; !scope.From.Before(scope.To) {
		return scope, BadRequest("the window %s..%s ends before it begins; write the earlier time first, as in 2h..1h", from, to)
	}
	measurements, err := v.Measurements(scope)
	if err != nil {
		return scope, err
	}
	if len(measurements) == 0 {
		return scope, fmt.Errorf("nothing of %s was measured from %s to %s", v.service, scope.From.Format(time.DateTime), scope.To.Format(time.DateTime))
	}
	scope.BuildID = measurements[0].BuildID
	if slices.ContainsFunc(measurements, func(m store.Measurement) bool { return m.BuildID != scope.BuildID }) {
		v.notes.warn("several builds ran in %s..%s, and only the last, %.12s, is read", from, to, scope.BuildID)
	}
	return scope, nil
}
