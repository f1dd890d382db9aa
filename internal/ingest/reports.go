// Package ingest stores what comes in from outside: the flushes and functions that agents
// report to a colony, and OpenTelemetry's spans.
package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const (
	// A transaction costs much the same for one flush as for many, and each insert
	// is a file for ClickHouse to merge. So agents share one this often, of at most
	// so many flushes and rows.
	commitEvery               = 500 * time.Millisecond
	commitFlushes, commitRows = 256, 200_000
)

// What became of a reported flush.
const (
	Stored    = "stored"
	Duplicate = "duplicate"
	Refused   = "refused" // and would be again
)

// Receipt says what became of a reported flush.
type Receipt struct {
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
	// Unindexed means that the colony lacks the functions of its build.
	Unindexed bool `json:"unindexed,omitempty"`
}

// Reports stores what a colony's agents report.
type Reports struct {
	// lifetime ends when probe shuts down. A transaction is shared, so no one caller's context may end it.
	lifetime  context.Context
	indexer   *indexer.Indexer
	totals    *flush.Totals
	retention time.Duration

	names   nameLimit
	uploads concurrent.Leases // by build ID, of the functions that an agent was told to send
	batch   *flush.Batcher[[]*Receipt]
}

// batch is the deliveries of one transaction. Each has a receipt for each of its flushes.
type batch = flush.Batch[[]*Receipt]

// NewReports returns a receiver that refuses flushes older than retention.
func NewReports(lifetime context.Context, x *indexer.Indexer, totals *flush.Totals, retention time.Duration) *Reports {
	return &Reports{
		lifetime: lifetime, indexer: x, totals: totals, retention: retention,
		batch: flush.NewBatcher[[]*Receipt](commitFlushes, commitRows, commitEvery),
	}
}

// Receive stores what an agent has measured. After an error, any of the flushes may have
// been stored, and all should be sent again.
func (r *Reports) Receive(permit access.Permit, flushes []*store.Flush) ([]Receipt, error) {
	receipts, delivery, now := make([]Receipt, len(flushes)), &flush.Pending[[]*Receipt]{}, time.Now()
	for i, f := range flushes {
		err := f.Check(now.Add(-r.retention), now.Add(store.MaxSkew))
		if err == nil {
			err = mayReport(permit, f.Measurement.Service)
		}
		if err == nil {
			err = r.names.apply(f, now)
		}
		if err != nil {
			receipts[i] = Receipt{Status: Refused, Error: err.Error()}
			continue
		}
		delivery.Flushes, delivery.With = append(delivery.Flushes, f), append(delivery.With, &receipts[i])
	}
	if len(delivery.Flushes) > 0 {
		r.batch.Do(delivery, r.commitOrSplit)
	}
	return receipts, delivery.Err
}

func mayReport(permit access.Permit, service string) error {
	if !permit.For(access.Report).Allows(service, access.Nobody) {
		return permit.Refuse("report the service %q", service)
	}
	return nil
}

// commitOrSplit keeps one agent's flush from holding up the others': the half that fails
// is split again. If both halves fail, it is most likely the store that does.
func (r *Reports) commitOrSplit(b batch) {
	if r.commit(b) {
		return
	}
	for len(b) > 1 {
		first, second := b[:len(b)/2], b[len(b)/2:]
		firstStored, secondStored := r.commit(first), r.commit(second)
		switch {
		case firstStored == secondStored:
			return
		case firstStored:
			b = second
		default:
			b = first
		}
	}
}

// commit stores deliveries in one transaction, and gives each its outcome.
func (r *Reports) commit(b batch) (stored bool) {
	flushes := b.Flushes()
	var receipts []*Receipt
	for _, delivery := range b {
		receipts = append(receipts, delivery.With...)
	}
	err := r.indexer.Store.Write(r.lifetime, func(tx store.Writer) error { return addReported(tx, flushes, receipts) })
	b.Settle(err)
	if err != nil {
		return false
	}
	for i, f := range flushes {
		if kind := f.Measurement.Kind; receipts[i].Status == Stored && (kind == store.Continuous || kind == store.Spans) {
			for j := range f.Periods {
				r.totals.Add(&f.Measurement, &f.Periods[j])
			}
		}
	}
	return true
}

