// Package ingest stores what comes in from outside: the flushes and functions that agents
// report to a colony, and OpenTelemetry's spans.
package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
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
