package engine

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
)

func TestEndedSessionsHoldLittleMemory(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	pid := fmt.Sprint(fixture.StartPrometheus(t).PID)
	e := New(Options{User: access.Self(), Config: config.Default(), StorePath: filepath.Join(t.TempDir(), "probe.duckdb"), Daemon: true})
	defer e.Close()
	heapAfter := func(sessions int) int64 {
		for range sessions {
			began, err := e.StartSession(t.Context(), SessionRequest{Service: pid, Function: "promql.(*Engine).exec", TimingOptions: TimingOptions{Callees: true}})
			if err != nil {
				t.Fatal(err)
			}
			id := SessionID{began.SessionID}
			fixture.Eventually(t, "a slow call has its callers", func() bool {
				reply, err := e.Session(t.Context(), id)
				return err == nil && len(reply.SlowOutliers) > 0 && len(reply.SlowOutliers[0].Stack) > 0
			})
			if reply, err := e.StopSession(t.Context(), id); err != nil || len(reply.SlowOutliers) == 0 {
				t.Fatalf("the last results are %+v (%v)", reply, err)
			}
			<-e.sessions[len(e.sessions)-1].closed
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
