package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// soakDaemon is a daemon that watches all the soaked services.
type soakDaemon struct {
	probe
	cmd     *exec.Cmd
	client  *server.Client
	samples int64 // in its store, when that was last opened
}

func (d *soakDaemon) start(t *testing.T, services []*soakService) {
	var args []string
	for _, s := range services {
		args = append(args, "--watch", fmt.Sprint(s.pid()))
	}
	// Frequent flushes give a leak more chances to show, and a kill more chances to meet one.
	d.cmd = d.serve(t, "serve.flush_interval: 10s\n", args...)
	d.client = must(server.NewClient(d.socket(), ""))
	fixture.Eventually(t, "the daemon has every service", func() bool {
		reply, err := api.ListServices.On(t.Context(), d.client, api.ServicesRequest{})
		return err == nil && len(reply.Services) == len(services)
	})
}

// checkStore fails unless the store opens, and has lost nothing.
func (d *soakDaemon) checkStore(t *testing.T) {
	var samples int64
	err := duckdb.New(duckdb.Options{Path: d.db}).Read(t.Context(), func(tx store.Reader) error {
		services, err := tx.Services()
		for _, s := range services {
			for _, sample := range must(tx.Profile(store.Scope{Service: s.Name, BuildID: s.Build.ID})).Samples {
				samples += sample.Count
			}
		}
		return err
	})
	if err != nil || samples < d.samples {
		t.Fatalf("the store has %d samples, and had %d (%v)", samples, d.samples, err)
	}
	d.samples = samples
}

// query runs one of the operations that a person or an assistant would.
func (d *soakDaemon) query(ctx context.Context, s *soakService, which int) (err error) {
	sel := api.Selection{Service: s.name}
	switch which % 6 {
	case 0:
		_, err = api.SearchFunctions.On(ctx, d.client, api.SearchRequest{Selection: sel, Query: s.question})
	case 1:
		_, err = api.GetFunctionContext.On(ctx, d.client, api.ContextRequest{Selection: sel, Function: s.function})
	case 2:
		_, err = api.ListEndpoints.On(ctx, d.client, api.EndpointsRequest{Selection: sel})
	case 3:
		_, err = api.Investigate.On(ctx, d.client, api.AskRequest{Selection: sel, Question: s.question, Duration: 2 * time.Second})
	case 4:
		_, err = api.GetFlameGraph.On(ctx, d.client, api.FlameRequest{Selection: sel})
	case 5:
		_, err = api.ExportProfile.On(ctx, d.client, api.ExportRequest{Selection: sel, Format: "pprof"})
	}
	return err
}

func (d *soakDaemon) startSession(t *testing.T, s *soakService) api.SessionID {
	options := api.TimingOptions{Duration: 20 * time.Second, Callees: true}
	reply, err := api.StartSession.On(t.Context(), d.client, api.SessionRequest{Service: fmt.Sprint(s.pid()), Function: s.function, TimingOptions: options})
	if err != nil {
		t.Fatalf("a session on %s: %v", s.name, err)
	}
	return api.SessionID{SessionID: reply.SessionID}
}

// kill ends a daemon while it has a session, at some point in the flush for a query.
func (d *soakDaemon) kill(t *testing.T, s *soakService, after time.Duration) {
	d.startSession(t, s)
	var querying sync.WaitGroup
	querying.Go(func() { _ = d.query(t.Context(), s, 1) })
	time.Sleep(after)
	_ = d.cmd.Process.Kill()
	_ = d.cmd.Wait()
	querying.Wait()
}

// TestSoak has two daemons watch Debian's prometheus, etcd and caddy for the duration
// in $PROBE_TEST_SOAK. One lasts, so that a leak would show. The other is killed again
// and again. Each round has a debug session and queries, and may restart a service.
func TestSoak(t *testing.T) {
	if os.Getenv("PROBE_TEST_SOAK") == "" {
		t.Skip("`make soak` runs it")
	}
	fixture.NeedKernel(t)
	p, services, random := buildProbe(t), startSoakServices(t), rand.New(rand.NewPCG(1, 2))
	ctx, cancel := context.WithTimeout(t.Context(), must(time.ParseDuration(os.Getenv("PROBE_TEST_SOAK"))))
	var loading sync.WaitGroup
	defer loading.Wait()
	defer cancel()
	for _, s := range services {
		loading.Go(func() { s.load(ctx, t) })
	}
	lasting, killed := &soakDaemon{probe: p.fresh(t)}, &soakDaemon{probe: p.fresh(t)}
	lasting.start(t, services)
	killed.start(t, services)

	var megabytes, descriptors []float64
	var rounds, kills int
	var timed int64
	for ; ctx.Err() == nil && !t.Failed(); rounds++ {
		s, pid := services[rounds%len(services)], lasting.cmd.Process.Pid
		session := lasting.startSession(t, s)
		for range 2 {
			time.Sleep(2 * time.Second)
			if err := lasting.query(t.Context(), s, random.Int()); err != nil {
				t.Errorf("a query of %s: %v", s.name, err)
			}
		}
		if rounds%4 == 3 {
			killed.kill(t, s, time.Duration(random.IntN(400))*time.Millisecond)
			killed.checkStore(t)
			killed.start(t, services)
			kills++
		}
		if rounds%10 == 9 {
			s.restart(t)
		}
		timed += must(api.StopSession.On(t.Context(), lasting.client, session)).Statistics.TotalCalls
		time.Sleep(3 * time.Second)
		megabytes = append(megabytes, memoryMB(pid, "VmRSS"))
		descriptors = append(descriptors, float64(len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))))))
	}
	cancel()
	loading.Wait()
	// The medians of the quarters. In the first, caches fill.
	for what, values := range map[string][]float64{"MB resident": megabytes, "descriptors": descriptors} {
		var quarters []float64
		for i := range 4 {
			quarters = append(quarters, median(values[i*len(values)/4:(i+1)*len(values)/4]))
		}
		t.Logf("%s: %.0f, and at most %.0f", what, quarters, slices.Max(values))
		if quarters[3] > 1.1*quarters[1] {
			t.Errorf("%s grow", what)
		}
	}
	for _, d := range []*soakDaemon{lasting, killed} {
		stop(t, d.cmd)
		d.checkStore(t)
	}
	for _, s := range services {
		fixture.Eventually(t, s.name+" has its own code again", s.intact)
		watched := must(lasting.command("sql", "SELECT DISTINCT pid FROM measurements WHERE kind = '"+store.Continuous+"'").Output())
		for _, pid := range s.pids {
			if !slices.Contains(strings.Fields(string(watched)), fmt.Sprint(pid)) {
				t.Errorf("process %d of %s was never watched", pid, s.name)
			}
		}
		t.Logf("%s answered %d requests, and was restarted %d times", s.name, s.answered, len(s.pids)-1)
	}
	t.Logf("%d sessions timed %d calls, and the other daemon was killed %d times", rounds, timed, kills)
	if timed == 0 || killed.samples == 0 {
		t.Error("nothing was measured")
	}
}
