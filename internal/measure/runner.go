// Package measure runs probe's instruments on one process of this host: the samplers, the
// timing of functions and the counting of requests. It flushes what they find to the store
// as it goes, and returns the whole as a report.Run.
package measure

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

// Runner starts measurements, and knows those that are running.
type Runner struct {
	Store store.Database
	// StorePath names the store in the same way for every run of probe.
	StorePath string
	Config    config.Config
	Finder    *target.Finder
	Indexer   *indexer.Indexer
	Writer    *flush.Writer
	Totals    *flush.Totals

	live concurrent.List[*measurement]
}

// Subject says whose request a measurement is, and how its process is found.
type Subject struct {
	Permit access.Permit
	Locate target.Locator
}

const (
	// FreshEnough is how old the stored measurements that a query reads may be.
	FreshEnough = time.Second
	// RefreshPatience is how long a query waits for what would make them fresh.
	RefreshPatience = 3 * time.Second
)

// Refresh stores what is being measured of a service, or of any if that is not the name of
// one. Flushes can then be rare, and queries still see the present.
func (r *Runner) Refresh(ctx context.Context, permit access.Permit, service string) {
	live := r.live.All()
	named := slices.ContainsFunc(live, func(m *measurement) bool { return m.record.Service == service })
	// Flushes that are made together share a transaction.
	var flushing sync.WaitGroup
	defer flushing.Wait()
	for _, m := range live {
		if named && m.record.Service != service || !permit.Allows(m.record.Service, m.target.Owner) {
			continue
		}
		flushing.Go(func() {
			// The measurement's own next flush reports a lasting failure.
			_ = panics.Catch(func() error { return m.flushIfStale(ctx) })
		})
	}
}

// CatchUp brings the totals of the watched processes up to date, without the cost of a flush.
func (r *Runner) CatchUp(permit access.Permit) {
	for _, m := range r.live.All() {
		if m.continuous() && permit.Allows(m.record.Service, m.target.Owner) {
			m.collectIfOlder(FreshEnough, true)
		}
	}
}
