package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestTimedCalleesOutrankSampledOnes(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	desk, pid := startDesk(t, fixture.Default, "serve")
	sh.run(t, "attach", pid, "--duration", "1s", "--no-source", "--no-uprobes")
	if c := calleeNamed(t, ask[api.ContextReply](t, sh, "context", "main.serve").Calls, "main.lookUp"); c.Evidence != "sampled" {
		t.Errorf("before the trace: %+v", c)
	}

	j := sh.attached(t, "trace", pid, "main.serve", "--callees", "--json", "--duration", "0")
	awaitCustomers(t, desk, 100)
	j.interrupt(t)
	hasFields(t, j, "", "build_id from to")
	hasFields(t, j, "results.0.", "session_id function status stop_reason slow_outliers.0.duration_ms slow_outliers.0.timestamp")
	hasFields(t, j, "results.0.statistics.", `total_calls unfinished_calls in_flight_calls error_calls error_rate lost_events
		p50_latency_ms p95_latency_ms p99_latency_ms max_latency_ms`)
	hasFields(t, j, "results.0.calls.0.", calleeFields)

	traced, stored := decode[api.TraceReply](t, j).Results[0], ask[api.ContextReply](t, sh, "context", "main.serve")
	if s := traced.Statistics; s.ErrorCalls != nil || s.ErrorRate != nil {
		t.Errorf("a function that returns no error has %+v", s)
	}
	calls := float64(traced.Statistics.TimedCalls)
	for _, callees := range [][]api.Callee{traced.Calls, stored.Calls} {
		lookUp, audit, mix := calleeNamed(t, callees, "main.lookUp"), calleeNamed(t, callees, "main.audit"), calleeNamed(t, callees, "main.mix")
		if lookUp.Evidence != "timed" || audit.Evidence != "timed" || lookUp.P95ContributionPct == nil || lookUp.MarginPct != nil {
			t.Fatalf("want timed edges: %+v and %+v", lookUp, audit)
		}
		between(t, "calls of lookUp", new(float64(*lookUp.Calls)), calls, calls)
		between(t, "calls of audit", new(float64(*audit.Calls)), calls/4-1, calls/4+1)
		between(t, "the mean of a 12 ms sleep", lookUp.AvgDurationMs, 12, math.Inf(1))
		if !mix.Inlined || mix.Evidence != "sampled" || mix.Share() <= 0 || mix.MarginPct == nil || mix.Calls != nil {
			t.Errorf("the inlined callee is %+v", mix)
		}
	}
	sumsTo100(t, traced.Calls, traced.SelfPct)
	sumsTo100(t, stored.Calls, stored.SelfPct)
	agreesWithCallGraph(t, sh, stored)
	contains(t, sh.run(t, "context", "main.serve").stdout.String(), "timed", "sampled, inlined")

	for callee, want := range map[string]string{"main.lookUp": "always", "main.audit": "sometimes"} {
		if c := ask[api.ContextReply](t, sh, "context", callee).CalledBy[0]; c.CallFrequency == nil || *c.CallFrequency != want {
			t.Errorf("%s is called by %+v, want %s", callee, c, want)
		}
	}
}

func TestArgumentsAreShownOnRequestWithoutSecrets(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	text := sh.run(t, "trace", pid, "login", "--args", "--duration", "500ms").stdout.String()
	contains(t, text, `user string = "ada"`, "password string = (redacted)", "attempt int = ", "main.errLocked", `locked \u001b[31m<out>`, "main.serveAll")
	j := sh.run(t, "trace", pid, "login", "--args", "--duration", "500ms", "--json")
	if strings.Contains(text+j.stdout.String()+string(readFile(t, sh.db)), "hunter2") {
		t.Error("the password was shown or stored")
	}
	r := decode[api.TraceReply](t, j).Results[0]
	half := float64(r.Statistics.TimedCalls) / 2
	between(t, "errors", new(float64(*r.Statistics.ErrorCalls)), half-0.5, half+0.5)
	if r.Status != "expired" {
		t.Errorf("the status is %s", r.Status)
	}
	if text := sh.run(t, "trace", pid, "login", "--duration", "300ms").stdout.String(); strings.Contains(text, "ada") {
		t.Errorf("arguments are shown unasked:\n%s", text)
	}

	_, pid = startDesk(t, fixture.Stripped, "serve")
	j = sh.run(t, "trace", pid, "login", "--args", "--duration", "300ms")
	contains(t, j.stderr.String(), "arguments of main.login are unavailable", "DWARF")
	if !strings.Contains(j.stdout.String(), "ERRORS") {
		contains(t, j.stderr.String(), "errors, they were not counted")
	}
	contains(t, j.stdout.String(), "main.login", "SLOWEST")
}

