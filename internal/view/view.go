// Package view reads the store for a query. A View is one build of one service, on one host
// or all, inside a transaction. It has no way to read outside that.
package view

import (
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/store"
)

// View is one build of one service, inside a transaction.
type View struct {
	Service      string
	Host         string // empty for all
	Build        store.BuildRecord
	Own          discovery.Own
	Since, Until time.Time // either may be zero
	// Notes takes the warnings of what is read.
	Notes *api.Notes

	builds  []store.BuildRecord // all of the service's, the newest first
	catalog *Catalog
	source  *Source
	tx      store.Reader
}

// WithBuild returns the view of another of the service's builds.
func (v *View) WithBuild(build store.BuildRecord) *View {
	other := *v
	other.Build = build
	return &other
}

// OfService returns the view of another service, on the same host and in the same window.
// Its warnings are dropped.
func (v *View) OfService(service string) (*View, error) {
	return v.catalog.View(service, api.Selection{Host: v.Host, Since: v.Since, Until: v.Until}, &api.Notes{})
}

// Config returns the settings that queries go by.
func (v *View) Config() *config.Config { return &v.source.Config }

// Period describes measurements of the view's build.
func (v *View) Period(from, to time.Time) api.Period {
	return api.Period{BuildID: v.Build.ID, From: from, To: to}
}

// Window is how far back from the latest measurement a query reads, unless it has a Since.
func (v *View) Window() time.Duration {
	return time.Duration(v.Config().Discovery().CallGraph.ContributionWindow)
}

// Scope returns the measurements to read.
func (v *View) Scope() (store.Scope, error) {
	scope := store.Scope{BuildID: v.Build.ID, From: v.Since, To: v.Until}
	if !v.Since.IsZero() {
		return scope, nil
	}
	measurements, err := v.Measurements(scope)
	for _, m := range measurements {
		if from := v.Clip(m.To).Add(-v.Window()); from.After(scope.From) {
			scope.From = from
		}
	}
	return scope, err
}

// Clip returns t, or the end of the selection if that is earlier.
func (v *View) Clip(t time.Time) time.Time {
	if !v.Until.IsZero() && v.Until.Before(t) {
		return v.Until
	}
	return t
}

// warnOfUnseen warns of the processes and hosts that a query cannot see.
func (v *View) warnOfUnseen() {
	var silent, others, gaps []string
	var gap fleet.Gap
	since := v.Since
	if since.IsZero() {
		since = time.Now().Add(-v.Window())
	}
	if omitted := v.source.Fleet.Watchlist.Omitted(v.Service); omitted != "" && (v.Host == "" || v.Host == v.source.Fleet.Host) {
		v.Notes.Warn("in the watch of %s, %s", v.Service, omitted)
	}
	var partial []string
	var omitted string
	for _, in := range v.source.Fleet.OnAgents(v.Service, v.Host) {
		if in.Omitted != "" {
			partial, omitted = append(partial, in.Host), max(omitted, in.Omitted)
		}
		if in.Silent {
			silent = append(silent, in.Host)
		} else if in.BuildID != v.Build.ID && v.Build.ID == v.builds[0].ID {
			others = append(others, in.Host)
		}
		if in.Gap.To.After(since) {
			gaps, gap = append(gaps, in.Host), in.Gap
		}
	}
	if len(partial) > 0 {
		v.Notes.Warn("the watch of %s on %s is partial; on one host, %.300q", v.Service, present.ListSorted(partial), omitted)
	}
	if len(silent) > 0 {
		v.Notes.Warn("the agent on %s does not answer, so its latest measurements of %s are missing", present.ListSorted(silent), v.Service)
	}
	if len(others) > 0 {
		v.Notes.Warn("%s runs another build on %s, which is left out; %v%v chooses that",
			v.Service, present.ListSorted(others), advice.Host, advice.Optional(" or %v", advice.Build))
	}
	if len(gaps) > 0 {
		v.Notes.Warn("the agent on %s dropped reports that it could not deliver, such as %d from %s to %s; its own store still has them",
			present.ListSorted(gaps), gap.Flushes, gap.From.Format(time.RFC3339), gap.To.Format(time.RFC3339))
	}
}
