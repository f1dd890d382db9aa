package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// symptom is what a fault does to the requests of its scenario.
type symptom int

const (
	slows symptom = iota
	hangs
	fails
	spares // the fault is in a background job
)

// plantedFault is a scenario of testdata/faults.
type plantedFault struct {
	scenario string
	symptom  symptom
	leastMs  int  // some request takes this long, which no healthy one does
	baseline bool // the store has a measurement from before the fault
	question string
	guilty   string // without the module's path
}

var plantedFaults = []plantedFault{
	{"dependency", slows, 230, false, "Why is POST /api/bookings slow?", "booking.(*acquirer).capture"},
	// A background job holds the lock. Requests wait for it in (*table).get.
	{"lock-holder", slows, 200, true, "Why does it take so long to list the seats of a flight?", "inventory.(*table).replace"},
	// The function that holds the lock is the one that waits for it.
	{"lock-queue", slows, 150, false, "Earning loyalty points is slow under load. Why?", "account.(*journal).add"},
	{"cpu-loop", slows, 90, true, "Why has search become slower?", "search.diversify"},
	{"n-plus-one", slows, 170, true, "Opening a single trip takes much longer than it used to", "trips.(*Repository).leg"},
	{"wait-group", slows, 160, false, "Why is the dashboard slow?", "trips.visaRules"},
	{"errgroup", slows, 160, true, "What is holding up our price quotes?", "search.(*railway).connections"},
	{"channels", slows, 170, false, "Why do recommendations take so long to load?", "search.pastStays"},
	{"rare-path", slows, 430, false, "Why is the p95 of /api/profile so high, when most requests are fine?", "account.renew"},
	// Transfers hold and wait in the same function. Balances wait in (*wallet).read.
	{"deadlock", hangs, 0, false, "Wallet transfers never finish. What is going on?", "account.exchange"},
	{"failing-callee", fails, 0, false, "Why do some manifest uploads fail?", "travelers.region"},
	// Another endpoint fails more often, but always has.
	{"wrapped-error", fails, 0, true, "We started seeing more 500s. Where do they come from?", "billing.unseal"},
	{"panic", fails, 0, false, "Why does check-in return errors for some passengers?", "travelers.(*meal).label"},
	// Requests wait here for a connection. The queries that hold one are no slower.
	{"pool", slows, 150, true, "Why did hotel listing latency go up?", "inventory.(*pool).take"},
	{"syscall", slows, 200, false, "Why is uploading a document slow?", "travelers.claim"},
	{"small-regression", slows, 240, true, "Why did the itinerary PDF get slower?", "trips.zoneOf"},
	{"middleware", slows, 180, true, "Something got slower in the last few minutes. What is it?", "main.countryOf"},
	{"background", spares, 0, false, "Why does the refund settlement job take so long?", "billing.matchStatement"},
}

// traffic is what the fixture's load generator has seen since the last switch.
type traffic struct{ Sent, Answered, Failed, SlowestMs int }

// agency is a running testdata/faults, and a store of its own.
type agency struct {
	*fixture.Program
	shell shell
	pid   string
}

// startFavoured starts a fixture at a high priority, so that the tests which run
// beside it do not really slow it down.
func startFavoured(t *testing.T, exe string, args ...string) *fixture.Program {
	return fixture.Start(t, fixture.Tool(t, "nice"), append([]string{"-n", "-15", exe}, args...)...)
}

// startAgency starts a scenario, with a store that has indexed the program. The program's
// paths are trimmed, so probe finds no source whose comments could help it.
func startAgency(t *testing.T, scenario string) agency {
	fixture.NeedKernel(t)
	sh := indexed(t, "faults", fixture.Trimpath)
	program := startFavoured(t, built(t, "faults", fixture.Trimpath), scenario)
	return agency{Program: program, shell: sh, pid: strconv.Itoa(program.PID)}
}

// turn switches the fault on or off, and waits until requests have met that state.
func (a agency) turn(t *testing.T, state string) {
	a.Ask(t, state, nil)
	fixture.Eventually(t, "the load is flowing", func() bool { return a.seen(t).Sent >= 16 })
}

func (a agency) seen(t *testing.T) (seen traffic) {
	a.Ask(t, "seen", &seen)
	return seen
}

func (a agency) measure(t *testing.T) {
	j := a.shell.start(t, nil, "attach", a.pid, "--duration", "3s", "--no-source")
	if <-j.done; !j.cmd.ProcessState.Success() {
		t.Fatal(j)
	}
}

