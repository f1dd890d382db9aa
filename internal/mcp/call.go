package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

// effect is what a tool does besides answering.
type effect int

const (
	reads    effect = iota // which may fill the index, as it would a cache
	measures               // places probes, and stores what they find
	stops                  // removes probes
)

// tool is an operation as a model sees it.
type tool struct {
	name, about string
	params      []param
	// fixed has fields of the operation's request that no argument sets.
	fixed arguments
	// replies has a value of each type that the call's reply may have.
	replies []any
	effect  effect
	// extra leaves it out of the core list.
	extra bool
	// run writes the call's text, and sets its reply.
	run func(context.Context, *call) error
}

func (t *tool) definition() mcp.Tool {
	return mcp.Tool{
		Name: t.name, Description: t.about,
		RawInputSchema: inputSchema(t.params), RawOutputSchema: outputSchema(t.replies...),
		// No tool deletes data or changes what a target does, and all stay on their host.
		Annotations: mcp.ToolAnnotation{
			ReadOnlyHint: new(t.effect == reads), IdempotentHint: new(t.effect != measures),
			DestructiveHint: new(false), OpenWorldHint: new(false),
		},
	}
}

// call is one use of a tool.
type call struct {
	tool    *tool
	args    arguments
	client  *client
	backend api.Backend
	// service is the one to name in advice.
	service string

	// out is the text. Each line begins with probe's own words or a dash, and nothing in
	// a line can begin another.
	out strings.Builder
	// The object is made of the reply and the additions. The lists are cut to fit its room.
	reply api.Noted
	added additions
	room  int
	lists []cuttable
}

func (c *call) on(name string) bool { return arg[bool](c.args, name) }

// calling makes a tool's run from an operation, and the function that writes its reply.
func calling[Request, Reply any](op api.Operation[Request, Reply], write func(*call, *Reply)) func(context.Context, *call) error {
	return func(ctx context.Context, c *call) error {
		r, err := send(ctx, c, op)
		if err == nil {
			write(c, r)
		}
		return err
	}
}

// send carries out an operation. Each argument sets the request's JSON field of its name,
// if there is one. A tool's service may always be a process too.
func send[Request, Reply any](ctx context.Context, c *call, op api.Operation[Request, Reply]) (*Reply, error) {
	fields := arguments{"or_process": true}
	maps.Copy(fields, c.tool.fixed)
	for _, p := range c.tool.params {
		fields[cmp.Or(p.field, p.name)+present.If(p.kind == period || p.kind == latency, "_ns")] = c.args[p.name]
	}
	var request Request
	encoded, _ := json.Marshal(fields) // every kind of argument encodes
	if err := json.Unmarshal(encoded, &request); err != nil {
		return nil, err
	}
	r, err := op.On(ctx, c.backend, request)
	if err == nil {
		c.reply = any(r).(api.Noted)
		c.concerns(op.Subject(r).Service)
	}
	return r, err
}

// concerns sets the service that advice names. If the model gave a pid, that stays,
// because it also tells replicas apart.
func (c *call) concerns(service string) {
	if _, err := strconv.Atoi(c.service); err != nil {
		c.service = service
	}
}

// handler makes every failure a result, because a model does not get to read
// the protocol's errors.
func (t *tool) handler(from *client) server.ToolHandlerFunc {
	return func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		args, err := parseArguments(t.params, request.Params.Arguments)
		if err != nil {
			return mcp.NewToolResultError(escape(err.Error())), nil
		}
		c := &call{tool: t, args: args, client: from, backend: from.backend(ctx), service: arg[string](args, "service")}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if t.effect == measures {
			connected, release := from.hold()
			defer release()
			defer context.AfterFunc(connected, cancel)()
		}
		if meta := request.Params.Meta; meta != nil && meta.ProgressToken != nil {
			var stop func()
			ctx, stop = reportProgress(ctx, meta.ProgressToken)
			defer stop()
		}
		if err := t.run(ctx, c); err != nil {
			return mcp.NewToolResultError(explain(err, c.service)), nil
		}
		// The object's warnings are reworded too, in a new list: a local engine may still hold the old one.
		notes := c.reply.Noted()
		warnings := make([]string, len(notes.Warnings))
		for i, warning := range notes.Warnings {
			warnings[i], _ = render(notes.TextOf(warning), c.service)
		}
		notes.Warnings, notes.NextSteps, notes.Advice = warnings, nil, nil
		writeRows(c, "Notes", warnings, 0, notesRoom, func(warning string) string { return warning })
		object, err := c.object()
		if err != nil {
			return mcp.NewToolResultError(explain(err, c.service)), nil
		}
		return mcp.NewToolResultStructured(object, c.String()), nil
	}
}

// advise rewrites a reply's recommendation for a model. It adds that to the text, and
// the calls in it to the object.
func (c *call) advise(recommendation *string) {
	*recommendation, c.added.NextSteps = render(c.reply.Noted().TextOf(*recommendation), c.service)
	c.lineIf("Advice: %s", *recommendation)
}
