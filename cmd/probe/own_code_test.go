package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

var advisedCommand = regexp.MustCompile("`(?:sudo )?probe ((?:trace|context) [^`]*)`")

// followAdvice runs each trace and context command that a text advises.
func (s shell) followAdvice(t *testing.T, advice, pid string) {
	t.Helper()
	commands := advisedCommand.FindAllStringSubmatch(advice, -1)
	if len(commands) == 0 {
		t.Errorf("no command is advised in %q", advice)
	}
	for _, command := range commands {
		args := strings.Fields(strings.NewReplacer("'", "", "PID", pid).Replace(command[1]))
		if args[0] == "trace" {
			args = append(args, "--duration", "100ms")
		}
		s.run(t, args...)
	}
}

func wantBottleneck(t *testing.T, b *api.Bottleneck, function string) {
	t.Helper()
	if b == nil || b.FunctionName != function {
		t.Errorf("the bottleneck is %+v, want %s", b, function)
	}
}

func TestAnswersReachIntoEveryModuleOfAWorkspace(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	const slow = "example.net/ledger/entries.syncJournal"
	sh, store := newShell(t), fixture.Build(t, "workspace/store", fixture.Mode{Name: "bare", Flags: []string{"-trimpath", "-ldflags=-s -w"}})
	pid := strconv.Itoa(fixture.Start(t, store).PID)
	wantBottleneck(t, ask[api.AttachReply](t, sh, "attach", pid, "--duration", "2s").Bottleneck, slow)
	wantBottleneck(t, ask[api.AskReply](t, sh, "ask", "why is checkout slow?").Bottleneck, slow)

	sh.run(t, "index", store, "--source", fixture.Dir("workspace"))
	impact := ask[api.ImpactReply](t, sh, "impact", "--files", "services/ledger/entries/post.go")
	var callers []string
	for _, c := range impact.Callers {
		callers = append(callers, c.FunctionName)
	}
	if !slices.Equal(callers, []string{"example.org/billing.Charge", "main.handleCheckout"}) || !strings.Contains(impact.TestCommand, "TestChargeBalances") {
		t.Errorf("the change reaches %q and %q", callers, impact.TestCommand)
	}
	contains(t, sh.run(t, "search", "sync", "journal", "--explain").stdout.String(), "own code")
}

func TestAnswersEndInTheLibraryThatDoesTheWork(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	for program, bottlenecks := range map[string]map[string]string{
		"plugins": {"/stock": "example.org/depot/stock.countShelves"},
		"service": {"/orders": "main.main.func1", "/stock": "example.org/driver.(*Conn).awaitReply"},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			sh := newShell(t)
			pid := strconv.Itoa(fixture.Start(t, fixture.Build(t, "launched/"+program, fixture.Default)).PID)
			sh.run(t, "attach", pid, "--duration", "2s", "--no-source")
			for path, want := range bottlenecks {
				answer := ask[api.AskReply](t, sh, "ask", "why is "+path+" slow?")
				wantBottleneck(t, answer.Bottleneck, want)
				sh.followAdvice(t, answer.Recommendation, pid)
			}
		})
	}
}

func TestContextAdvisesOnlyWhatCanBeTraced(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	pid := strconv.Itoa(fixture.Start(t, fixture.Build(t, "launched/executed", fixture.Default)).PID)
	sh.run(t, "attach", pid, "--duration", "500ms", "--no-source")
	// One is in the runtime, and the other exists only inlined.
	for _, function := range []string{"runtime.gcenable", "net/http.Head"} {
		sh.followAdvice(t, ask[api.ContextReply](t, sh, "context", function).Recommendation, pid)
	}
}
