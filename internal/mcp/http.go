package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/probe/probe/internal/api"
)

const (
	maxSessions    = 256
	maxOwnSessions = 16 // of one identity
	// idleLimit is how long a session lasts with no request open. No probe lasts that long.
	idleLimit = 30 * time.Minute
	// reconnectLimit is how long probes stay after a client's event stream broke.
	reconnectLimit = 5 * time.Second
)

// HTTP serves MCP over streamable HTTP. Whoever mounts it must authenticate
// requests, and check their Host and Origin.
type HTTP struct {
	backendOf func(context.Context) (api.Backend, string)
	opts      Options

	mu       sync.Mutex
	sessions map[string]*session
	closed   bool
	ending   sync.WaitGroup
}

// NewHTTP returns a handler. backendOf takes a request's context, and names the
// caller, who alone can use the sessions that it opens. A session that is opened
// at a URL with ?tools=all or ?tools=core has those tools.
func NewHTTP(backendOf func(context.Context) (b api.Backend, identity string), opts Options) *HTTP {
	return &HTTP{backendOf: backendOf, opts: opts, sessions: map[string]*session{}}
}

// Close ends every session and its open requests, and waits until their
// measurements are stored.
func (h *HTTP) Close() {
	h.mu.Lock()
	h.closed = true
	for _, s := range h.sessions {
		h.end(s)
	}
	h.mu.Unlock()
	h.ending.Wait()
}

// httpError is a refusal with its status.
type httpError struct {
	status int
	reason string
}

func (e *httpError) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.status)
	_, _ = w.Write(refusal(e.reason))
}

func (h *HTTP) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
	if err != nil {
		refused := &httpError{http.StatusBadRequest, "the request's body broke off"}
		if errors.As(err, new(*http.MaxBytesError)) {
			refused = &httpError{http.StatusRequestEntityTooLarge, tooLarge}
		}
		refused.write(w)
		return
	}
	// The library answers a message that does not parse.
	var message struct{ Method mcp.MCPMethod }
	_ = json.Unmarshal(body, &message)

	s, refused := h.enter(r, message.Method)
	if refused != nil {
		refused.write(w)
		return
	}
	defer func() {
		failedToOpen := message.Method == mcp.MethodInitialize && w.Header().Get(mcp.HeaderSessionID) == ""
		h.exit(s, r, failedToOpen || r.Method == http.MethodDelete)
	}()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	request := r.WithContext(ctx)
	request.Body = io.NopCloser(bytes.NewReader(body))
	s.transport.ServeHTTP(w, request)
}

// enter finds or makes the session of a request, and counts the request as open.
func (h *HTTP) enter(r *http.Request, method mcp.MCPMethod) (s *session, refused *httpError) {
	_, identity := h.backendOf(r.Context())
	id := r.Header.Get(mcp.HeaderSessionID)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed:
		return nil, &httpError{http.StatusServiceUnavailable, "the daemon is stopping"}
	case r.Method == http.MethodPost && method == mcp.MethodInitialize:
		if s, refused = h.open(identity, r.URL.Query().Get("tools")); refused != nil {
			return nil, refused
		}
	case id == "" && r.Method == http.MethodPost:
		// This session is not kept. The library uses it to tell the client to initialize,
		// in the way that the client's version of the protocol expects.
		s = h.newSession(identity, h.opts)
	case id == "":
		return nil, &httpError{http.StatusMethodNotAllowed, "this is an MCP endpoint; POST an initialize request to begin"}
	default:
		// The session of another identity is answered as if there were none.
		s = h.sessions[id]
		if s == nil || s.identity != identity {
			return nil, &httpError{http.StatusNotFound, "there is no such MCP session, or it has expired; initialize a new one"}
		}
		// A notification always passes, because it may cancel one of the others.
		if s.requests >= maxCalls && method != mcp.MethodNotificationCancelled && r.Method != http.MethodDelete {
			return nil, &httpError{http.StatusTooManyRequests, "this session has too many requests open; wait for one, or cancel it"}
		}
	}
	s.requests++
	if r.Method == http.MethodGet {
		s.streams++
	}
	return s, nil
}

// exit counts a request as done, and sets the clocks that notice a client's absence.
func (h *HTTP) exit(s *session, r *http.Request, last bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.requests, s.lastUsed = s.requests-1, time.Now()
	if r.Method == http.MethodGet {
		s.streams--
	}
	if last || h.sessions[s.id] != s {
		h.end(s)
		return
	}
	h.after(&s.idle, idleLimit, func() {
		if s.requests == 0 {
			h.end(s)
		}
	})
	// A client that was killed sends no DELETE, but its stream breaks. A stream
	// that the server refused says nothing of the client.
	if r.Method == http.MethodGet && r.Context().Err() != nil {
		h.after(&s.gone, reconnectLimit, func() {
			if s.streams == 0 {
				s.client.dropProbes()
			}
		})
	}
}

// after sets a timer anew, to run f under the lock.
func (h *HTTP) after(timer **time.Timer, d time.Duration, f func()) {
	if *timer != nil {
		(*timer).Stop()
	}
	*timer = time.AfterFunc(d, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		f()
	})
}
