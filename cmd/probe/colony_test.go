package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

const (
	screen = "main.screenForFraud"
	home   = "main.(*frontend).home"
)

func TestFleetOnClickHouse(t *testing.T) {
	t.Parallel()
	clickHouse := fixture.StartClickHouse(t)
	f := startFleet(t, clickHouse)
	f.startLoad(t)
	f.awaitCharges(t, 150)
	f.asksAcrossServices(t)
	f.offersEveryTool(t)
	f.survives(t, func() {
		clickHouse.Kill(t)
		f.awaitCharges(t, 180) // for longer than a flush takes
		f.colony.as(t, 0).refuses(t, 1, []string{"endpoints", "--service", "payment"}, "ClickHouse")
		clickHouse.Restart(t)
	})
	f.totalsAgree(t)
}

func TestFleetOnDuckDB(t *testing.T) {
	fixture.Slow(t)
	// Under the race detector, its agents' indexing fills the processors.
	if !fixture.UnderRace() {
		t.Parallel()
	}
	f := startFleet(t, nil)
	f.startLoad(t)
	f.awaitCharges(t, 150)
	f.asksAcrossServices(t)
	f.mergesASession(t)
	restart := f.colony.killed(t)
	f.awaitCharges(t, 100)
	f.colony = restart()
	f.awaitAgents(t)
	f.totalsAgree(t)

	f.colony.terminate(t)
	edges := f.colony.own.rows(t, `SELECT caller_service, caller_function, callee_service, callee_endpoint FROM cross_service_calls ORDER BY ALL`)
	if diff := cmp.Diff([][]any{
		{"checkout", "main.(*paymentClient).charge", "payment", "POST /charge"}, {"checkout", nil, "frontend", "GET /stock/{item}"},
		{"frontend", nil, "checkout", "POST /api/checkout"},
	}, edges); diff != "" {
		t.Error(diff)
	}
	b, ui := fixture.StartBrowser(t), f.colony.own.onThisHost().startUI(t)
	b.Open(ui.url + "/#/ask?service=checkout&host=api&q=why+is+checkout+slow&token=" + ui.token)
	b.AwaitText(".finding", "in payment")
	b.Expect(`document.querySelector("#host").value`, "api")
	b.Expect(`document.querySelector(".finding a").hash`, "#/function?service=payment&name="+screen)
}

func (f *fleet) asksAcrossServices(t *testing.T) {
	root := f.colony.as(t, 0)
	r := ask[api.AskReply](t, root, "ask", "why is checkout slow?")
	if b := r.Bottleneck; b == nil || b.FunctionName != screen || b.ServiceName != "payment" || r.ServiceName != "checkout" ||
		len(r.Hops) != 1 || r.Hops[0].CallerFunction != "main.(*paymentClient).charge" || r.Hops[0].CalleeEndpoint != "POST /charge" {
		t.Fatalf("got %+v, with %+v", r, b)
	}
	between(t, "the call's latency", &r.Hops[0].AvgLatencyMs, 200, 4000)
	contains(t, root.run(t, "ask", "why is checkout slow?").stdout.String(), "payment: ", "checkout → payment: POST /charge", "probe trace payment ")

	// From the first service it takes two hops, and from one host of that no fewer.
	r = ask[api.AskReply](t, root, "ask", "why is POST /buy slow?", "--service", "frontend", "--host", "web")
	if b := r.Bottleneck; b == nil || b.FunctionName != screen || !slices.Equal(r.Services, []string{"frontend", "checkout", "payment"}) {
		t.Errorf("got %+v, with %+v", r, b)
	}
	root.refuses(t, 1, []string{"endpoints", "--service", "frontend", "--host", "api"}, "pay, web")

	// A reader of checkout alone learns whom it waits for, and nothing of that service.
	reader := newShell(t).with("PROBE_SERVER="+f.colony.url, "PROBE_TOKEN="+readerToken, "SSL_CERT_FILE="+f.certificate)
	reader.through = f.hub.CommandPrefix()
	j := reader.run(t, "ask", "why is checkout slow?")
	if contains(t, j.String(), "POST /charge of payment", `may not read the service "payment"`); strings.Contains(j.String(), "screenForFraud") {
		t.Error("the reader was told of payment's functions")
	}
	reader.refuses(t, 1, []string{"trace", "checkout", "charge"}, "may not probe")
}

