package mcp

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
)

// session is one client over HTTP. Each has a server of its own, so that callers
// share no state in the library, and nothing stays there when a session ends.
type session struct {
	id, identity string
	client       *client
	transport    http.Handler
	life         context.Context
	cancel       context.CancelFunc

	// The HTTP's lock guards the rest.
	requests   int // that are open
	streams    int // of those, the GETs
	lastUsed   time.Time
	idle, gone *time.Timer
}

func (h *HTTP) newSession(identity string, opts Options) *session {
	s := &session{id: rand.Text(), identity: identity}
	s.life, s.cancel = context.WithCancel(context.Background())
	s.client = newClient(func(ctx context.Context) api.Backend {
		b, _ := h.backendOf(ctx)
		return b
	})
	s.transport = server.NewStreamableHTTPServer(newServer(s.client, opts),
		server.WithSessionIdManager(onlyID(s.id)),
		// From 2026-07-28 on, the protocol has no sessions, and so no sign that a
		// client has left its probes behind. Clients negotiate down.
		server.WithStreamableHTTPProtocolVersions(mcp.LegacyProtocolVersions()...),
		server.WithDisableLocalhostProtection(true),
		server.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)),
	)
	return s
}

// open adds a session. Many clients never close theirs, so an identity that is at
// its limit loses the session that has been idle for longest.
func (h *HTTP) open(identity, tools string) (*session, *httpError) {
	opts := h.opts
	switch tools {
	case "":
	case "all", "core":
		opts.AllTools = tools == "all"
	default:
		return nil, &httpError{http.StatusBadRequest, "tools in the URL must be core or all"}
	}
	var oldest *session
	own := 0
	for _, s := range h.sessions {
		if s.identity != identity {
			continue
		}
		own++
		if s.requests == 0 && (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) {
			oldest = s
		}
	}
	if own >= maxOwnSessions || len(h.sessions) >= maxSessions {
		if oldest == nil {
			return nil, &httpError{http.StatusTooManyRequests, "too many MCP sessions are open; close a client, and try again"}
		}
		h.end(oldest)
	}
	s := h.newSession(identity, opts)
	h.sessions[s.id] = s
	return s, nil
}

// end cancels a session's requests and measurements.
func (h *HTTP) end(s *session) {
	if s.life.Err() != nil {
		return
	}
	s.cancel()
	for _, timer := range []*time.Timer{s.idle, s.gone} {
		if timer != nil {
			timer.Stop()
		}
	}
	if h.sessions[s.id] == s {
		delete(h.sessions, s.id)
		h.ending.Go(s.client.close)
	}
}

// onlyID is the library's session manager for a server that has a single session.
type onlyID string

func (id onlyID) Generate() string { return string(id) }

func (id onlyID) Validate(given string) (terminated bool, err error) {
	if given != string(id) {
		return false, errors.New("unknown session")
	}
	return false, nil
}

func (onlyID) Terminate(string) (refused bool, err error) { return false, nil }
