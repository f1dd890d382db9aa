package colony

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/server"
)

// The tokens of a test's colony. Each one's secret is its name.
const (
	fleetToken  = "fleet"  // reports any service
	shopToken   = "shop"   // reports only shop
	readerToken = "reader" // reports nothing
)

func TestMain(m *testing.M) {
	// The encoder makes a channel on first use, which must not belong to a synctest bubble.
	compressor().EncodeAll([]byte("x"), nil)
	m.Run()
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(fixture.Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) log(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintf(&j.text, format+"\n", args...)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) count(words string) int { return strings.Count(j.String(), words) }

// testColony is a real engine, server and hub on loopback.
type testColony struct {
	journal
	hub       *Hub
	engine    *engine.Engine
	url       string
	auditPath string
}

func startColony(t *testing.T, adjust ...func(*config.Config)) *testColony {
	t.Helper()
	dir, settings := t.TempDir(), config.Default()
	settings.Serve.Listen, settings.Serve.HostName = "127.0.0.1:0", "colony"
	for _, name := range []string{fleetToken, shopToken, readerToken} {
		settings.Access.Tokens = append(settings.Access.Tokens, config.Token{Name: name, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(name)))})
	}
	settings.Access.Grants = []config.Grant{
		{Tokens: []string{fleetToken}, Report: []string{"*"}},
		{Tokens: []string{shopToken}, Report: []string{"shop"}},
		{Tokens: []string{readerToken}, Read: []string{"*"}},
	}
	for _, fn := range adjust {
		fn(&settings)
	}
	policy, err := access.NewPolicy(settings.Access)
	check(t, err)
	c := &testColony{hub: NewHub(), auditPath: filepath.Join(dir, "audit.log")}
	c.engine = engine.New(engine.Options{Config: settings, StorePath: filepath.Join(dir, "colony.duckdb"), Daemon: true, Agents: c.hub})
	audit, err := access.OpenAudit(c.auditPath, access.User{})
	check(t, err)
	listener, url, err := server.ListenTCP(settings.Serve, policy, access.User{})
	check(t, err)
	c.url = url
	s := server.New(server.Options{
		Config: settings, Policy: policy, Audit: audit, Log: c.log, Agents: c.hub.Routes(c.engine.Reports, policy, c.log),
		Engine: func(caller access.Caller) api.Backend { return c.engine.For(policy.Permit(caller)) },
	})
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- s.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		check(t, <-served)
		if c.engine.Close(); c.count("panic") > 0 {
			t.Errorf("the colony panicked:\n%s", c)
		}
	})
	return c
}

// endpoints asks for a service's traffic over the API, and returns the calls by endpoint.
func (c *testColony) endpoints(t *testing.T, service string) (calls map[string]int64, warnings string) {
	t.Helper()
	client, err := server.NewClient(c.url, readerToken)
	check(t, err)
	reply, err := api.ListEndpoints.On(t.Context(), client, api.EndpointsRequest{Selection: api.Selection{Service: service}})
	check(t, err)
	calls = map[string]int64{}
	for _, e := range reply.Endpoints {
		if e.TotalCalls != nil {
			calls[e.Endpoint] = *e.TotalCalls
		}
	}
	return calls, strings.Join(reply.Warnings, "\n")
}

func (c *testColony) wantCheckouts(t *testing.T, want int64) {
	t.Helper()
	if calls, _ := c.endpoints(t, "shop"); calls[checkout] != want {
		t.Errorf("the colony counts %d requests, want %d", calls[checkout], want)
	}
}

func (c *testColony) audited(words string) int {
	text, _ := os.ReadFile(c.auditPath)
	return bytes.Count(text, []byte(words))
}

// post sends a body as it is.
func (c *testColony) post(t *testing.T, token, route, encoding string, body []byte) (status int, reply []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, c.url+"/v1/"+route, bytes.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Encoding", encoding)
	// A body that is refused unread is then never sent, so no reset can overtake the reply.
	request.Header.Set("Expect", "100-continue")
	transport := &http.Transport{ExpectContinueTimeout: time.Minute}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	check(t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, reply
}

// accept posts values that must be answered.
func accept[Reply any](t *testing.T, c *testColony, route string, values ...any) (reply Reply) {
	t.Helper()
	status, text := c.post(t, fleetToken, route, "zstd", packed(t, values...))
	if status != http.StatusOK {
		t.Fatalf("%s: %d %s", route, status, text)
	}
	check(t, json.Unmarshal(text, &reply))
	return reply
}

func packed(t *testing.T, values ...any) (frames []byte) {
	t.Helper()
	for _, value := range values {
		frame, _, err := pack(value)
		check(t, err)
		frames = append(frames, frame...)
	}
	return frames
}

// address is where an agent finds its colony.
type address struct {
	url         string
	authorities *x509.CertPool
}

func (c *testColony) direct() address { return address{url: c.url} }

// behind puts a proxy with TLS before the colony. meddle is given each request, and a
// function that passes it on. If it returns false, the agent's connection is cut.
func (c *testColony) behind(t *testing.T, meddle func(route string, r *http.Request, pass func()) bool) address {
	transport := &http.Transport{}
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var response *http.Response
		deliver := meddle(filepath.Base(r.URL.Path), r, func() {
			out := r.Clone(r.Context())
			out.RequestURI, out.URL.Scheme, out.URL.Host = "", "http", strings.TrimPrefix(c.url, "http://")
			response, _ = transport.RoundTrip(out)
		})
		if response != nil {
			defer response.Body.Close()
		}
		if !deliver || response == nil {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body)
	}))
	t.Cleanup(func() { proxy.Close(); transport.CloseIdleConnections() })
	authorities := x509.NewCertPool()
	authorities.AddCert(proxy.Certificate())
	return address{proxy.URL, authorities}
}

type testAgent struct {
	*Agent
	journal
	stop func()
}

// newAgent returns one that keeps its reports until it is run.
func newAgent(t *testing.T, to address, token, dir string, backlogBytes int64) *testAgent {
	t.Helper()
	client, err := server.NewColonyClient(to.url, token, to.authorities)
	check(t, err)
	a := &testAgent{}
	a.Agent, err = NewAgent(AgentOptions{Client: client, Backlog: dir, BacklogBytes: backlogBytes, Log: a.log, Audit: func(access.Caller, access.Record) {}})
	check(t, err)
	return a
}

const roomy = 1 << 24

func (a *testAgent) run(t *testing.T, host Host) *testAgent {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { a.Run(ctx, host) })
	a.stop = func() { cancel(); running.Wait() }
	t.Cleanup(func() {
		if a.stop(); t.Failed() {
			t.Logf("the log of %s:\n%s", host.Host(), a)
		}
	})
	return a
}

func (a *testAgent) drain(t *testing.T) {
	t.Helper()
	eventually(t, "the backlog is empty", func() bool { return a.Stats().Flushes == 0 })
}