func addReported(tx store.Writer, flushes []*store.Flush, receipts []*Receipt) error {
	services, err := tx.Services()
	if err != nil {
		return err
	}
	// What another host measured is no local user's to read.
	for _, s := range services {
		if s.Owner != access.Nobody && slices.ContainsFunc(flushes, func(f *store.Flush) bool { return f.Measurement.Service == s.Name }) {
			if err := tx.SetOwner(s.Name, access.Nobody); err != nil {
				return err
			}
		}
	}
	added, err := tx.AddFlushes(flushes)
	if err != nil {
		return err
	}
	indexed := map[string]bool{store.SpanBuild.ID: true}
	for _, s := range services {
		if s.Functions > 0 {
			indexed[s.Build.ID] = true
		}
	}
	for i, f := range flushes {
		if _, known := indexed[f.Build.ID]; !known {
			build, _, err := tx.Build(f.Build.ID)
			if err != nil {
				return err
			}
			indexed[f.Build.ID] = build.Indexed
		}
		*receipts[i] = Receipt{Status: Duplicate, Unindexed: !indexed[f.Build.ID]}
		if added[i] {
			receipts[i].Status = Stored
		}
	}
	return nil
}

const (
	// Each agent bounds its own names. These bound those of all together.
	maxReportedServices   = 10_000
	maxEndpointsOfService = 1000
	forgetNamesAfter      = 24 * time.Hour
	forgetNamesEvery      = time.Hour
)

// nameLimit bounds the services that agents report, and the endpoints of each.
type nameLimit struct {
	mu       sync.Mutex
	services map[string]*seenNames
	swept    time.Time
}

type seenNames struct {
	last      time.Time
	endpoints map[string]time.Time // when each was last reported
}

// admit refuses a service that is one too many.
func (l *nameLimit) admit(service string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.of(service, now)
	return err
}

func (l *nameLimit) of(service string, now time.Time) (*seenNames, error) {
	if now.Sub(l.swept) > forgetNamesEvery {
		l.swept = now
		maps.DeleteFunc(l.services, func(_ string, s *seenNames) bool {
			maps.DeleteFunc(s.endpoints, func(_ string, last time.Time) bool { return now.Sub(last) > forgetNamesAfter })
			return now.Sub(s.last) > forgetNamesAfter
		})
	}
	if l.services == nil {
		l.services = map[string]*seenNames{}
	}
	if l.services[service] == nil {
		if len(l.services) >= maxReportedServices {
			return nil, fmt.Errorf("%d services were reported in the last day, which is the limit", maxReportedServices)
		}
		l.services[service] = &seenNames{endpoints: map[string]time.Time{}}
	}
	l.services[service].last = now
	return l.services[service], nil
}

// apply renames the endpoints of a flush that are too many. Their requests still count.
func (l *nameLimit) apply(f *store.Flush, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, err := l.of(f.Measurement.Service, now)
	if err != nil {
		return err
	}
	limit := func(name *string) {
		if _, known := seen.endpoints[*name]; known || *name != "" && len(seen.endpoints) < maxEndpointsOfService {
			seen.endpoints[*name] = now
		} else if *name != "" {
			*name = endpoint.Other
		}
	}
	for _, p := range f.Periods {
		if t := p.Traffic; t != nil {
			all := t.Endpoints
			t.Endpoints = nil
			for _, e := range all {
				limit(&e.Name)
				if e.Name == endpoint.Other {
					e.Handler = ""
				}
				t.Add(e)
			}
		}
		if p.Profile != nil {
			for i := range p.Profile.Samples {
				limit(&p.Profile.Samples[i].Endpoint)
			}
		}
	}
	for i := range f.Links {
		limit(&f.Links[i].Endpoint)
	}
	return nil
}

// uploadLease is how long the other agents of a build wait for the one that was
// told to send its functions.
const uploadLease = 30 * time.Second

