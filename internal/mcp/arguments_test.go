package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
)

func TestArgumentsReachTheEngine(t *testing.T) {
	var got any
	session := connect(t, backendFunc(func(_ context.Context, _ string, request, _ any) error {
		got = reflect.ValueOf(request).Elem().Interface()
		return errors.New("seen")
	}), Options{AllTools: true}, nil)
	pid := api.Selection{Service: "4242000", OrProcess: true}
	for _, c := range []struct {
		tool, args string
		want       any
	}{
		{searchTool, `{"service":4242000,"query":" pay ","limit":"5"}`, api.SearchRequest{Selection: pid, Query: "pay", Limit: 5}},
		{searchTool, `{"service":"4242000","pid":4242000,"query":503,"limit":null}`, api.SearchRequest{Selection: pid, Query: "503"}},
		{contextTool, `{"service_name":"4242000","function_name":"Pay","function":""}`, api.ContextRequest{Selection: pid, Function: "Pay"}},
		{attachTool, `{"function":"Pay"}`, api.SessionRequest{Function: "Pay", TimingOptions: api.TimingOptions{Duration: time.Minute, Callees: true}}},
		{
			attachTool, `{"service":"shop","function":"Pay","duration":"10m","sample_rate":10.0,"min_duration":"5 ms","max_duration":"1s","callees":"false","capture_args":true}`,
			api.SessionRequest{Service: "shop", Function: "Pay", TimingOptions: api.TimingOptions{
				Duration: 10 * time.Minute, Every: 10, MinDuration: 5 * time.Millisecond, MaxDuration: time.Second, Args: true,
			}},
		},
		{attachTool, `{"function":"Pay","wait":true}`, api.SessionRequest{Function: "Pay", TimingOptions: api.TimingOptions{Duration: 45 * time.Second, Callees: true}}},
		{profileTool, `{"duration":"1 min 30 sec"}`, api.AttachRequest{ServiceFirst: true, Duration: 90 * time.Second, Type: "wall"}},
		{profileTool, `null`, api.AttachRequest{ServiceFirst: true, Duration: 10 * time.Second, Type: "wall"}},
		{profileTool, `{"service":"shop","type":"CPU","focus":"Pay"}`, api.AttachRequest{ServiceFirst: true, Target: "shop", Duration: 10 * time.Second, Type: "cpu", Focus: "Pay"}},
		{impactTool, `{"service":4242000,"files":"a.go, b.go"}`, api.ImpactRequest{Selection: pid, Files: []string{"a.go", "b.go"}}},
		{sessionsTool, `{}`, api.SessionsRequest{Status: "active"}},
		{servicesTool, `{}`, api.ServicesRequest{Processes: true}},
	} {
		got = nil
		if _, text := callTool(t, session, c.tool, json.RawMessage(c.args)); !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s %s: %s\n got %+v\nwant %+v", c.tool, c.args, text, got, c.want)
		}
	}

	for _, c := range [][3]string{
		{searchTool, `{"q":"pay"}`, `no argument "q"; this tool takes service, host, query (required), limit`},
		{searchTool, `{"query":" "}`, "query is missing"},
		{searchTool, `{"query":["pay"]}`, "query must be a string"},
		{searchTool, `{"query":"` + strings.Repeat("x", 9000) + `"}`, "at most 8192 bytes"},
		{searchTool, `{"query":"pay","limit":-1}`, "limit must be a whole number"},
		{searchTool, `{"query":"pay","limit":"NaN"}`, "limit must be a whole number"},
		{searchTool, `{"query":"pay","service":"a","service_name":"b"}`, "service is given twice"},
		{searchTool, `["pay"]`, "must be a JSON object"},
		{attachTool, `{"function":"f","duration":30}`, `with its unit, such as "500ms", "30s" or "2m", not 30`},
		{attachTool, `{"function":"f","duration":"601s"}`, "at most 600s"},
		{attachTool, `{"function":"f","sample_rate":0.5}`, "sample_rate must be a whole number"},
		{attachTool, `{"function":"f","wait":"soon"}`, "true or false"},
		{profileTool, `{"duration":"0s"}`, "above 0s"},
		{resultsTool, `{"session_id":"s","format":"raw"}`, "one of summary, full, histogram"},
	} {
		got = nil
		r, text := callTool(t, session, c[0], json.RawMessage(c[1]))
		if contains(t, text, c[2]); !r.IsError || got != nil || len(text) > 300 {
			t.Errorf("%s %.80s was not refused briefly: %s", c[0], c[1], text)
		}
	}
}

// An argument finds its field by name, so a misspelt one would be dropped without a word.
func TestEveryArgumentSetsAFieldOfTheRequest(t *testing.T) {
	shapeTheReply := []string{"include_callers", "include_callees", "include_metrics", "wait", "format"}
	samples := map[kind]any{text: "a", count: 1, toggle: true, period: time.Second, latency: time.Second, list: []string{"a"}}
	for _, tool := range tools {
		requestFor := func(args arguments) (sent any) {
			_ = tool.run(t.Context(), &call{tool: tool, args: args, backend: backendFunc(func(_ context.Context, _ string, request, _ any) error {
				sent = request
				return errors.New("seen")
			})})
			return sent
		}
		for _, p := range tool.params {
			sent := requestFor(arguments{p.name: samples[p.kind]})
			if sets := !reflect.DeepEqual(sent, requestFor(nil)); sent == nil || sets == slices.Contains(shapeTheReply, p.name) {
				t.Errorf("%s with %s sent %+v", tool.name, p.name, sent)
			}
		}
	}
}
