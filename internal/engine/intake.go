package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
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

// intake is the flushes from agents that wait for a transaction.
type intake struct {
	names nameLimit

	mu      sync.Mutex
	waiting []*delivery
	leases  map[string]time.Time // by build ID, until when one agent may send its functions

	// turn is held by the one who commits, and guards the rest.
	turn sync.Mutex
	last time.Time
}

type delivery struct {
	flushes  []*store.Flush
	receipts []*Receipt
	done     bool
	err      error
}

// Receive stores what an agent has measured. After an error, any of the flushes
// may have been stored, and all should be sent again.
func (e *Engine) Receive(flushes []*store.Flush) ([]Receipt, error) {
	receipts, d, now := make([]Receipt, len(flushes)), &delivery{}, time.Now()
	for i, f := range flushes {
		err := f.Check(now.Add(-e.retention()), now.Add(MaxSkew))
		if err == nil && !e.allows(access.Report, f.Measurement.Service, access.Nobody) {
			err = e.denied(fmt.Sprintf("report the service %q", f.Measurement.Service))
		}
		if err == nil {
			err = e.intake.names.apply(f, now)
		}
		if err != nil {
			receipts[i] = Receipt{Status: Refused, Error: err.Error()}
			continue
		}
		d.flushes, d.receipts = append(d.flushes, f), append(d.receipts, &receipts[i])
	}
	if len(d.flushes) == 0 {
		return receipts, nil
	}
	in := &e.intake
	in.mu.Lock()
	in.waiting = append(in.waiting, d)
	in.mu.Unlock()

	in.turn.Lock()
	defer in.turn.Unlock()
	for !d.done {
		e.commitWaiting()
	}
	return receipts, d.err
}

// commitWaiting stores the deliveries that have waited longest.
func (e *Engine) commitWaiting() {
	in := &e.intake
	time.Sleep(time.Until(in.last.Add(commitEvery)))
	in.last = time.Now()
	var group []*delivery
	in.mu.Lock()
	for flushes, rows := 0, 0; len(in.waiting) > 0 && flushes < commitFlushes && rows < commitRows; {
		d := in.waiting[0]
		group, in.waiting = append(group, d), slices.Delete(in.waiting, 0, 1)
		for _, f := range d.flushes {
			flushes, rows = flushes+1, rows+f.Rows()
		}
	}
	if len(in.waiting) > 0 {
		in.last = time.Time{} // there is enough for the next already
	}
	in.mu.Unlock()

	for _, d := range group {
		d.done, d.err = true, errCommitPanicked
	}
	if e.commit(group) {
		return
	}
	// One agent's flush must not hold up the others', so the half that fails is split
	// again. If both halves fail, it is most likely the store that does.
	for len(group) > 1 {
		first, second := group[:len(group)/2], group[len(group)/2:]
		switch firstStored, secondStored := e.commit(first), e.commit(second); {
		case firstStored == secondStored:
			return
		case firstStored:
			group = second
		default:
			group = first
		}
	}
}

var errCommitPanicked = errors.New("storing failed inside the colony, which is a bug in probe")

// commit stores deliveries in one transaction, and gives each its error.
func (e *Engine) commit(group []*delivery) (stored bool) {
	var flushes []*store.Flush
	var receipts []*Receipt
	for _, d := range group {
		flushes, receipts = append(flushes, d.flushes...), append(receipts, d.receipts...)
	}
	err := e.store.Write(e.lifetime, func(tx store.Writer) error { return addReported(tx, flushes, receipts) })
	for _, d := range group {
		d.err = err
	}
	if err != nil {
		return false
	}
	for i, f := range flushes {
		if kind := f.Measurement.Kind; receipts[i].Status == Stored && (kind == store.Continuous || kind == store.Spans) {
			for j := range f.Periods {
				e.totals.add(&f.Measurement, &f.Periods[j])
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
		if *receipts[i] = (Receipt{Status: Duplicate, Unindexed: !indexed[f.Build.ID]}); added[i] {
			receipts[i].Status = Stored
		}
	}
	return nil
}
