package measure

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/flush"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
	"github.com/probe/probe/internal/target"
)

func TestErrorInTheLastCollectLosesNoEarlierPeriod(t *testing.T) {
	fixture.NeedKernel(t)
	pid := fixture.Start(t, fixture.Build(t, "maze", fixture.Stripped), "3").PID
	ctx, db := t.Context(), duckdb.New(duckdb.Options{Path: filepath.Join(t.TempDir(), "store")})
	finder := &target.Finder{Store: db, Watchlist: new(target.Watchlist)}
	r := &Runner{
		Store: db, Config: config.Default(), Finder: finder, Writer: flush.NewWriter(db, nil), Totals: new(flush.Totals),
		Indexer: &indexer.Indexer{Store: db, Config: config.Default(), Finder: finder},
	}
	m, err := r.open(ctx, Subject{access.Unrestricted, finder.ByName}, options{kind: "attach", target: strconv.Itoa(pid), source: noSource})
	if err != nil {
		t.Fatal(err)
	}
	defer m.close()
	if err := errors.Join(m.startSampling(99), m.begin(ctx)); err != nil {
		t.Fatal(err)
	}
	count := func(p *callgraph.Profile) (n int64) {
		for _, s := range p.Samples {
			n += s.Count
		}
		return n
	}
	fixture.Eventually(t, "there are samples", func() bool { return m.collect() == nil && count(m.run.Samples.Profile()) > 0 })
	collected := count(m.run.Samples.Profile())
	m.index.await(ctx, api.Observer{})
	m.sampler.Close() // after which it cannot be read
	m.finish(ctx)
	if notes := m.run.Notes; notes.Failed || !strings.Contains(fmt.Sprint(notes.Warnings), "could not be read") {
		t.Fatalf("the notes are %+v", notes)
	}
	err = db.Read(ctx, func(tx store.Reader) error {
		p, err := tx.Profile(store.Scope{})
		if err == nil && count(p) < collected {
			t.Errorf("%d samples are stored of %d", count(p), collected)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