func TestTraceSaysWhatItCannotTime(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	sh.refuses(t, 1, []string{"trace", pid, "main.mix"}, "only inlined", "main.serve")
	sh.refuses(t, 1, []string{"trace", pid, "main.serve", "runtime.mallocgc"}, "Go runtime", "--callees")
	sh.refuses(t, 1, []string{"trace", pid, "indexbytebody"}, "assembly")

	contains(t, sh.run(t, "trace", pid, "main.stamp", "--duration", "100ms").stderr.String(), "no call of main.stamp began")

	j := sh.run(t, "trace", pid, "main.scale", "larger", "main.serve", "--duration", "1s", "--json")
	contains(t, j.stderr.String(), "main.scale is also inlined", "main.serveAll")
	results := decode[api.TraceReply](t, j).Results
	if len(results) != 3 || results[1].Function != "main.larger" || results[2].Statistics.TotalCalls == 0 {
		t.Fatalf("got %+v", results)
	}
	// Each round calls scale's body once, and each instantiation of larger once.
	rounds := float64(results[2].Statistics.TotalCalls)
	between(t, "calls of scale", new(float64(results[0].Statistics.TotalCalls)), rounds-1, rounds+1)
	between(t, "calls of larger", new(float64(results[1].Statistics.TotalCalls)), 2*rounds-2, 2*rounds+2)
}

func TestSixthSessionOnATargetIsRefused(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	args := []string{"trace", pid, "main.serve", "--duration", "0"}
	var sessions []*job
	for range 5 {
		sessions = append(sessions, sh.attached(t, args...))
	}
	newShell(t).refuses(t, 1, args, "5 sessions", "wait for one to end")

	check(t, sessions[0].cmd.Process.Kill())
	sessions[0].exits(t, -1)
	sessions[0] = sh.attached(t, args...)
	for _, j := range sessions {
		j.interrupt(t)
	}
}

func TestTrippedBudgetSaysWhy(t *testing.T) {
	t.Parallel()
	desk, pid := startDesk(t, fixture.Default, "hot")
	text := newShell(t).run(t, "trace", pid, "main.stamp", "--duration", "10m").stdout.String()
	contains(t, text, "main.stamp stopped after", "budget")
	desk.Ask(t, "", nil)
}

// openTerminal returns a pseudo-terminal, and what has been written to it.
func openTerminal(t *testing.T, columns uint16) (*os.File, *transcript) {
	t.Helper()
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		fixture.Unavailable(t, "needs a pseudo-terminal: "+err.Error())
	}
	check(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	check(t, unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	n, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	t.Cleanup(func() { terminal.Close() })
	screen := &transcript{}
	go func() {
		f := os.NewFile(uintptr(master), "ptmx")
		defer f.Close()
		_, _ = io.Copy(screen, f) // until the terminal is closed
	}()
	return terminal, screen
}

func TestProgressShowsOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	const columns, erase = 80, "\x1b[K"
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	for want, args := range map[string][]string{
		`░.* \d+ CPU samples, \d+ goroutines`:       {"attach", pid, "--no-source"},
		`main\.serve: [1-9]\d* calls, p50 [\d.]+ms`: {"trace", pid, "main.serve"},
	} {
		terminal, screen := openTerminal(t, columns)
		j := sh.start(t, terminal, append(args, "--duration", "5m")...)
		fixture.Eventually(t, "the terminal shows "+want, func() bool { return !j.running() || regexp.MustCompile(want).MatchString(screen.String()) })
		j.interrupt(t)
		fixture.Eventually(t, "the line is erased", func() bool { return strings.Contains(screen.String(), "\r"+erase) })
		if slices.ContainsFunc(strings.Split(screen.String(), "\r"), func(line string) bool {
			text, rewritten := strings.CutSuffix(line, erase)
			return rewritten && len([]rune(text)) >= columns
		}) {
			t.Errorf("the line wraps: %q", screen)
		}
	}
	if got := sh.run(t, "trace", pid, "main.serve", "--duration", "600ms").stderr.String(); !regexp.MustCompile(`^attached .*\n$`).MatchString(got) {
		t.Errorf("a pipe got %q", got)
	}
}

func TestQuestionSaysOnALineOfItsOwnHowLongItMeasures(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "serve")
	terminal, screen := openTerminal(t, 80)
	j := newShell(t).start(t, terminal, "ask", "--service", pid, "--duration", "0", "why is it slow?")
	attached := regexp.MustCompile(`attached to .*\n`)
	fixture.Eventually(t, "it has attached", func() bool { return !j.running() || attached.MatchString(screen.String()) })
	j.interrupt(t)
	contains(t, screen.String(), "\r\x1b[Kattached to", ") for 10s")
}
