package flush

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// pickyDatabase rejects any transaction that has the flush with sequence 0.
type pickyDatabase struct {
	store.Database
	store.Writer
	before       func() // is called at the start of each transaction
	transactions int
	stored       []int64
}

func (d *pickyDatabase) Write(_ context.Context, fn func(store.Writer) error) error {
	if d.before != nil {
		d.before()
	}
	d.transactions++
	return fn(d)
}

func (d *pickyDatabase) AddFlushes(flushes []*store.Flush) ([]bool, error) {
	if slices.ContainsFunc(flushes, func(f *store.Flush) bool { return f.Sequence == 0 }) {
		return nil, store.ErrRejected
	}
	for _, f := range flushes {
		d.stored = append(d.stored, f.Sequence)
	}
	return nil, nil
}

func TestFlushesShareATransactionButNotAFailure(t *testing.T) {
	for _, sequences := range [][]int64{{1, 2, 3, 4}, {0, 1, 2, 3, 4}} {
		synctest.Test(t, func(t *testing.T) {
			var oneAtATime sync.Mutex
			var db pickyDatabase
			w := NewWriter(serialised{&db, &oneAtATime}, nil)
			var writers sync.WaitGroup
			w.batch.turn <- struct{}{} // until all of them wait
			for _, n := range sequences {
				writers.Go(func() {
					if _, err := w.Write(t.Context(), access.Unrestricted, &store.Flush{Sequence: n}); (err != nil) != (n == 0) {
						t.Errorf("flush %d of %v got the error %v", n, sequences, err)
					}
				})
			}
			synctest.Wait()
			<-w.batch.turn
			writers.Wait()
			slices.Sort(db.stored)
			if !slices.Equal(db.stored, []int64{1, 2, 3, 4}) || sequences[0] != 0 && db.transactions != 1 {
				t.Errorf("of %v, %v were stored in %d transactions", sequences, db.stored, db.transactions)
			}
		})
	}
}

// serialised lets one writer in at a time, as a real database does.
type serialised struct {
	store.Database
	mu *sync.Mutex
}

func (s serialised) Write(ctx context.Context, fn func(store.Writer) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.Database.Write(ctx, fn)
}

type countingColony struct{ reports int }

func (c *countingColony) Report(*store.Flush) { c.reports++ }

func (c *countingColony) Indexed(string) {}

func TestColonyHasAFlushBeforeTheAgentStoresIt(t *testing.T) {
	colony, f := &countingColony{}, &store.Flush{Sequence: 1}
	db := &pickyDatabase{before: func() {
		if colony.reports != 1 {
			t.Errorf("a kill now would leave the colony with %d copies", colony.reports)
		}
	}}
	for range 2 { // as after an error
		if _, err := NewWriter(db, colony).Write(t.Context(), access.Unrestricted, f); err != nil {
			t.Fatal(err)
		}
	}
	if db.transactions != 2 {
		t.Errorf("there were %d transactions", db.transactions)
	}
}

func TestRejectedFlushHoldsUpNoLaterOne(t *testing.T) {
	colony, db := &countingColony{}, duckdb.New(duckdb.Options{Path: filepath.Join(t.TempDir(), "store")})
	q, now := NewWriter(db, colony).NewQueue(access.Unrestricted), time.Now()
	for _, stack := range []int32{99, 0} {
		f := q.Next(store.Measurement{Key: "k", Service: "shop", BuildID: "v1", Kind: store.Continuous, From: now.Add(-time.Minute), To: now}, static.Build{ID: "v1"})
		f.Periods = []store.Period{{Profile: &callgraph.Profile{
			From: now.Add(-time.Minute), To: now, Measured: time.Minute, Frames: []callgraph.Frame{{Function: "main.main"}}, Stacks: [][]int32{{0}},
			Samples: []callgraph.Sample{{Stack: stack, State: callgraph.Running, Count: 7, Nanos: callgraph.Folds{1e9}}},
		}}}
		q.Add(f)
	}
	lost := 0
	if err := q.Store(t.Context(), func(error) { lost++ }); err != nil {
		t.Fatal(err)
	}
	err := db.Read(t.Context(), func(tx store.Reader) error {
		p, err := tx.Profile(store.Scope{})
		if err == nil && (len(p.Samples) != 1 || lost != 1 || colony.reports != 2) {
			t.Errorf("%d flushes are stored, %d lost and %d reported", len(p.Samples), lost, colony.reports)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