func (f *fleet) offersEveryTool(t *testing.T) {
	a, _ := f.colony.as(t, 0).assistant(t, "--tools", "all")
	for _, c := range []struct {
		tool string
		args toolArgs
		want string
	}{
		{"coral_list_services", toolArgs{}, "on pay, web"},
		{"coral_investigate", toolArgs{"question": "why is checkout slow?"}, "in the service payment"},
		{"coral_search_functions", toolArgs{"service": "payment", "query": "fraud"}, screen},
		{"coral_get_function_context", toolArgs{"service": "payment", "function": "screenForFraud", "host": "pay"}, "time.Sleep"},
		{"coral_find_call_path", toolArgs{"service": "payment", "from": "main.main", "to": "time.Sleep"}, "time.Sleep"},
		{"coral_impact", toolArgs{"service": "payment", "function": "screenForFraud"}, screen},
		{"coral_profile", toolArgs{"service": "frontend", "duration": "1s"}, "frontend (pay, web)"},
		{"coral_trace_request_path", toolArgs{"service": "payment", "path": "/charge", "duration": "2s"}, screen},
		{"coral_attach_uprobe", toolArgs{"service": "frontend", "host": "web", "function": "home", "duration": "1s", "wait": true}, "Status: expired"},
		{"coral_list_debug_sessions", toolArgs{"status": "all"}, " on web)"},
		{"coral_diff", toolArgs{"service": "frontend"}, "frontend"},
	} {
		if result := a.try(t, c.tool, c.args); result.IsError || !strings.Contains(a.text, c.want) {
			t.Errorf("%s does not say %q:\n%s", c.tool, c.want, a.text)
		}
	}
	root := f.colony.as(t, 0)
	// The watch, and one attach on two hosts.
	root.refuses(t, 1, []string{"diff", "--service", "frontend", "@2", "@latest"}, "and 2 are stored")
	root.run(t, "export", "--service", "payment", "--format", "parquet", "-o", "samples.parquet")
	if content := string(readFile(t, root.path("samples.parquet"))); !strings.HasPrefix(content, "PAR1") {
		t.Errorf("the export begins with %.20q", content)
	}
	f.mergesASession(t)
}

// mergesASession sets a session's counts beside the programs' own.
func (f *fleet) mergesASession(t *testing.T) {
	a, _ := f.colony.as(t, 0).assistant(t)
	homes := func() map[string]int64 {
		return map[string]int64{"web": f.requests(t, "frontend@web", "GET /home"), "pay": f.requests(t, "frontend@pay", "GET /home")}
	}
	f.tell(t, "pause")
	before := homes()
	started := use[api.StartSessionReply](t, a, "coral_attach_uprobe", toolArgs{"service": "frontend", "function": "home", "duration": "5m"})
	f.tell(t, "resume")
	f.awaitCharges(t, 50)
	f.tell(t, "pause")
	want := homes()
	for host := range want {
		want[host] -= before[host]
	}
	session := toolArgs{"session_id": started.SessionID}
	for tool, status := range []string{"active", "stopped"} {
		r := use[api.SessionReply](t, a, []string{"coral_get_debug_results", "coral_detach_uprobe"}[tool], session)
		got, inHistogram := map[string]int64{}, int64(0)
		for _, in := range r.Instances {
			got[in.Host] = in.TotalCalls
		}
		for _, b := range r.Histogram {
			inHistogram += b.Calls
		}
		if sum := want["web"] + want["pay"]; !cmp.Equal(got, want) || r.Statistics.TotalCalls != sum || inHistogram != sum || r.Status != status || r.Function != home || len(r.Calls) == 0 {
			t.Errorf("got %+v, want the calls %v", r, want)
		}
	}
	f.tell(t, "resume")
	if records := f.agents["web"].audited(t, "StartSession", "ok"); len(records) == 0 || records[0].Identity != "colony:user:root" {
		t.Errorf("the agent audited %+v", records)
	}
}

