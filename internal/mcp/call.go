package mcp

import (
	"context"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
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
	// replies has a value of each type that run may return.
	replies []any
	effect  effect
	// extra leaves it out of the core list.
	extra bool
	// run writes the call's text, and returns the same as an object.
	run func(context.Context, *call) (reply, error)

	definition mcp.Tool
}

// reply is any of the engine's.
type reply = api.Noted

func (t *tool) define() {
	t.definition = mcp.Tool{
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
	page
	args    arguments
	client  *client
	backend api.Backend
	// service is the one to name in advice.
	service string

	// These shape the reply's object.
	added additions
	room  int
	lists []cuttable
}

func (c *call) text(name string) string            { return arg[string](c.args, name) }
func (c *call) on(name string) bool                { return arg[bool](c.args, name) }
func (c *call) duration(name string) time.Duration { return arg[time.Duration](c.args, name) }

// concerns has advice name the service that replied. A pid stays, because it also
// tells replicas apart.
func (c *call) concerns(service string) {
	if _, err := strconv.Atoi(c.service); err != nil {
		c.service = service
	}
}

func (c *call) selection() api.Selection {
	return api.Selection{Service: c.text("service"), Host: c.text("host"), OrProcess: true}
}

// handler makes every failure a result, because a model does not get to read
// the protocol's errors.
func (t *tool) handler(from *client) server.ToolHandlerFunc {
	return func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		args, err := parseArguments(t.params, request.Params.Arguments)
		if err != nil {
			return mcp.NewToolResultError(inert(err.Error())), nil
		}
		c := &call{args: args, client: from, backend: from.backend(ctx), service: arg[string](args, "service")}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if t.effect == measures {
			stay, release := from.hold()
			defer release()
			defer context.AfterFunc(stay, cancel)()
		}
		if meta := request.Params.Meta; meta != nil && meta.ProgressToken != nil {
			var stop func()
			ctx, stop = reportProgress(ctx, meta.ProgressToken)
			defer stop()
		}
		r, err := t.run(ctx, c)
		if err != nil {
			return mcp.NewToolResultError(explain(err, c.service)), nil
		}
		// The reply's own warnings change with the text's. A local engine may still hold the list.
		notes := r.Noted()
		warnings := make([]string, len(notes.Warnings))
		for i, warning := range notes.Warnings {
			warnings[i], _ = render(notes.TextOf(warning), c.service)
		}
		notes.Warnings, notes.NextSteps, notes.Advice = warnings, nil, nil
		c.rows("Notes", len(warnings), 0, notesRoom, func(i int) string { return warnings[i] })
		object, err := c.object(r)
		if err != nil {
			return mcp.NewToolResultError(explain(err, c.service)), nil
		}
		return mcp.NewToolResultStructured(object, c.String()), nil
	}
}

// advise rewrites a reply's recommendation for a model. It adds that to the text, and
// the calls in it to the object.
func (c *call) advise(r reply, recommendation *string) {
	*recommendation, c.added.NextSteps = render(r.Noted().TextOf(*recommendation), c.service)
	if *recommendation != "" {
		c.line("Advice: %s", *recommendation)
	}
}
