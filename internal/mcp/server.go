// Package mcp offers the engine's operations to AI assistants, as tools of the
// Model Context Protocol, over stdio and over streamable HTTP.
package mcp

import (
	"context"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
)

// maxMessage is the size of the largest message that a client may send.
const maxMessage = 1 << 20

// Options configure a server.
type Options struct {
	// AllTools adds the less common tools, whose definitions cost tokens on every turn.
	AllTools bool
	// Version is probe's, as clients are told it.
	Version string
}

// client is the other end of a stdio connection or an HTTP session.
type client struct {
	// backend takes the context of a request.
	backend func(context.Context) api.Backend

	mu sync.Mutex
	// connected ends when the client goes away, and its measurements end with it.
	connected  context.Context
	disconnect context.CancelFunc
	closed     bool
	holding    sync.WaitGroup
}

func newClient(backend func(context.Context) api.Backend) *client {
	c := &client{backend: backend}
	c.connected, c.disconnect = context.WithCancel(context.Background())
	return c
}

// hold returns the context for a measurement, and a function to call when its
// probes are gone.
func (c *client) hold() (connected context.Context, release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return c.connected, func() {}
	}
	c.holding.Add(1)
	return c.connected, c.holding.Done
}

// dropProbes ends the client's measurements. It may come back and begin others.
func (c *client) dropProbes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.disconnect()
	if !c.closed {
		c.connected, c.disconnect = context.WithCancel(context.Background())
	}
}

// close ends the client's measurements for good, and waits until they are stored.
func (c *client) close() {
	c.mu.Lock()
	c.closed = true
	c.disconnect()
	c.mu.Unlock()
	c.holding.Wait()
}

// definitions are those of the tools, in their order. Every session shares them.
var definitions = sync.OnceValue(func() (all []mcp.Tool) {
	for _, t := range tools {
		all = append(all, t.definition())
	}
	return all
})

// newServer returns the protocol's server for one client.
func newServer(c *client, opts Options, more ...server.ServerOption) *server.MCPServer {
	s := server.NewMCPServer("probe", opts.Version, append(more,
		server.WithToolCapabilities(false), server.WithResourceCapabilities(false, false), server.WithPromptCapabilities(false),
		server.WithRecovery(), server.WithResourceRecovery(), server.WithInstructions(instructions),
	)...)
	for i, t := range tools {
		if opts.AllTools || !t.extra {
			s.AddTool(definitions()[i], t.handler(c))
		}
	}
	s.AddResource(servicesResource, c.readServices)
	s.AddPrompt(debugPrompt, getDebugPrompt)
	return s
}