// survives cuts an agent off, kills the colony, and then has the store fail.
func (f *fleet) survives(t *testing.T, storeFails func()) {
	root := f.colony.as(t, 0)
	heal := f.hub.DropPacketsTo(f.hosts["pay"])
	r := ask[api.TraceReply](t, root, "trace", "frontend", "home", "--duration", "1s")
	if !slices.Equal(r.Hosts, []string{"web"}) || r.Results[0].Statistics.TotalCalls == 0 {
		t.Errorf("got %+v", r)
	}
	contains(t, fmt.Sprint(r.Warnings), "on pay: the agent does not answer")
	root.refuses(t, 1, []string{"trace", "payment", "screenForFraud"}, "on pay: the agent does not answer")
	contains(t, root.run(t, "context", "--service", "payment", screen).stderr.String(), "the agent on pay does not answer")

	restart := f.colony.killed(t)
	f.awaitCharges(t, 100)
	f.colony = restart()
	f.colony.as(t, 0).refuses(t, 1, []string{"trace", "payment", "screenForFraud"}, "no agent that watches payment answers", "pay")
	heal()
	storeFails()
	f.awaitAgents(t)
}

// totalsAgree stops the load and the agents. The colony's figures must then be those
// of the agents' own stores, and its requests those that the programs counted.
func (f *fleet) totalsAgree(t *testing.T) {
	f.tell(t, "pause")
	for _, p := range f.programs {
		p.Ask(t, "flush", nil)
	}
	for _, agent := range f.agents {
		agent.passesPromtool(t)
		fixture.Eventually(t, "the agent has caught up", func() bool {
			page := agent.metrics(t)
			return page["probe_backlog_reports"] == 0 && page["probe_colony_up"] == 1
		})
		if agent.terminate(t); strings.Contains(agent.stderr.String(), "dropped") {
			t.Errorf("reports were lost: %s", agent.job)
		}
		// On a busy machine, the last report may miss the agent's end and wait for its next start.
		if strings.Contains(agent.stderr.String(), "for the next start") {
			again := agent.own.serves(t, "--config", "daemon.yaml", "--colony", f.colony.url)
			fixture.Eventually(t, "the rest is sent", func() bool { return again.metrics(t)["probe_backlog_reports"] == 0 })
			again.terminate(t)
		}
	}
	f.colony.passesPromtool(t)
	root := f.colony.as(t, 0)
	for service, route := range map[string]string{"frontend": "POST /buy", "checkout": "POST /api/checkout", "payment": "POST /charge"} {
		var served int64
		for name := range f.programs {
			host, ok := strings.CutPrefix(name, service+"@")
			if !ok {
				continue
			}
			served += f.requests(t, name, route)
			for _, query := range [][]string{
				{"export", "--format", "folded", "--type", "wall", "-o", "-"}, {"export", "--format", "folded", "--type", "cpu", "-o", "-"},
				{"--json", "endpoints"},
			} {
				query = append(query, "--service", service, "--host", host)
				answers := make([][]string, 2)
				for i, sh := range []shell{f.agents[host].own, root} {
					j := sh.start(t, nil, query...)
					if <-j.done; !j.cmd.ProcessState.Success() {
						t.Fatal(j)
					}
					answers[i] = slices.Sorted(strings.Lines(j.stdout.String()))
				}
				if diff := cmp.Diff(answers[0], answers[1]); diff != "" || len(answers[0]) < 2 {
					t.Errorf("%q differs between the agent and the colony:\n%s", query, diff)
				}
			}
		}
		if e := endpointNamed(t, ask[api.EndpointsReply](t, root, "endpoints", "--service", service), route); *e.TotalCalls != served {
			t.Errorf("%s counted %d requests, and the colony has %d", service, served, *e.TotalCalls)
		}
	}
}
