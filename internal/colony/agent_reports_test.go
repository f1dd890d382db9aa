package colony

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/store"
)

func TestEachBuildIsUploadedOnceAmongAgents(t *testing.T) {
	t.Parallel()
	c := startColony(t)
	for _, step := range []struct{ build, counts string }{
		{"v1", "3 functions registered, 0 updated"},
		{"v2", "3 functions registered, 2 updated"},
	} {
		var hosts []*fakeHost
		var agents []*testAgent
		for i := range 4 {
			host := newHost(fmt.Sprint(step.build, "-host", i), step.build)
			a := newAgent(t, c.direct(), fleetToken, t.TempDir(), roomy).run(t, host)
			a.Report(host.flush(10))
			hosts, agents = append(hosts, host), append(agents, a)
		}
		uploads, told := 0, 0
		for i, a := range agents {
			a.drain(t)
			uploads, told = uploads+int(hosts[i].uploads.Load()), told+a.count(step.counts)
		}
		if uploads != 1 || told != 1 || c.count(step.counts) != 1 {
			t.Errorf("%s was uploaded %d times, and %d agents logged %q; the colony logged:\n%s", step.build, uploads, told, step.counts, c)
		}
		c.wantCheckouts(t, 40)
	}
}

func TestBatchWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	c, host := startColony(t), newHost("a", "v1")
	var cut atomic.Bool
	a := newAgent(t, c.behind(t, func(route string, _ *http.Request, pass func()) bool {
		pass()
		return route != reportMeasurements || cut.Swap(true)
	}), fleetToken, t.TempDir(), roomy)
	for _, n := range []int64{1, 10, 100} {
		a.Report(host.flush(n))
	}
	a.run(t, host).drain(t)
	c.wantCheckouts(t, 111)
	if got := c.hub.Stats().Flushes; got[ingest.Stored] != 3 || got[ingest.Duplicate] != 3 {
		t.Errorf("the receipts are %v, want 3 stored and 3 duplicate", got)
	}
	if got := c.engine.Totals()[0].Endpoints[0].Calls; got != 111 {
		t.Errorf("the counter for Prometheus is %d, want 111", got)
	}
}

func TestFullBacklogDropsTheOldestAndTheColonyWarns(t *testing.T) {
	t.Parallel()
	const kept = 3
	c, host, dir := startColony(t), newHost("a", "v1"), t.TempDir()
	away := c.behind(t, func(string, *http.Request, func()) bool { return false })
	// The agent restarts twice while the colony is away. The flushes have 1, 2, 4 and
	// so on requests, so a total says which arrived.
	n := int64(1)
	for range 2 {
		a := newAgent(t, away, fleetToken, dir, kept*block).run(t, host)
		for range 4 {
			a.Report(host.flush(n))
			n *= 2
			if files, _ := filepath.Glob(filepath.Join(dir, "*.zst")); len(files) > kept {
				t.Fatalf("the backlog has %d files, and room for %d", len(files), kept)
			}
		}
		if a.stop(); a.count("the backlog is full") == 0 || a.count("3 reports wait") != 1 {
			t.Errorf("the log does not say what was dropped and what waits:\n%s", a)
		}
	}
	a := newAgent(t, c.direct(), fleetToken, dir, kept*block).run(t, host)
	a.drain(t)
	eventually(t, "a receipt has brought the functions", func() bool { return c.count("functions registered") == 1 })
	eventually(t, "the agent polls", func() bool { return c.hub.Stats().Agents == 1 })
	calls, warnings := c.endpoints(t, "shop")
	if want := int64(32 + 64 + 128); calls[checkout] != want {
		t.Errorf("the colony counts %d requests, want %d", calls[checkout], want)
	}
	gap := fmt.Sprintf("5 from %s to %s", host.began.UTC().Format(time.RFC3339), host.began.Add(5*time.Second).UTC().Format(time.RFC3339))
	if !strings.Contains(warnings, "the agent on a dropped reports") || !strings.Contains(warnings, gap) {
		t.Errorf("the warnings do not tell of %s: %s", gap, warnings)
	}
	eventually(t, "the whole gap is logged", func() bool { return a.count("dropped in all 5 ") == 1 })
}

func TestDamagedBacklogFileCostsOnlyItself(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(path string, frame []byte) error{
		"cut short": func(path string, frame []byte) error { return os.WriteFile(path, frame[:len(frame)/2], 0o600) },
		"emptied":   func(path string, _ []byte) error { return os.WriteFile(path, nil, 0o600) },
		"a bit flipped": func(path string, frame []byte) error {
			frame[len(frame)/2] ^= 1
			return os.WriteFile(path, frame, 0o600)
		},
		"removed": func(path string, _ []byte) error { return os.Remove(path) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, host, dir := startColony(t), newHost("a", "v1"), t.TempDir()
			a := newAgent(t, c.direct(), fleetToken, dir, roomy)
			for _, n := range []int64{1, 10, 100} {
				a.Report(host.flush(n))
			}
			path := filepath.Join(dir, a.backlog.entries[1].name())
			frame, err := os.ReadFile(path)
			check(t, errors.Join(err, damage(path, frame)))
			a.run(t, host).drain(t)
			c.wantCheckouts(t, 101)
			if a.Stats().Dropped != 1 || a.count("dropped 1 of the reports") != 1 {
				t.Errorf("%d are counted as dropped, want 1 and a line in the log", a.Stats().Dropped)
			}
		})
	}
}

