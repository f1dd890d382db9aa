package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/store"
)

// FuzzCheckedFlushesCanBeStoredAndQueried takes the seed of a service's flushes.
func FuzzCheckedFlushesCanBeStoredAndQueried(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		// With an agent, a question is never measured on the host of the test.
		e := newColony(t, scriptedFleet{"a": {err: fleet.ErrSilent}})
		r, now := rand.New(rand.NewPCG(seed, 0)), time.Now()
		var flushes []*store.Flush
		// Few flushes leave their oddities bare, and many add up.
		for try, want := 0, []int{1, 2, 4, 24}[seed%4]; len(flushes) < want; try++ {
			if try == 100_000 {
				t.Fatal("almost no flush passes the check")
			}
			f := shopMinute(fmt.Sprint("host", try), now.Add(-time.Duration(1+try%3)*time.Minute), 100, 10*time.Millisecond)
			for _, part := range []any{&f.Periods[0], &f.SlowCalls, &f.Links, &f.Busy} {
				distort(r, part, 12)
			}
			if f.Check(now.Add(-e.retention()), now) == nil {
				flushes = append(flushes, f)
			}
		}
		receive(t, e, flushes...)

		ctx, shop := t.Context(), api.Selection{Service: "shop"}
		answered := func(what string) func(any, error) {
			return func(reply any, err error) {
				if err == nil {
					_, err = json.Marshal(reply)
				}
				if err != nil {
					t.Errorf("%s: %v", what, err)
				}
			}
		}
		answered("endpoints")(api.ListEndpoints.On(ctx, e, api.EndpointsRequest{Selection: shop}))
		answered("context")(api.GetFunctionContext.On(ctx, e, api.ContextRequest{Selection: shop, Function: "main.checkout"}))
		answered("latency")(api.GetFunctionLatency.On(ctx, e, api.LatencyRequest{Selection: shop, Function: "main.checkout"}))
		answered("search")(api.SearchFunctions.On(ctx, e, api.SearchRequest{Selection: shop, Query: "pay"}))
		for _, question := range []string{"why is checkout slow?", "why does checkout fail?"} {
			answered(question)(api.Investigate.On(ctx, e, api.AskRequest{Selection: shop, Question: question}))
		}
		if slices.ContainsFunc(flushes, func(f *store.Flush) bool { return f.Periods[0].HasProfile() && len(f.Periods[0].Profile.Samples) > 0 }) {
			for _, format := range []string{"svg", "pprof", "json"} {
				answered(format)(api.ExportProfile.On(ctx, e, api.ExportRequest{Selection: shop, Format: format, Idle: true}))
			}
		}
		answered("the roll-up")(nil, e.store.Write(ctx, func(tx store.Writer) error { return tx.Retain(now.Add(48*time.Hour), e.retention()) }))
	})
}

// pickyStore fails any transaction with a flush from certain hosts.
type pickyStore struct {
	store.Database
	store.Writer
	refuses func(host string) bool
	writes  int
}

var errPicky = errors.New("out of memory")

func (s *pickyStore) Write(_ context.Context, fn func(store.Writer) error) error {
	s.writes++
	return fn(s)
}

func (s *pickyStore) Services() ([]store.Service, error) { return nil, nil }

func (s *pickyStore) Build(string) (store.BuildRecord, bool, error) {
	return store.BuildRecord{}, false, nil
}

func (s *pickyStore) AddFlushes(flushes []*store.Flush) ([]bool, error) {
	if slices.ContainsFunc(flushes, func(f *store.Flush) bool { return s.refuses(f.Measurement.Host) }) {
		return nil, errPicky
	}
	return slices.Repeat([]bool{true}, len(flushes)), nil
}

func TestSharedCommitFailsOnlyThoseAtFault(t *testing.T) {
	const agents = 16
	for name, c := range map[string]struct {
		refuses func(host string) bool
		writes  int
	}{
		"none":      {func(string) bool { return false }, 1},
		"one agent": {func(host string) bool { return host == "5" }, 9},
		"the store": {func(string) bool { return true }, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			db := &pickyStore{refuses: func(string) bool { return false }}
			e := New(Options{Config: config.Default(), Database: db})
			// All the others come in the pause after this one.
			first := shopMinute("first", time.Now().Add(-time.Minute), 10, time.Millisecond)
			first.Measurement.Kind = "attach"
			receive(t, e, first)
			db.refuses, db.writes = c.refuses, 0
			var sending sync.WaitGroup
			want := uint64(0)
			for i := range agents {
				host := fmt.Sprint(i)
				if !c.refuses(host) {
					want += 10
				}
				sending.Go(func() {
					receipts, err := e.Reports.Receive(access.Unrestricted, []*store.Flush{shopMinute(host, time.Now().Add(-time.Minute), 10, time.Millisecond)})
					if errors.Is(err, errPicky) != c.refuses(host) || err == nil && receipts[0].Status != ingest.Stored {
						t.Errorf("host %s got %+v, %v", host, receipts, err)
					}
				})
			}
			sending.Wait()
			got := uint64(0)
			for _, s := range e.Totals() {
				got += s.Endpoints[0].Calls
			}
			if db.writes != c.writes || got != want {
				t.Errorf("if %s is at fault, %d transactions counted %d requests, want %d and %d", name, db.writes, got, c.writes, want)
			}
		})
	}
}
