// Package server offers the engine's operations over HTTP, on a Unix socket and
// on TCP, and has the client that makes a daemon an api.Backend.
package server

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
)

const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = time.Minute
	// replyGrace is how long clients have to take their replies when the daemon stops.
	replyGrace     = 5 * time.Second
	maxHeaderBytes = 16 << 10
)

// Options configure a Server.
type Options struct {
	Config config.Config
	// Engine returns the engine as a caller may use it.
	Engine func(access.Caller) api.Backend
	Policy *access.Policy
	// Audit may be nil, if the only caller is the user who runs the server.
	Audit *access.Audit
	// Page has the web page's files by their paths. On TCP, they need no token.
	Page map[string]http.Handler
	// StorePath is told to callers on the socket.
	StorePath string
	// MCP, if not nil, is served at /mcp. It reaches the engine by BackendOf.
	MCP interface {
		http.Handler
		Close()
	}
	// Agents has the routes that agents call, if this daemon is a colony.
	Agents map[string]AgentRoute
	// Metrics, if not nil, returns the page at /metrics as a caller may see it.
	Metrics func(access.Caller) http.Handler
	// Log takes what no caller can be told. Its string arguments are untrusted.
	Log func(format string, args ...any)
}

// Server is the daemon's API.
type Server struct {
	opts     Options
	searches *access.SearchLimit
	calls    callCount
	// streams has the function that cancels each streamed call, by its streamKey.
	streams sync.Map
	// stopping ends when every call must.
	stopping context.Context
	stop     context.CancelFunc
}

// New returns a server that does not serve yet.
func New(opts Options) *Server {
	s := &Server{opts: opts, searches: access.NewSearchLimit(int(opts.Config.Access.SearchesPerMinute))}
	s.calls.byIdentity = map[string]int{}
	s.stopping, s.stop = context.WithCancel(context.Background())
	return s
}

type (
	connKey  struct{}
	guardKey struct{}
)

// BackendOf returns the engine as the sender of a request may use it, and the
// sender's identity. ctx must derive from that of a request to a Server.
func BackendOf(ctx context.Context) (b api.Backend, identity string) {
	g := ctx.Value(guardKey{}).(guard)
	return g, g.caller.Name
}

// Serve answers on listeners from ListenSocket and ListenTCP until ctx ends or
// one of them fails. Then it closes them, ends the calls in progress as Ctrl-C
// would, and returns once those have replied.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	// With HTTP/1 alone, a bound on connections is one on requests too.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	web := &http.Server{
		Handler: s.servePage(s.admit(s.routes())), Protocols: &protocols, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, IdleTimeout: idleTimeout,
		ErrorLog:    log.New(logWriter(s.opts.Log), "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	failed := make(chan error, len(listeners))
	for _, l := range listeners {
		go func() { failed <- web.Serve(l) }()
	}
	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}

	for _, l := range listeners {
		_ = l.Close()
	}
	s.stop()
	s.calls.drain()
	if s.opts.MCP != nil {
		s.opts.MCP.Close()
	}
	grace, cancel := context.WithTimeout(context.Background(), replyGrace)
	defer cancel()
	if errors.Is(web.Shutdown(grace), context.DeadlineExceeded) {
		_ = web.Close()
	}
	return err
}

type logWriter func(format string, args ...any)

func (w logWriter) Write(line []byte) (int, error) {
	w("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}