func TestReportsWaitWhileTheFaultIsNotTheirs(t *testing.T) {
	t.Parallel()
	c := startColony(t)
	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	date := func(skew time.Duration) func(*http.Request) {
		return header("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
	}
	stored := int64(0)
	for _, fault := range []struct {
		name, logged string
		spoil        func(*http.Request)
	}{
		{"wrong token", "token is missing or wrong", header("Authorization", "Bearer guess")},
		{"token without report", "reader may not report", header("Authorization", "Bearer "+readerToken)},
		{"clock ahead", "set both by NTP", date(time.Hour)},
		{"clock behind", "set both by NTP", date(-time.Hour)},
	} {
		var mended atomic.Bool
		host, audited := newHost(fault.name, "v1"), c.audited(fault.logged)
		a := newAgent(t, c.behind(t, func(_ string, r *http.Request, pass func()) bool {
			if !mended.Load() {
				fault.spoil(r)
			}
			pass()
			return true
		}), fleetToken, t.TempDir(), roomy)
		a.Report(host.flush(1))
		a.run(t, host)
		eventually(t, "the agent logs its "+fault.name, func() bool { return a.count(fault.logged) > 0 })
		if own, hub := a.Stats(), c.hub.Stats(); own.Flushes != 1 || own.Dropped != 0 || hub.Flushes[ingest.Stored] != stored || c.audited(fault.logged) == audited {
			t.Errorf("%s: want the report kept and the refusal audited; the agent has %+v, and the hub %+v", fault.name, own, hub)
		}
		mended.Store(true)
		a.drain(t)
		a.stop()
		stored++
	}
	c.wantCheckouts(t, stored)
}

func TestServiceOutsideTheGrantCostsOnlyItsOwnReports(t *testing.T) {
	t.Parallel()
	c, host := startColony(t), newHost("a", "v1")
	a := newAgent(t, c.direct(), shopToken, t.TempDir(), roomy)
	// One has a build of its own, and the other shop's.
	for service, build := range map[string]string{"bank": "v2", "till": "v1"} {
		f := newHost(service, build).flush(1000)
		f.Measurement.Service = service
		a.Report(f)
	}
	a.Report(host.flush(1))
	a.run(t, host).drain(t)
	a.Report(host.flush(10))
	a.drain(t)
	c.wantCheckouts(t, 11)
	if services, err := api.ListServices.On(t.Context(), c.engine, api.ServicesRequest{}); err != nil || len(services.Services) != 1 {
		t.Errorf("the colony has %+v (%v), want shop alone", services, err)
	}
	if a.stop(); a.Stats().Dropped != 2 || a.count(`may not report the service "bank"`) == 0 || a.count("trying again") > 0 {
		t.Errorf("want two reports dropped for good, and no trouble with the colony; got %+v", a.Stats())
	}
}

// offline returns an agent whose batches go to a function, and that has no other colony.
func offline(t *testing.T, batch func(flushes []*store.Flush) (reply string, err error)) *testAgent {
	a := newAgent(t, address{url: "http://127.0.0.1:1"}, fleetToken, t.TempDir(), roomy)
	a.send = func(_ context.Context, route string, body []byte, reply any) error {
		if route != reportMeasurements {
			return nil
		}
		plain, err := decompress(body, maxBatchBytes)
		flushes, err2 := decode[store.Flush](plain, maxBatchFlushes)
		text, err3 := batch(flushes)
		return errors.Join(err, err2, err3, json.Unmarshal([]byte(text), reply))
	}
	return a
}

func TestBatchShrinksUntilItGetsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, a := newHost("a", "v1"), offline(t, func(flushes []*store.Flush) (string, error) {
			if len(flushes) > 1 {
				return "", context.DeadlineExceeded
			}
			return `{"receipts": [{"status": "stored"}]}`, nil
		})
		for range 4 {
			a.Report(host.flush(1))
		}
		if a.run(t, host).drain(t); a.Stats().Dropped != 0 {
			t.Errorf("%d reports were dropped", a.Stats().Dropped)
		}
	})
}

func TestReplyWithoutReceiptsDropsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, a := newHost("a", "v1"), offline(t, func([]*store.Flush) (string, error) { return `{"ok": true}`, nil })
		a.Report(host.flush(1))
		a.run(t, host)
		time.Sleep(time.Minute)
		if stats := a.Stats(); stats.Flushes != 1 || stats.Reached || a.count("check that it is a colony") != 1 {
			t.Errorf("want the report kept, and one line that says why; got %+v", stats)
		}
	})
}
