package mcp

import (
	"context"
	"fmt"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

// stopLimit bounds the wait for a daemon to stop a session that nobody wants.
const stopLimit = 20 * time.Second

func attach(ctx context.Context, c *call) (reply, error) {
	started, err := api.StartSession.On(ctx, c.backend, api.SessionRequest{
		Service: c.text("service"), Host: c.text("host"), Function: c.text("function"),
		TimingOptions: api.TimingOptions{
			Duration: c.duration("duration"), Callees: c.on("callees"), Args: c.on("capture_args"), Every: arg[int](c.args, "sample_rate"),
			MinDuration: c.duration("min_duration"), MaxDuration: c.duration("max_duration"),
		},
	})
	if err != nil {
		return nil, err
	}
	c.concerns(started.ServiceName)
	// These lines are parsed, so they come before any word of the target's.
	fmt.Fprintf(&c.out, "Session ID: %s\nExpires At: %s\n", inert(started.SessionID), timestamp(started.ExpiresAt))

	// A client that has cancelled will never learn the session's ID.
	if c.on("wait") || ctx.Err() != nil {
		r, err := await(ctx, c.backend, started.SessionID)
		if err != nil {
			return nil, err
		}
		return c.result(r, "summary"), nil
	}
	stay, release := c.client.hold()
	go func() {
		defer release()
		_, _ = await(stay, c.backend, started.SessionID)
	}()
	c.line("Timing %s in %s (%s).", name(started.Function), started.ServiceName, present.Whereabouts(started.PID, started.Hosts))
	read := suggest(resultsTool, "session_id", started.SessionID)
	c.line("Next: let calls happen, then %s; %s ends it early.", read, detachTool)
	c.added.NextSteps = []step{read, suggest(detachTool, "session_id", started.SessionID)}
	return started, nil
}

// await waits for a session's end, and stops the session if ctx ends first.
func await(ctx context.Context, b api.Backend, id string) (*api.SessionReply, error) {
	r, err := api.AwaitSession.On(ctx, b, api.SessionID{SessionID: id})
	if err != nil {
		// A daemon never hears of a call that was cancelled before it was sent.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopLimit)
		defer cancel()
		_, _ = api.StopSession.On(ctx, b, api.SessionID{SessionID: id})
	}
	return r, err
}

func results(ctx context.Context, c *call) (reply, error) {
	r, err := api.GetSession.On(ctx, c.backend, api.SessionID{SessionID: c.text("session_id")})
	if err != nil {
		return nil, err
	}
	return c.result(r, c.text("format")), nil
}

func detach(ctx context.Context, c *call) (reply, error) {
	r, err := api.StopSession.On(ctx, c.backend, api.SessionID{SessionID: c.text("session_id")})
	if err != nil {
		return nil, err
	}
	return c.result(r, "summary"), nil
}

func listSessions(ctx context.Context, c *call) (reply, error) {
	status := c.text("status")
	r, err := api.ListSessions.On(ctx, c.backend, api.SessionsRequest{Service: c.text("service"), Status: status})
	if err != nil {
		return nil, err
	}
	r.Sessions = keep(r.Sessions, maxFunctions, &r.Omitted)
	c.rows("Debug sessions, newest first", len(r.Sessions), r.Omitted, wideRoom, func(i int) string {
		s := r.Sessions[i]
		return entry(s.SessionID, s.Status, fmt.Sprintf("%s in %s (%s)", name(s.Function), s.ServiceName, present.Whereabouts(s.PID, s.Hosts)),
			"began "+timestamp(s.StartedAt), flag(s.Status == "active", "expires "+timestamp(s.ExpiresAt)))
	})
	switch {
	case len(r.Sessions) > 0:
	case status == "all":
		c.remark("There is no debug session. " + attachTool + " starts one.")
	default:
		c.remark(fmt.Sprintf("No debug session is %s. %s starts one.", status, attachTool), suggest(sessionsTool, "service", c.text("service"), "status", "all"))
	}
	c.fitInto(wideObjectRoom, part(&r.Sessions, &r.Omitted, 1))
	return r, nil
}
