package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestAssistantThatCancelsOrVanishesLeavesNoProbe(t *testing.T) {
	t.Parallel()
	for name, connect := range map[string]func(*testing.T) *assistant{
		"stdio": func(t *testing.T) *assistant {
			sh := newShell(t)
			a, server := sh.assistant(t)
			vanish := a.vanish
			a.vanish = func() {
				vanish()
				check(t, server.Wait())
				between(t, "the stored p50", ask[api.ContextReply](t, sh, "context", "decodeOrder").Performance.P50LatencyMs, 0, 1e4)
			}
			return a
		},
		"killed with its server": func(t *testing.T) *assistant {
			a, server := startServing(t, "").as(t, aliceUID).assistant(t)
			a.vanish = func() { check(t, server.Process.Kill()) }
			return a
		},
		"HTTP": func(t *testing.T) *assistant { return serveAssistants(t).assistant(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fixture.NeedKernel(t)
			pid, a := startShopAs(t, aliceUID), connect(t)
			probed := func(want bool) {
				t.Helper()
				fixture.Eventually(t, "the target's being probed is "+strconv.FormatBool(want), func() bool { return patched(t, pid) == want })
			}
			// Each would go on for much longer than the test waits.
			for tool, args := range map[string]toolArgs{
				"coral_attach_uprobe": {"service": pid, "duration": "600s", "function": "handleCheckout", "wait": true},
				"coral_profile":       {"service": pid, "duration": "600s"},
			} {
				ctx, cancel := context.WithCancel(t.Context())
				go func() { _, _ = a.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: args}) }()
				probed(true)
				use[any](t, a, "coral_list_debug_sessions", nil)
				cancel()
				probed(false)
			}
			use[any](t, a, "coral_attach_uprobe", toolArgs{"service": pid, "duration": "600s", "function": "decodeOrder"})
			tool, session := a.suggested(t)
			fixture.Eventually(t, "a call is timed", func() bool { return use[api.SessionReply](t, a, tool, session).Statistics.TimedCalls > 0 })
			probed(true)
			a.vanish()
			probed(false)
		})
	}
}

func TestInspectorListsAndCallsTheTools(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	inspector, pid, sh := fixture.Tool(t, "mcp-inspector"), startShopAs(t, 0), newShell(t)
	probe, err := buildProbe()
	check(t, err)
	// The Inspector checks each reply against the tool's output schema.
	inspect := func(reply any, args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), inspector, append([]string{"--cli", probe, "mcp", "--method"}, args...)...)
		var log strings.Builder
		cmd.Env, cmd.Stderr = append(os.Environ(), sh.env...), &log
		cmd.Dir = sh.dir
		out, err := cmd.Output()
		if err != nil || json.Unmarshal(out, reply) != nil {
			t.Fatalf("%v: %v\n%s\n%s", args, err, out, &log)
		}
	}
	var list sdk.ListToolsResult
	inspect(&list, "tools/list")
	if len(list.Tools) != 10 || !slices.ContainsFunc(list.Tools, func(tool *sdk.Tool) bool { return tool.Name == "coral_investigate" }) {
		t.Errorf("the Inspector lists %d tools", len(list.Tools))
	}
	for _, c := range [][]string{
		{"main.handleCheckout", "coral_search_functions", "query=checkout", "limit=5"},
		{"main.processPayment", "coral_attach_uprobe", "function=handleCheckout", "duration=2s", "wait=true"},
	} {
		var r sdk.CallToolResult
		inspect(&r, append([]string{"tools/call", "--tool-name", c[1], "--tool-arg", "service=" + strconv.Itoa(pid)}, c[2:]...)...)
		if contains(t, r.Content[0].(*sdk.TextContent).Text, c[0]); r.IsError || r.StructuredContent == nil {
			t.Errorf("%s gave %+v", c[1], r)
		}
	}
}

func TestMCPRefusesAnUnknownSetOfTools(t *testing.T) {
	t.Parallel()
	newShell(t).refuses(t, 2, []string{"mcp", "--tools", "most"}, "core or all")
}
