package engine

import (
	"context"
	"errors"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// meddled is a database whose writers are wrapped.
type meddled struct {
	store.Database
	wrap func(store.Writer) store.Writer
}

func (m meddled) Write(ctx context.Context, fn func(store.Writer) error) error {
	return m.Database.Write(ctx, func(tx store.Writer) error { return fn(m.wrap(tx)) })
}

func engineOver(t *testing.T, colony Colony, wrap func(store.Writer) store.Writer) *Engine {
	file := duckdb.New(duckdb.Options{Path: filepath.Join(t.TempDir(), "store")})
	return New(Options{Config: config.Default(), Database: meddled{file, wrap}, Colony: colony})
}

func storedSamples(t *testing.T, e *Engine) (count int64) {
	t.Helper()
	err := e.store.Read(t.Context(), func(tx store.Reader) error {
		p, err := tx.Profile(store.Scope{})
		for i := 0; err == nil && i < len(p.Samples); i++ {
			count += p.Samples[i].Count
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return count
}

type countingColony struct{ reports int }

func (c *countingColony) Report(*store.Flush) { c.reports++ }
func (c *countingColony) Indexed(string)      {}

func TestColonyHasAFlushBeforeTheAgentStoresIt(t *testing.T) {
	colony, f := &countingColony{}, shopMinute("a", time.Now().Add(-time.Hour), 10, time.Millisecond)
	e := engineOver(t, colony, func(tx store.Writer) store.Writer {
		if colony.reports != 1 {
			t.Errorf("a kill now would leave the colony with %d copies", colony.reports)
		}
		return tx
	})
	for range 2 { // as after an error
		if err := e.storeOwn(t.Context(), f); err != nil {
			t.Fatal(err)
		}
	}
}

type panickingIndex struct{ store.Writer }

func (panickingIndex) PutIndex(*static.Index) error { panic("bad bytes") }

func startMaze(t *testing.T) string {
	fixture.NeedKernel(t)
	return strconv.Itoa(fixture.Start(t, fixture.Build(t, "maze", fixture.Stripped), "3").PID)
}

func TestPanicWhileIndexingFailsOnlyTheIndex(t *testing.T) {
	e := engineOver(t, nil, func(tx store.Writer) store.Writer { return panickingIndex{tx} })
	reply, err := e.Attach(t.Context(), AttachRequest{Target: startMaze(t), Duration: time.Second, NoUprobes: true, Source: Source{None: true}})
	if err != nil {
		t.Fatal(err)
	}
	wantWarning(t, reply.Notes, "indexing failed: a bug in probe")
	if stored := storedSamples(t, e); stored == 0 || stored != reply.CPUSamples+reply.WallSamples {
		t.Errorf("%d samples are stored of %d", stored, reply.CPUSamples+reply.WallSamples)
	}
}

func TestErrorInTheLastCollectLosesNoEarlierPeriod(t *testing.T) {
	ctx, e := t.Context(), engineOver(t, nil, func(tx store.Writer) store.Writer { return tx })
	m, err := e.newMeasurement(ctx, "attach", e.namedProcess, AttachRequest{Target: startMaze(t), Source: Source{None: true}})
	if err != nil {
		t.Fatal(err)
	}
	defer m.close()
	if err := errors.Join(m.startSampling(99), m.begin(ctx)); err != nil {
		t.Fatal(err)
	}
	fixture.Eventually(t, "there are samples", func() bool { return m.collect() == nil && len(m.all.Profile().Samples) > 0 })
	var collected int64
	for _, s := range m.all.Profile().Samples {
		collected += s.Count
	}
	m.awaitIndex(ctx)
	m.sampler.Close() // after which it cannot be read
	if m.finish(ctx); m.notes.Failed {
		t.Fatal(m.notes.Warnings)
	}
	wantWarning(t, m.notes, "could not be read")
	if stored := storedSamples(t, e); stored < collected {
		t.Errorf("%d samples are stored of %d", stored, collected)
	}
}

func TestRejectedFlushHoldsUpNoLaterOne(t *testing.T) {
	colony := &countingColony{}
	m := &measurement{engine: engineOver(t, colony, func(tx store.Writer) store.Writer { return tx })}
	bad, good := shopMinute("a", time.Now().Add(-time.Hour), 10, time.Millisecond), shopMinute("a", time.Now().Add(-time.Hour), 10, time.Millisecond)
	bad.Periods[0].Profile.Samples[0].Stack = 99
	good.Sequence++
	m.queued = []*store.Flush{bad, good}
	if err := m.storeQueued(t.Context()); err != nil {
		t.Fatal(err)
	}
	wantWarning(t, m.notes, "could not be stored")
	if colony.reports != 2 || storedSamples(t, m.engine) == 0 {
		t.Errorf("the later flush was not stored, or only %d were reported", colony.reports)
	}
}
