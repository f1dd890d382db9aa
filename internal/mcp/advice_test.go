package mcp

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/probe/probe/internal/engine"
)

func TestAdviceNamesToolsAndNotCommands(t *testing.T) {
	for advice, want := range map[string]string{
		"Go on with `probe context 'main.(*S).it'\\''s'` or `probe export -o flame.svg`.": `Go on with coral_get_function_context {"service":"shop","function":"main.(*S).it's"}.`,
		"Time it with `sudo probe trace PID main.f --callees`.":                           `Time it with coral_attach_uprobe {"service":"shop","function":"main.f","duration":"10s","wait":true}.`,
		"Give an earlier --since, or measure with `sudo probe attach PID`.":               `Measure with coral_profile {"service":"shop"}.`,
		"the other way: `probe path b 'a`b' --service pay`":                               "the other way: coral_find_call_path {\"service\":\"pay\",\"from\":\"b\",\"to\":\"a`b\"}",
		"--service chooses another; leave out --callees":                                  `"service" chooses another; set callees to false`,
		"See `probe export --focus f --type cpu` and `go tool pprof`.":                    "See `probe export --focus f --type cpu` (a shell command) and `go tool pprof`.",
	} {
		if got := translate(advice, "shop"); got != want {
			t.Errorf("%s\n got %s\nwant %s", advice, got, want)
		}
	}
}

func TestAdviceIsTranslatedWhereverItAppears(t *testing.T) {
	const advice = "leave out --callees, or sample it with `probe attach`"
	session := connect(t, backendFunc(func(_ context.Context, _ string, _, reply any) error {
		switch r := reply.(type) {
		case *engine.SessionReply:
			r.StopReason, r.Warnings = advice, []string{advice}
		case *engine.ContextReply:
			r.Recommendation, r.Warnings = advice, []string{advice}
		}
		return nil
	}), Options{}, nil)
	for tool, args := range map[string]fields{resultsTool: {"session_id": "s"}, contextTool: {"function": "f"}} {
		r, text := callTool(t, session, tool, args)
		if both := fmt.Sprint(text, r.StructuredContent); strings.Count(both, "set callees to false, or sample it with coral_profile") != 4 {
			t.Errorf("%s gave %s", tool, both)
		}
	}
}

func TestAdviceToTraceAnotherServiceIsNotTurnedToThePidThatWasAsked(t *testing.T) {
	const want = `coral_attach_uprobe {"service":"pay","function":"main.f","duration":"10s","wait":true}`
	if got := translate("`probe trace pay main.f --callees`", "4242"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
