package mcp

import "github.com/probe/probe/internal/api"

// The tools' names, which clients depend on.
const (
	investigateTool  = "coral_investigate"
	searchTool       = "coral_search_functions"
	contextTool      = "coral_get_function_context"
	pathTool         = "coral_find_call_path"
	attachTool       = "coral_attach_uprobe"
	resultsTool      = "coral_get_debug_results"
	detachTool       = "coral_detach_uprobe"
	sessionsTool     = "coral_list_debug_sessions"
	profileTool      = "coral_profile"
	servicesTool     = "coral_list_services"
	requestPathTool  = "coral_trace_request_path"
	impactTool       = "coral_impact"
	diffTool         = "coral_diff"
	functionSpelling = "Linker name, or Type.Method, Func or file.go:41"
)

var (
	serviceParam  = param{name: "service", about: "Service, pid or process name; optional if one is stored"}
	hostParam     = param{name: "host", about: "Only this host of a fleet"}
	functionParam = param{name: "function", required: true, about: functionSpelling}
	sessionParam  = param{name: "session_id", required: true}
	durationParam = param{name: "duration", kind: period, preset: "10s"}
)

// tools lists every tool. A model pays for each word here on each of its turns.
var tools = []*tool{{
	name: investigateTool, effect: measures, run: calling(api.Investigate, (*call).investigation), replies: []any{api.AskReply{}},
	about: "Start here. Finds why a service is slow or failing: anomalies, the call path with shares, and the guilty function. Measures now if nothing recent is stored.",
	params: []param{
		{name: "question", required: true, about: "Such as: why is checkout slow?"}, serviceParam, hostParam,
		{name: "duration", kind: period, about: "How long to measure, if needed (10s)"},
	},
}, {
	name: searchTool, run: calling(api.SearchFunctions, (*call).search), replies: []any{api.SearchReply{}},
	about: "Finds functions by keywords, a route or a pasted log line, best first.",
	params: []param{
		serviceParam, hostParam, {name: "query", required: true}, {name: "limit", kind: count, about: "20 by default, at most 50"},
	},
}, {
	name: contextTool, run: calling(api.GetFunctionContext, (*call).functionContext), replies: []any{api.ContextReply{}},
	about: "Shows a function's callers, its callees with their shares of its wall time, and its latency, from stored measurements.",
	params: []param{
		serviceParam, hostParam, functionParam,
		{name: "include_callers", kind: toggle, preset: true},
		{name: "include_callees", kind: toggle, preset: true},
		{name: "include_metrics", kind: toggle, preset: true},
	},
}, {
	name: pathTool, run: calling(api.FindCallPath, (*call).callPath), replies: []any{api.PathReply{}},
	about:  "Shows how one function comes to call another.",
	params: []param{serviceParam, hostParam, {name: "from", required: true}, {name: "to", required: true}},
}, {
	name: attachTool, effect: measures, run: attach, replies: []any{api.StartSessionReply{}, result{}},
	about: "Times every call of a function in the live process: latency, errors, callee shares, slowest calls. Costs microseconds a call, and detaches by itself.",
	params: []param{
		serviceParam, hostParam, functionParam,
		// Many clients give up on a call after a minute, and would lose its results.
		{name: "duration", kind: period, preset: "60s", waitedPreset: "45s", about: "At most 600s; 45s by default with wait"},
		{name: "sample_rate", kind: count, about: "Time every Nth call"},
		{name: "min_duration", kind: latency, about: "Keep only slower calls as outliers, such as 100ms"},
		{name: "max_duration", kind: latency},
		{name: "callees", kind: toggle, preset: true},
		{name: "capture_args", kind: toggle, preset: false, about: "Record the slowest calls' arguments and results"},
		{name: "wait", kind: toggle, preset: false, about: "Reply with the results, not a session ID; give a short duration"},
	},
}, {
	name: resultsTool, run: calling(api.GetSession, (*call).result), replies: []any{result{}},
	about:  "Shows what a debug session has measured, also while it is active.",
	params: []param{sessionParam, {name: "format", preset: "summary", oneOf: []string{"summary", "full", "histogram"}}},
}, {
	name: detachTool, effect: stops, run: calling(api.StopSession, (*call).result), replies: []any{result{}},
	about:  "Ends a debug session, and shows its final results.",
	params: []param{sessionParam},
}, {
	name: sessionsTool, run: calling(api.ListSessions, (*call).sessions), replies: []any{api.SessionsReply{}},
	about:  "Lists debug sessions.",
	params: []param{{name: "service"}, {name: "status", preset: "active", oneOf: []string{"active", "expired", "all"}}},
}, {
	name: profileTool, effect: measures, run: calling(api.AttachProcess, (*call).profile), replies: []any{api.AttachReply{}}, fixed: arguments{"service_first": true},
	about: "Measures a live process now, stores that for the other tools, and shows its busiest paths and stuck goroutines.",
	params: []param{
		{name: "service", field: "target", about: serviceParam.about}, hostParam, durationParam,
		{name: "type", preset: "wall", oneOf: []string{"wall", "cpu"}, about: "wall includes waiting"},
		{name: "focus", about: "Show only paths through this function"},
	},
}, {
	name: servicesTool, run: calling(api.ListServices, (*call).services), replies: []any{services{}}, fixed: arguments{"processes": true},
	about: "Lists the stored services, and the running processes that could be measured.",
}, {
	name: requestPathTool, extra: true, effect: measures, run: calling(api.TraceRequestPath, (*call).requestPath), replies: []any{api.RequestPathReply{}},
	about:  "Measures the requests to one HTTP or gRPC endpoint now, and shows where their time goes.",
	params: []param{serviceParam, hostParam, {name: "path", required: true, about: "Such as POST /api/checkout"}, durationParam},
}, {
	name: impactTool, extra: true, run: calling(api.GetImpact, (*call).impact), replies: []any{api.ImpactReply{}},
	about:  "Lists the callers, routes and tests that a change to a function, or to files, reaches.",
	params: []param{serviceParam, hostParam, {name: "function", about: functionSpelling}, {name: "files", kind: list}},
}, {
	name: diffTool, extra: true, run: calling(api.CompareMeasurements, (*call).diff), replies: []any{api.DiffReply{}},
	about: "Shows which functions became slower or faster, for each request or call, between two builds or times, and which were added or removed.",
	params: []param{
		serviceParam, hostParam, {name: "old", preset: "@prev", about: "@latest, @prev, @N measurements back, build:ID, or a window such as 2h..1h"},
		{name: "new", preset: "@latest"},
	},
}}
