package main

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func TestEveryLineOfATracebackResolves(t *testing.T) {
	t.Parallel()
	sh, generic := newShell(t), built(t, "generic", fixture.Default)
	var truth struct {
		Calls     []struct{ Function string }
		Traceback string
	}
	check(t, json.Unmarshal([]byte(fixture.Start(t, generic).Greeting), &truth))
	sh.run(t, "index", generic, "--no-source")

	// The heading, debug.Stack and its caller come first. Each call has two lines, and
	// so has the goroutine's creator, which takes the place of runtime.goexit.
	lines := strings.Split(strings.TrimSpace(truth.Traceback), "\n")[5:]
	truth.Calls[len(truth.Calls)-1].Function = "main.main"
	for i, line := range lines {
		want := dwarf.WithoutBrackets(truth.Calls[i/2].Function)
		if got := ask[api.ContextReply](t, sh, "context", line).Function.FunctionName; dwarf.WithoutBrackets(got) != want {
			t.Errorf("%q is taken for %s, want %s", line, got, want)
		}
	}
	if len(lines) != 8 {
		t.Errorf("the traceback is %q", lines)
	}
}

func TestGenericsAreShortInTextAndWholeInJSON(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	pid := strconv.Itoa(fixture.Start(t, built(t, "generic", fixture.Default)).PID)
	for _, args := range [][]string{
		{"attach", pid, "--duration", "1s", "--no-source"},
		{"trace", pid, "main.Handle[...]", "main.(*queue[...]).push", "--callees", "--duration", "300ms"},
		{"context", "main.(*queue[...]).push"},
		{"search", "handle"},
		{"path", "main.main.func1", "pause"},
		{"impact", "pause"},
		{"ask", "why is handle slow?"},
	} {
		j := sh.run(t, args...)
		if text := j.stdout.String() + j.stderr.String(); strings.Contains(text, "shape") || strings.Contains(text, "…") || !strings.Contains(text, "[...]") {
			t.Errorf("%s printed:\n%s", args[0], text)
		}
	}
	contains(t, sh.run(t, "context", "Handle").stdout.String(), "main.Handle[...]\n")
	contains(t, sh.run(t, "export").stdout.String(), ">main.Handle[...]<")
	contains(t, fmt.Sprint(ask[api.ContextReply](t, sh, "context", "pause").CalledBy), "go.shape.struct {")
}