// investigate makes one call of coral_investigate, and returns its reply and its text.
func (a agency) investigate(t *testing.T, question string) (reply api.AskReply, text string) {
	path, err := buildProbe()
	check(t, err)
	cmd := exec.CommandContext(t.Context(), path, "mcp")
	var stderr transcript
	cmd.Dir, cmd.Env, cmd.Stderr = a.shell.dir, append(os.Environ(), a.shell.env...), &stderr
	session, err := sdk.NewClient(&sdk.Implementation{Name: "examiner"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	if err != nil {
		t.Fatalf("%v: %s", err, &stderr)
	}
	defer session.Close()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{
		Name: "coral_investigate", Arguments: map[string]any{"question": question, "service": a.pid, "duration": "3s"},
	})
	check(t, err)
	for _, content := range result.Content {
		if c, ok := content.(*sdk.TextContent); ok {
			text += c.Text
		}
	}
	if result.IsError {
		t.Fatalf("coral_investigate failed: %s", text)
	}
	structured, err := json.Marshal(result.StructuredContent)
	check(t, err)
	check(t, json.Unmarshal(structured, &reply))
	return reply, text
}

// examine plants the fault, and reports whether probe names the guilty function.
func (f plantedFault) examine(t *testing.T, a agency) bool {
	if f.baseline {
		a.turn(t, "off")
		a.measure(t)
	}
	a.turn(t, "on")
	if f.baseline {
		a.measure(t)
	}
	reply, text := a.investigate(t, f.question)

	seen := a.seen(t)
	showed := map[symptom]bool{slows: seen.SlowestMs >= f.leastMs, hangs: seen.Sent-seen.Answered > 64, fails: seen.Failed > 0, spares: true}
	if !showed[f.symptom] {
		t.Errorf("the fault did not show in the traffic: %+v", seen)
	}
	named := "nothing"
	if f.symptom == fails && reply.ErrorOrigin != nil {
		named = reply.ErrorOrigin.FunctionName
	} else if f.scenario == "lock-holder" && reply.LockHolder != nil {
		// A bottleneck is on the request's own path, so the holder has a field of its own.
		named = reply.LockHolder.FunctionName
	} else if f.symptom != fails && reply.Bottleneck != nil {
		named = reply.Bottleneck.FunctionName
	}
	if named = strings.TrimPrefix(named, "example.com/faults/"); named != f.guilty {
		t.Logf("WRONG: %q named %s, want %s; the traffic was %+v\n%s", f.question, named, f.guilty, seen, text)
		return false
	}
	t.Logf("right: %q named %s, with %s confidence %q", f.question, named, reply.Confidence, reply.Warnings)
	return true
}

// Every fault must be named. The answer rests on three seconds of samples, so a case that
// misses is measured again from the start, but only one case in twelve may need that.
func TestOneCallNamesThePlantedFault(t *testing.T) {
	fixture.Slow(t)
	const maxTries = 3
	var examined, retried atomic.Int64
	// These mostly sleep, but a crowded machine would add faults of its own.
	slots := make(chan struct{}, 3)
	var all sync.WaitGroup
	for _, f := range plantedFaults {
		slots <- struct{}{}
		all.Go(func() {
			defer func() { <-slots }()
			t.Run(f.scenario, func(t *testing.T) {
				examined.Add(1)
				for try := range maxTries {
					if try == 1 {
						retried.Add(1)
					}
					a := startAgency(t, f.scenario)
					if f.examine(t, a) {
						return
					}
					a.Kill()
				}
				t.Errorf("%s was not named in %d tries", f.guilty, maxTries)
			})
		})
	}
	all.Wait()
	verdict := fmt.Sprintf("%d of %d faults were missed at the first try", retried.Load(), examined.Load())
	if retried.Load() > int64(len(plantedFaults)/12) {
		t.Fatal(verdict)
	}
	t.Log(verdict)
}

func TestAHealthyServiceHasNoAnomaly(t *testing.T) {
	fixture.Slow(t)
	a := startAgency(t, "healthy")
	a.turn(t, "off")
	a.measure(t)
	a.measure(t)
	// Without measured requests, there would be nothing to find an anomaly in.
	if n := a.shell.number(t, "SELECT count(DISTINCT endpoint) FROM endpoint_metrics WHERE p95_latency_ms > 0"); n < 7 {
		t.Fatalf("%v endpoints were measured, want 7", n)
	}
	for _, question := range []string{"Has anything become slower?", "Are there more errors than before?"} {
		reply, text := a.investigate(t, question)
		if len(reply.PerformanceAnomalies)+len(reply.FunctionAnomalies)+len(reply.ErrorAnomalies)+len(reply.Stuck) > 0 {
			t.Errorf("%q found anomalies: %+v %+v %+v %+v\n%s", question,
				reply.PerformanceAnomalies, reply.FunctionAnomalies, reply.ErrorAnomalies, reply.Stuck, text)
		}
	}
}
