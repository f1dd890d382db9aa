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

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

// FuzzCheckedFlushesCanBeStoredAndQueried takes the seed of a service's flushes.
func FuzzCheckedFlushesCanBeStoredAndQueried(f *testing.F) {
	for seed := range uint64(4) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		// With an agent, a question is never measured on the host of the test.
		e := newColony(t, scriptedFleet{"a": {err: ErrSilent}})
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
		receiveNow(t, e, flushes...)

		ctx, shop := t.Context(), Selection{Service: "shop"}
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
		answered("endpoints")(e.Endpoints(ctx, EndpointsRequest{Selection: shop}))
		answered("context")(e.Context(ctx, ContextRequest{shop, "main.checkout"}))
		answered("latency")(e.FunctionLatency(ctx, LatencyRequest{shop, "main.checkout"}))
		answered("search")(e.Search(ctx, SearchRequest{Selection: shop, Query: "pay"}))
		for _, question := range []string{"why is checkout slow?", "why does checkout fail?"} {
			answered(question)(e.Ask(ctx, AskRequest{Selection: shop, Question: question}))
		}
		if slices.ContainsFunc(flushes, func(f *store.Flush) bool { return f.Periods[0].HasProfile() && len(f.Periods[0].Profile.Samples) > 0 }) {
			for _, format := range []string{"svg", "pprof", "json"} {
				answered(format)(e.Export(ctx, ExportRequest{Selection: shop, Format: format, Idle: true}))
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
		t.Run(name, func(t *testing.T) {
			db := &pickyStore{refuses: c.refuses}
			e := New(Options{Config: config.Default(), Database: db})
			e.intake.turn.Lock() // until all of them wait
			var sending sync.WaitGroup
			want := uint64(0)
			for i := range agents {
				host := fmt.Sprint(i)
				if !c.refuses(host) {
					want += 10
				}
				sending.Go(func() {
					receipts, err := e.Receive([]*store.Flush{shopMinute(host, time.Now().Add(-time.Minute), 10, time.Millisecond)})
					if errors.Is(err, errPicky) != c.refuses(host) || err == nil && receipts[0].Status != Stored {
						t.Errorf("host %s got %+v, %v", host, receipts, err)
					}
				})
			}
			for waiting, deadline := 0, time.Now().Add(time.Minute); waiting < agents && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
				e.intake.mu.Lock()
				waiting = len(e.intake.waiting)
				e.intake.mu.Unlock()
			}
			e.intake.turn.Unlock()
			sending.Wait()
			got := uint64(0)
			for _, s := range e.Totals() {
				got += s.Endpoints[0].Calls
			}
			if db.writes != c.writes || got != want {
				t.Errorf("%d transactions counted %d requests, want %d and %d", db.writes, got, c.writes, want)
			}
		})
	}
}

func TestUploadFallsToAnotherAgentIfTheFirstVanishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := &intake{leases: map[string]time.Time{}}
		got := []bool{in.lease("v1"), in.lease("v1"), in.lease("v2")}
		time.Sleep(uploadLease + time.Second)
		if got, want := append(got, in.lease("v1")), []bool{true, false, true, true}; !slices.Equal(got, want) {
			t.Errorf("the leases are %v, want %v", got, want)
		}
	})
}

func TestNamesAreBoundedUntilTheyAreForgotten(t *testing.T) {
	var limit nameLimit
	now := time.Now()
	// named returns what a route is called in a flush's traffic, samples and links.
	named := func(route string) [3]string {
		f := shopMinute("a", now, 1, time.Millisecond)
		names := [3]*string{&f.Periods[0].Traffic.Endpoints[0].Name, &f.Periods[0].Profile.Samples[0].Endpoint, &f.Links[0].Endpoint}
		*names[0], *names[1], *names[2] = route, route, route
		if err := limit.apply(f, now); err != nil {
			t.Fatal(err)
		}
		return [3]string{f.Periods[0].Traffic.Endpoints[0].Name, *names[1], *names[2]}
	}
	for i := range maxEndpointsOfService {
		named(fmt.Sprint("GET /", i))
	}
	for i := 1; i < maxReportedServices; i++ {
		if err := limit.admit(fmt.Sprint(i), now); err != nil {
			t.Fatal(err)
		}
	}
	if got := named("GET /new"); got != [3]string{endpoint.Other, endpoint.Other, endpoint.Other} || limit.admit("new", now) == nil {
		t.Errorf("past the limits, a route is called %q, or a service is admitted", got)
	}
	now = now.Add(forgetNamesAfter + time.Minute)
	if got := named("GET /new"); got != [3]string{"GET /new", "GET /new", "GET /new"} || limit.admit("new", now) != nil {
		t.Errorf("a day later, a route is called %q, or a service is refused", got)
	}
}
