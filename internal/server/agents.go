package server

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/probe/probe/internal/access"
)

// AgentRoute answers a POST from an agent, under its name among the operations. It
// reads and bounds the body itself. Agents call all day, so the call does not
// count against their identity's limit, and is audited only if it is refused.
type AgentRoute func(r *http.Request, caller access.Caller) (reply any, err error)

// Refusal returns an error that an AgentRoute sends with an HTTP status.
func Refusal(status int, format string, args ...any) error { return fail(status, format, args...) }

// StatusOf returns the HTTP status with which a daemon refused a call, or 0 if it
// did not answer as one.
func StatusOf(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.Status
	}
	return 0
}

// serveAgent answers a request for an AgentRoute.
func (s *Server) serveAgent(w http.ResponseWriter, r *http.Request, caller access.Caller, route AgentRoute) error {
	if !s.opts.Policy.Holds(caller, access.Report) {
		return fail(http.StatusForbidden, "%s may not report; list services under `report` in its grant, in the colony's configuration", caller.Name)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	reply, err := route(r.WithContext(ctx), caller)
	if err == nil {
		sendJSON(w, http.StatusOK, reply)
	} else if f := classify(err); f.outcome() == "invalid" || f.outcome() == "denied" {
		return err
	} else {
		f.send(w)
	}
	return nil
}

// Report posts a body, which is compressed with zstd, to an AgentRoute.
func (c *Client) Report(ctx context.Context, route string, body []byte, reply any) error {
	header := http.Header{"Content-Encoding": {"zstd"}, "Date": {time.Now().UTC().Format(http.TimeFormat)}}
	response, err := c.send(ctx, http.MethodPost, route, body, header)
	if err != nil {
		return err
	}
	defer response.Close()
	text, err := io.ReadAll(io.LimitReader(response, maxAgentReplyBytes))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, reply); err != nil {
		return c.garbled(err)
	}
	return nil
}

const maxAgentReplyBytes = 16 << 20
