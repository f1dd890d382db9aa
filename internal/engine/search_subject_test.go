package engine

import (
	"context"
	"errors"
	"testing"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

type countedReads struct {
	store.Database
	reads int
}

func (c *countedReads) Read(ctx context.Context, fn func(store.Reader) error) error {
	c.reads++
	return c.Database.Read(ctx, fn)
}

func TestRepeatedSearchSkipsTheStoreButNotRightsOrNewData(t *testing.T) {
	e := newColony(t, nil)
	counted := &countedReads{Database: e.store}
	e.store = counted
	req := SearchRequest{Query: "pay"}
	best := func() string {
		t.Helper()
		reply, err := e.Search(t.Context(), req)
		if err != nil || len(reply.Results) == 0 || len(reply.Warnings) != 1 {
			t.Fatalf("got %+v (%v), want a result and the note of which service is used", reply, err)
		}
		return reply.Results[0].FunctionName
	}
	fixture.Eventually(t, "a search reads nothing", func() bool {
		before := counted.reads
		return best() == "main.pay" && counted.reads == before
	})

	policy, err := access.NewPolicy(config.Default().Access)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := e.For(policy, access.Caller{Name: "user:other", UID: 4242}).Search(t.Context(), req); !errors.Is(err, ErrDenied) {
		t.Errorf("a caller without rights got %v", err)
	}

	// Another engine stands for another process.
	other := New(Options{Config: config.Default(), StorePath: e.storePath, Daemon: true})
	defer other.Close()
	_, err = other.ReceiveFunctions(t.Context(), &FunctionsReport{"till", static.Index{
		Build: static.Build{ID: "v2"}, Functions: []static.Function{{Name: "main.payOut", Package: "main"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	if got := best(); got != "main.payOut" {
		t.Errorf("after another process's write, the best is %s", got)
	}
}
