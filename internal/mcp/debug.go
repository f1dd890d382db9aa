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

func attach(ctx context.Context, c *call) error {
	started, err := send(ctx, c, api.StartSession)
	if err != nil {
		return err
	}
	// These lines are parsed, so they come before any word of the target's.
	fmt.Fprintf(&c.out, "Session ID: %s\nExpires At: %s\n", escape(started.SessionID), timestamp(started.ExpiresAt))

	// A client that has cancelled will never learn the session's ID.
	if c.on("wait") || ctx.Err() != nil {
		r, err := await(ctx, c.backend, started.SessionID)
		if err == nil {
			c.result(r)
		}
		return err
	}
	connected, release := c.client.hold()
	go func() {
		defer release()
		_, _ = await(connected, c.backend, started.SessionID)
	}()
	c.line("Timing %s in %s (%s).", name(started.Function), started.ServiceName, present.Whereabouts(started.PID, started.Hosts))
	read := readResults(started.SessionID)
	c.line("Next: let calls happen, then %s; %s ends it early.", read, detachTool)
	c.added.NextSteps = []step{read, suggest(detachTool, "to end the session early", "session_id", started.SessionID)}
	return nil
}

func readResults(id string) step {
	return suggest(resultsTool, "to read the results, once calls have happened", "session_id", id)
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

func (c *call) sessions(r *api.SessionsReply) {
	r.Sessions = keep(r.Sessions, maxFunctions, &r.Omitted)
	writeRows(c, "Debug sessions, newest first", r.Sessions, r.Omitted, wideRoom, func(s api.SessionInfo) string {
		return entry(s.SessionID, s.Status, fmt.Sprintf("%s in %s (%s)", name(s.Function), s.ServiceName, present.Whereabouts(s.PID, s.Hosts)),
			"began "+timestamp(s.StartedAt), present.If(s.Status == "active", "expires "+timestamp(s.ExpiresAt)))
	})
	switch status := c.args["status"]; {
	case len(r.Sessions) > 0:
	case status == "all":
		c.remark("There is no debug session. " + attachTool + " starts one.")
	default:
		c.remark(fmt.Sprintf("No debug session is %s. %s starts one.", status, attachTool))
		c.next(suggest(sessionsTool, "to list the sessions that have ended too", "service", arg[string](c.args, "service"), "status", "all"))
	}
	c.fitInto(wideObjectRoom, part(&r.Sessions, &r.Omitted, 1))
}
