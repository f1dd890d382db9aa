package engine

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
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

type panickingIndex struct{ store.Writer }

func (panickingIndex) PutIndex(*static.Index) error { panic("bad bytes") }

func TestPanicWhileIndexingFailsOnlyTheIndex(t *testing.T) {
	fixture.NeedKernel(t)
	pid := strconv.Itoa(fixture.Start(t, fixture.Build(t, "maze", fixture.Stripped), "3").PID)
	file := duckdb.New(duckdb.Options{Path: filepath.Join(t.TempDir(), "store")})
	e := New(Options{Config: config.Default(), Database: meddled{file, func(tx store.Writer) store.Writer { return panickingIndex{tx} }}})
	reply, err := api.AttachProcess.On(t.Context(), e, api.AttachRequest{Target: pid, Duration: time.Second, NoUprobes: true, Source: api.Source{None: true}})
	if err != nil {
		t.Fatal(err)
	}
	wantWarning(t, reply.Notes, "indexing failed: a bug in probe")
	if stored := storedSamples(t, e); stored == 0 || stored != reply.CPUSamples+reply.WallSamples {
		t.Errorf("%d samples are stored of %d", stored, reply.CPUSamples+reply.WallSamples)
	}
}

func TestEndedSessionsHoldLittleMemory(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	pid := fmt.Sprint(fixture.StartPrometheus(t).PID)
	e := New(Options{User: access.Self(), Config: config.Default(), StorePath: filepath.Join(t.TempDir(), "probe.duckdb"), Daemon: true})
	defer e.Close()
	heapAfter := func(sessions int) int64 {
		for range sessions {
			began, err := api.StartSession.On(t.Context(), e, api.SessionRequest{Service: pid, Function: "promql.(*Engine).exec", TimingOptions: api.TimingOptions{Callees: true}})
			if err != nil {
				t.Fatal(err)
			}
			id := api.SessionID{SessionID: began.SessionID}
			fixture.Eventually(t, "a slow call has its callers", func() bool {
				reply, err := api.GetSession.On(t.Context(), e, id)
				return err == nil && len(reply.SlowOutliers) > 0 && len(reply.SlowOutliers[0].Stack) > 0
			})
			if reply, err := api.StopSession.On(t.Context(), e, id); err != nil || len(reply.SlowOutliers) == 0 {
				t.Fatalf("the last results are %+v (%v)", reply, err)
			}
			e.sessions.Wait()
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	// The names of Prometheus's functions take 4 MB.
	before := heapAfter(2)
	grown := heapAfter(4) - before
	if t.Logf("four more sessions hold %d bytes", grown); grown > 8<<20 {
		t.Error("that is too much")
	}
}
