package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

type toolArgs = map[string]any

// assistant is the official SDK's client.
type assistant struct {
	*sdk.ClientSession
	schemas map[string]*jsonschema.Resolved
	// vanish ends the client without a word to the server.
	vanish   func()
	progress atomic.Int64
	// text and object are the two forms of the last reply.
	text   string
	object json.RawMessage
}

func newAssistant(t *testing.T, transport sdk.Transport) *assistant {
	t.Helper()
	a := &assistant{schemas: map[string]*jsonschema.Resolved{}}
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *sdk.ProgressNotificationClientRequest) { a.progress.Add(1) },
	})
	var err error
	a.ClientSession, err = client.Connect(t.Context(), transport, nil)
	check(t, err)
	t.Cleanup(func() { _ = a.Close() })
	for tool, err := range a.Tools(t.Context(), nil) {
		check(t, err)
		schema := recode[jsonschema.Schema](t, tool.OutputSchema)
		a.schemas[tool.Name], err = schema.Resolve(nil)
		check(t, err)
	}
	return a
}

// assistant starts `probe mcp`, and returns its client and its process.
func (s shell) assistant(t *testing.T, args ...string) (*assistant, *exec.Cmd) {
	t.Helper()
	path, err := buildServer()
	check(t, err)
	cmd := exec.Command(path, append([]string{"mcp"}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = s.dir, append(os.Environ(), s.env...), os.Stderr, &syscall.SysProcAttr{Credential: s.user}
	requests, err := cmd.StdinPipe()
	check(t, err)
	replies, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	a := newAssistant(t, &sdk.IOTransport{Reader: replies, Writer: requests})
	// This is what the kernel does for a client that was killed.
	a.vanish = func() { _, _ = replies.Close(), requests.Close() }
	return a, cmd
}

const assistantToken = "a-token-that-may-also-probe"

// serveAssistants starts a daemon that gives assistantToken every right over TCP.
func serveAssistants(t *testing.T) *served {
	t.Helper()
	return startServing(t, fmt.Sprintf(`
access:
  tokens: [{name: assistant, sha256: "%x"}]
  grants: [{tokens: [assistant], read: ["*"], probe: ["*"]}]
`, sha256.Sum256([]byte(assistantToken))), "--listen", "127.0.0.1:0")
}

// cuttableTransport sends assistantToken, over connections that can all be cut for good.
type cuttableTransport struct {
	http.Transport
	mu    sync.Mutex
	conns []net.Conn
	cut   bool
}

func (c *cuttableTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+assistantToken)
	return c.Transport.RoundTrip(r)
}

func (d *served) assistant(t *testing.T) *assistant {
	t.Helper()
	c := &cuttableTransport{}
	c.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.cut {
			return nil, net.ErrClosed
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err == nil {
			c.conns = append(c.conns, conn)
		}
		return conn, err
	}
	a := newAssistant(t, &sdk.StreamableClientTransport{Endpoint: d.url + "/mcp?tools=all", HTTPClient: &http.Client{Transport: c}})
	a.vanish = func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.cut = true
		for _, conn := range c.conns {
			conn.Close()
		}
	}
	return a
}

func recode[R any](t *testing.T, decoded any) (value R) {
	t.Helper()
	encoded, err := json.Marshal(decoded)
	check(t, err)
	check(t, json.Unmarshal(encoded, &value))
	return value
}

// untranslated matches advice for the command line that a tool could follow.
var untranslated = regexp.MustCompile("`(sudo )?probe (attach|trace|context|search|path|ask)| --(service|callees|duration|since|func|hz|args)")

func (a *assistant) try(t *testing.T, tool string, args toolArgs) *sdk.CallToolResult {
	t.Helper()
	params := &sdk.CallToolParams{Name: tool, Arguments: args}
	params.SetProgressToken(tool)
	r, err := a.CallTool(t.Context(), params)
	check(t, err)
	a.text, a.object = r.Content[0].(*sdk.TextContent).Text, recode[json.RawMessage](t, r.StructuredContent)
	if t.Logf("%s %v\n%s\n%s", tool, args, a.text, a.object); untranslated.MatchString(a.text) || untranslated.Match(a.object) {
		t.Errorf("%s gives advice for the command line", tool)
	}
	return r
}

// use makes a call that must succeed, with a reply that fits the tool's schema.
func use[R any](t *testing.T, a *assistant, tool string, args toolArgs) R {
	t.Helper()
	r := a.try(t, tool, args)
	if r.IsError {
		t.Fatalf("%s failed", tool)
	}
	check(t, a.schemas[tool].Validate(r.StructuredContent))
	return recode[R](t, r.StructuredContent)
}

// misses makes a call that must fail, with all of words.
func (a *assistant) misses(t *testing.T, tool string, args toolArgs, words ...string) {
	t.Helper()
	if !a.try(t, tool, args).IsError {
		t.Errorf("%s did not fail", tool)
	}
	contains(t, a.text, words...)
}

var suggestion = regexp.MustCompile(`(coral_\w+) (\{".*?"[:a-z]*\})`)

// suggested returns the first call that the last reply spells out, which both its
// forms must agree on.
func (a *assistant) suggested(t *testing.T) (tool string, args toolArgs) {
	t.Helper()
	found := suggestion.FindStringSubmatch(a.text)
	if found == nil {
		t.Fatalf("no call is suggested in:\n%s", a.text)
	}
	check(t, json.Unmarshal([]byte(found[2]), &args))
	steps := recode[struct {
		NextSteps []struct {
			Operation string
			Arguments toolArgs
		} `json:"next_steps"`
	}](t, a.object).NextSteps
	if len(steps) == 0 || steps[0].Operation != found[1] || !maps.Equal(steps[0].Arguments, args) {
		t.Errorf("the text suggests %s, and the object %+v", found[0], steps)
	}
	return found[1], args
}
