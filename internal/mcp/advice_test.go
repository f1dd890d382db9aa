package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

func TestAdviceNamesToolsAndNotCommands(t *testing.T) {
	for want, message := range map[string]advice.Text{
		`Go on with coral_get_function_context {"service":"shop","function":"main.(*S).it's"}.`:                 advice.Textf("Go on with %v%v.", advice.Context("main.(*S).it's"), advice.Optional(" or %v", advice.FlameGraph)),
		`Time it with coral_attach_uprobe {"service":"shop","function":"main.f","duration":"10s","wait":true}.`: advice.Textf("Time it with %v.", advice.TraceCallees("main.f")),
		`Measure with coral_profile {"service":"shop"}.`:                                                        advice.Textf("Measure with %v%v.", advice.Attach, advice.Optional(", or give an earlier %v", advice.Since)),
		"the other way: coral_find_call_path {\"service\":\"pay\",\"from\":\"b\",\"to\":\"a`b\"}":               advice.Textf("the other way: %v", advice.Path("b", "a`b").About("pay")),
		`"service" chooses another; set callees to false`:                                                       advice.Textf("%v chooses another; %v", advice.Service, advice.NoCallees),
		"See `probe export --focus f -o cpu.pprof --type cpu` (a shell command) and `go tool pprof`.":           advice.Textf("See %v and `go tool pprof`.", advice.CPUProfile("f")),
		// A target's own text is never taken for advice.
		"it returned \"see `probe context x` or --service\"": advice.Textf("it returned %q", "see `probe context x` or --service"),
	} {
		if got, _ := render(message, "shop"); got != want {
			t.Errorf("%s\n got %s\nwant %s", message, got, want)
		}
	}
}

func TestRemedyGoesByTheCodeAndNotTheWords(t *testing.T) {
	if got := explain(fmt.Errorf("on a: %w", advice.UnknownFunction.Errorf("anything")), ""); !strings.Contains(got, searchTool) {
		t.Errorf("got %s", got)
	}
	if got := explain(errors.New("no function matches"), ""); strings.Contains(got, searchTool) {
		t.Errorf("got %s", got)
	}
}

func TestAdviceIsTranslatedWhereverItAppears(t *testing.T) {
	message := advice.Textf("%v, or sample it with %v", advice.NoCallees, advice.Attach)
	session := connect(t, backendFunc(func(_ context.Context, _ string, _, reply any) error {
		switch r := reply.(type) {
		case *api.SessionReply:
			r.StopReason = r.Say(message)
			r.Warn("%v", message)
		case *api.ContextReply:
			r.Recommendation = r.Recommend(message)
			r.Warn("%v", message)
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
	if got, _ := render(advice.Textf("%v", advice.TraceCallees("main.f").About("pay")), "4242"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