// FunctionsReport is a build's functions and static edges. Without functions it
// only asks whether the colony wants them, so that a fleet sends each build once.
type FunctionsReport struct {
	Service string `json:"service_name"`
	static.Index
}

// FunctionsReceipt is a colony's reply to a FunctionsReport.
type FunctionsReceipt struct {
	// Registered counts the functions that were new to the service, and Updated those
	// that it had already. Both are 0 if nothing was stored.
	Registered int `json:"registered"`
	Updated    int `json:"updated"`
	// Known means that the colony now has the build. If it is not Wanted either,
	// another agent is sending it.
	Known  bool `json:"known"`
	Wanted bool `json:"wanted"`
}

// ReceiveFunctions stores a build's index, unless the colony has one that is as good.
func (r *Reports) ReceiveFunctions(ctx context.Context, permit access.Permit, report *FunctionsReport) (*FunctionsReceipt, error) {
	build := report.Build
	switch denied := mayReport(permit, report.Service); {
	case report.Service == "" || build.ID == "" || store.IsOfSpans(build.ID) || max(len(report.Service), len(build.ID)) > store.MaxName:
		return nil, advice.Invalid.Errorf("give a service_name and a build.id of 1 to %d bytes", store.MaxName)
	case denied != nil:
		return nil, denied
	case !slices.IsSortedFunc(report.Functions, func(a, b static.Function) int { return strings.Compare(a.Name, b.Name) }):
		return nil, advice.Invalid.Errorf("the functions are not in the order of their names")
	}
	if err := errors.Join(store.CheckIndex(&report.Index), r.indexer.CheckSize(&report.Index)); err != nil {
		return nil, advice.Invalid.Errorf("%w", err)
	}
	if err := r.names.admit(report.Service, time.Now()); err != nil {
		return nil, advice.Invalid.Errorf("%w", err)
	}
	receipt := &FunctionsReceipt{}
	var registered bool
	var earlier []static.Function
	err := r.indexer.Store.Read(ctx, func(tx store.Reader) error {
		stored, _, err := tx.Build(build.ID)
		// Source adds to an index, and nothing else replaces one.
		receipt.Known = stored.Indexed && (stored.SourceDir != "" || build.SourceDir == "")
		if err != nil || receipt.Known || len(report.Functions) == 0 {
			return err
		}
		builds, err := tx.Builds(report.Service)
		registered = slices.ContainsFunc(builds, func(b store.BuildRecord) bool { return b.ID == build.ID })
		if i := slices.IndexFunc(builds, func(b store.BuildRecord) bool { return b.Indexed }); i >= 0 {
			earlier, err = tx.Functions(builds[i].ID)
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, store.ErrEmpty):
		return nil, err
	case receipt.Known:
		return receipt, nil
	case len(report.Functions) == 0:
		receipt.Wanted = r.uploads.Take(build.ID, uploadLease)
		return receipt, nil
	}
	put := r.indexer.Prepare(&report.Index)
	err = r.indexer.Store.Write(ctx, func(tx store.Writer) error {
		if err := put(tx); err != nil || registered {
			return err
		}
		return tx.PutService(report.Service, build, time.Now())
	})
	if err != nil {
		return nil, err
	}
	r.uploads.End(build.ID)
	for _, f := range report.Functions {
		if discovery.Find(earlier, f.Name) >= 0 {
			receipt.Updated++
		}
	}
	receipt.Registered, receipt.Known = len(report.Functions)-receipt.Updated, true
	return receipt, nil
}

// ReadFunctions returns the report of a build that this host has indexed, or nil. Unless
// whole, it has only the build.
func ReadFunctions(ctx context.Context, db store.Database, service, buildID string, whole bool) (report *FunctionsReport, err error) {
	err = db.Read(ctx, func(tx store.Reader) error {
		build, _, err := tx.Build(buildID)
		index := &static.Index{Build: build.Build}
		if err == nil && build.Indexed && whole {
			index, err = tx.Index(buildID)
		}
		if err == nil && build.Indexed {
			report = &FunctionsReport{service, *index}
		}
		return err
	})
	return report, err
}
