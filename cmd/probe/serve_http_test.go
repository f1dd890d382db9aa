package main

import (
	"bufio"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

const readerToken = "a-token-that-only-reads"

var tokenSettings = fmt.Sprintf(`
access:
  searches_per_minute: 3
  tokens: [{name: reader, sha256: "%x"}]
  grants: [{tokens: [reader], read: ["de*"]}]
`, sha256.Sum256([]byte(readerToken)))

// request sends the reader's token, unless a header given as a name and a value replaces it.
func (d *served) request(t *testing.T, route string, body io.Reader, headers ...string) (*http.Response, string) {
	t.Helper()
	method, path, _ := strings.Cut(route, " ")
	r, err := http.NewRequestWithContext(t.Context(), method, d.url+path, body)
	check(t, err)
	r.Header.Set("Authorization", "Bearer "+readerToken)
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(t, err)
	return response, string(text)
}

func TestEachWrongRequestGetsItsStatus(t *testing.T) {
	t.Parallel()
	d := startServing(t, tokenSettings+"serve: {hosts: [probe.example], origins: ['https://app.example']}", "--listen", "127.0.0.1:0")
	d.as(t, 0).run(t, "index", built(t, "desk", fixture.Default), "--no-source")
	desk, pid := startDesk(t, fixture.Default, "doze")
	const list, guess = "POST /v1/ListServices", "Bearer a-wrong-guess"
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	trace := `{"target":"` + pid + `","functions":["main.serve"],"duration_ns":1000000}`
	for _, c := range []struct {
		route, body string
		headers     []string
		status      int
		words       string
	}{
		{list, "", nil, 200, `"service_name":"desk"`},
		{list, "{}" + strings.Repeat(" ", 1<<20-2), nil, 200, `"desk"`},
		{list, "", []string{"Accept", "application/x-ndjson"}, 200, `{"event":"reply","reply":{"services":[`},
		{list, "", []string{"Host", "Probe.Example:1"}, 200, `"desk"`},
		{list, "", []string{"Host", "localhost"}, 200, `"desk"`},
		{list, "", []string{"Origin", d.url}, 200, `"desk"`},
		{list, "", []string{"Origin", "https://app.example"}, 200, `"desk"`},
		{"OPTIONS /mcp", "", []string{"Origin", "https://app.example", "Authorization", ""}, 204, ""},
		{"GET /v1/status", "", nil, 200, `{"identity":"token:reader"}`},
		{"POST /mcp", initialize, []string{"Accept", "application/json, text/event-stream"}, 200, "serverInfo"},

		{list, "", []string{"Authorization", ""}, 401, "PROBE_TOKEN"},
		{list, "", []string{"Authorization", guess}, 401, "PROBE_TOKEN"},
		{list, "", []string{"Authorization", "Basic " + readerToken}, 401, "PROBE_TOKEN"},
		{"POST /mcp", initialize, []string{"Authorization", guess}, 401, "PROBE_TOKEN"},
		{"POST /v1/TraceFunctions", trace, []string{"Authorization", guess}, 401, "PROBE_TOKEN"},
		{list, "", []string{"Host", "evil.example"}, 403, "serve.hosts"},
		{list, "", []string{"Origin", "https://app.example.evil.example"}, 403, "serve.origins"},
		{list, "", []string{"Origin", "null"}, 403, "serve.origins"},
		{"POST /mcp", initialize, []string{"Origin", "http://127.0.0.1:1"}, 403, "serve.origins"},
		{"POST /v1/TraceFunctions", trace, nil, 403, "permission denied"},
		{"POST /v1/IndexBinary", `{"path":"` + built(t, "desk", fixture.Default) + `"}`, nil, 403, "permission denied"},

		{list, `{"processes":`, nil, 400, "unexpected EOF"},
		{list, `{"verbose":true}`, nil, 400, "verbose"},
		{list, `{"processes":"yes"}`, nil, 400, "processes"},
		{list, `{} {}`, nil, 400, "more after"},
		{list, strings.Repeat("[", 1<<19), nil, 400, "depth"},
		{"POST /v1/ExportProfile", `{"type":"heap"}`, nil, 400, "wall or cpu"},
		{"POST /v1/SQL", "", nil, 404, "no operation"},
		{"GET /nothing", "", nil, 404, "/v1/ListServices"},
		{"GET /v1/ListServices", "", nil, 405, "POST"},
		{list, strings.Repeat(" ", 1<<20+1), nil, 413, "1 MiB"},
		{"POST /mcp", strings.Repeat(" ", 1<<20+1), nil, 413, "1 MiB"},
		{"POST /v1/GetFunctionContext", `{"function":"lookOut"}`, nil, 422, "lookOut"},
	} {
		// A reader of unknown length is sent in chunks.
		response, text := d.request(t, c.route, io.MultiReader(strings.NewReader(c.body)), c.headers...)
		var refusal struct{ Error string }
		if response.StatusCode != c.status || !strings.Contains(text, c.words) || c.status >= 400 && (json.Unmarshal([]byte(text), &refusal) != nil || refusal.Error == "") {
			t.Errorf("%s %.40q %q: %s %.300s, want %d with %q", c.route, c.body, c.headers, response.Status, text, c.status, c.words)
		}
	}
	d.leftNothing(t, desk)

	// The refusal comes although no byte of the body does.
	conn, err := net.Dial("unix", d.socket)
	check(t, err)
	defer conn.Close()
	fmt.Fprint(conn, list+" HTTP/1.1\r\nHost: x\r\nContent-Length: 99999999999\r\n\r\n")
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "413") {
		t.Errorf("a huge length gets %q, %v", line, err)
	}

	search := func() (*http.Response, string) {
		return d.request(t, "POST /v1/SearchFunctions", strings.NewReader(`{"query":"look up"}`))
	}
	for range 3 {
		_, text := search()
		contains(t, text, "main.lookUp")
	}
	if response, text := search(); response.StatusCode != 429 || response.Header.Get("Retry-After") == "" || !strings.Contains(text, "try again in") {
		t.Errorf("the fourth search: %s %s", response.Status, text)
	}
	if response, text := d.request(t, "POST /v1/Investigate", strings.NewReader(`{"question":"why"}`)); response.StatusCode != 429 {
		t.Errorf("a question after that: %s %s", response.Status, text)
	}
	both := []string{"Accept", "application/json, text/event-stream"}
	opened, _ := d.request(t, "POST /mcp", strings.NewReader(initialize), both...)
	_, text := d.request(t, "POST /mcp", strings.NewReader(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"coral_search_functions","arguments":{"query":"look up"}}}`),
		append(both, "Mcp-Session-Id", opened.Header.Get("Mcp-Session-Id"))...)
	contains(t, text, "try again in")
	d.as(t, 0).run(t, "search", "look", "up")

	searches, strangers := d.audited(t, "SearchFunctions", "ok"), d.audited(t, "ListServices", "unauthenticated")
	if len(searches) != 4 || len(strangers) != 3 || len(d.audited(t, "SearchFunctions", "limited")) != 2 || len(d.audited(t, "TraceFunctions", "denied")) != 1 {
		t.Fatalf("the audit log is\n%s", readFile(t, d.own.path("audit.log")))
	}
	contains(t, fmt.Sprintf("%+v", searches[0]), "Identity:token:reader", "Address:127.0.0.1:", "query:look up", "Service:desk")
	contains(t, fmt.Sprintf("%+v", strangers[1]), "Identity:unknown", "Address:127.0.0.1:")
	if logs := string(readFile(t, d.own.path("audit.log"))) + d.stderr.String(); strings.Contains(logs, readerToken) || strings.Contains(logs, "a-wrong-guess") {
		t.Errorf("a token was logged:\n%s", logs)
	}
}

func TestClientUsesTLSWithAPrivateAuthority(t *testing.T) {
	t.Parallel()
	// httptest's certificate is its own authority, and is for 127.0.0.1.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	check(t, err)
	sh := newShell(t)
	check(t, os.WriteFile(sh.path("key.pem"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	check(t, os.WriteFile(sh.path("cert.pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	d := startServing(t, tokenSettings+fmt.Sprintf("serve: {listen: '127.0.0.1:0', tls: {certificate: %s, key: %s}}", sh.path("cert.pem"), sh.path("key.pem")))
	d.as(t, 0).run(t, "index", built(t, "desk", fixture.Default), "--no-source")

	services := []string{"services"}
	sh = sh.with("PROBE_SERVER=" + d.url)
	sh.refuses(t, 2, services, "$PROBE_TOKEN")
	sh = sh.with("PROBE_TOKEN=" + readerToken)
	sh.refuses(t, 1, services, "$SSL_CERT_FILE")
	sh = sh.with("SSL_CERT_FILE=" + sh.path("cert.pem"))
	if r := ask[api.SearchReply](t, sh, "search", "look", "up"); r.ServiceName != "desk" || len(r.Results) == 0 {
		t.Errorf("got %+v", r)
	}
	sh.with("PROBE_TOKEN=wrong").refuses(t, 1, services, "missing or wrong")
	sh.refuses(t, 1, []string{"services", "--server", strings.Replace(d.url, "https", "http", 1)}, "HTTPS")
	sh.refuses(t, 2, []string{"sql", "SELECT 1"}, "never runs SQL")
}
