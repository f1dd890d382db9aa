package mcp

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/api"
)

type identityKey struct{}

// httpPeer is a client that calls the handler without a network.
type httpPeer struct {
	h                    *HTTP
	identity, id, target string
}

// overHTTP runs a test on a fake clock.
func overHTTP(t *testing.T, test func(t *testing.T, p httpPeer, keeper *sessionKeeper)) {
	synctest.Test(t, func(t *testing.T) {
		keeper := &sessionKeeper{}
		h := NewHTTP(func(ctx context.Context) (api.Backend, string) { return keeper, ctx.Value(identityKey{}).(string) }, Options{})
		defer h.Close()
		test(t, httpPeer{h: h, identity: "uid 1000", target: "/mcp"}.open(t), keeper)
	})
}

func (p httpPeer) do(ctx context.Context, method, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(context.WithValue(ctx, identityKey{}, p.identity), method, p.target, strings.NewReader(body))
	r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {p.id}}
	w := httptest.NewRecorder()
	p.h.ServeHTTP(w, r)
	return w
}

func (p httpPeer) expect(t *testing.T, status int, method, body string) *httptest.ResponseRecorder {
	t.Helper()
	w := p.do(t.Context(), method, body)
	if synctest.Wait(); w.Code != status {
		t.Fatalf("%s %.80s gave %d, want %d: %s", method, body, w.Code, status, w.Body)
	}
	return w
}

func (p httpPeer) open(t *testing.T) httpPeer {
	t.Helper()
	p.id = p.expect(t, http.StatusOK, "POST", initialize).Header().Get("Mcp-Session-Id")
	return p
}

// begin leaves a request open, and returns a function that breaks it off.
func (p httpPeer) begin(t *testing.T, method, body string) (hangUp func()) {
	ctx, cancel := context.WithCancel(t.Context())
	go p.do(ctx, method, body)
	synctest.Wait()
	return func() {
		cancel()
		synctest.Wait()
	}
}

func (k *sessionKeeper) expect(t *testing.T, active int, when string) {
	t.Helper()
	if synctest.Wait(); k.add(0) != active {
		t.Errorf("%d debug sessions are active %s, want %d", k.add(0), when, active)
	}
}

var attachLine, waitLine = toolCallLine(1, attachTool, `{"function":"f"}`), toolCallLine(2, attachTool, `{"function":"f","wait":true}`)

func TestHTTPSessionBelongsToItsIdentity(t *testing.T) {
	overHTTP(t, func(t *testing.T, owner httpPeer, keeper *sessionKeeper) {
		owner.begin(t, "POST", waitLine)
		other := owner
		other.identity = "uid 1001"
		other.expect(t, http.StatusNotFound, "POST", cancelLine(2))
		other.expect(t, http.StatusNotFound, "GET", "")
		other.expect(t, http.StatusNotFound, "DELETE", "")
		other.open(t).expect(t, http.StatusAccepted, "POST", cancelLine(2))
		keeper.expect(t, 1, "after another's attempts")
		owner.expect(t, http.StatusAccepted, "POST", cancelLine(2))
		keeper.expect(t, 0, "after the owner's cancellation")
	})
}

func TestHTTPRefusesBadRequestsAndKeepsTheSession(t *testing.T) {
	overHTTP(t, func(t *testing.T, p httpPeer, keeper *sessionKeeper) {
		contains(t, p.expect(t, http.StatusBadRequest, "POST", `{"jsonrpc":`).Body.String(), "-32700")
		contains(t, p.expect(t, http.StatusRequestEntityTooLarge, "POST", padded(maxMessage+1)).Body.String(), "-32600", "1 MiB")
		p.expect(t, http.StatusOK, "POST", padded(maxMessage))

		stranger := httpPeer{h: p.h, identity: p.identity, target: p.target}
		stranger.expect(t, http.StatusBadRequest, "POST", attachLine)
		stranger.expect(t, http.StatusMethodNotAllowed, "GET", "")
		stranger.expect(t, http.StatusOK, "POST", `{"jsonrpc":"2.0","id":1,"method":"initialize","params":7}`)
		keeper.expect(t, 0, "without an MCP session")

		for id := range maxCalls {
			p.begin(t, "POST", toolCallLine(id, attachTool, `{"function":"f","wait":true}`))
		}
		p.expect(t, http.StatusTooManyRequests, "POST", ping)
		p.expect(t, http.StatusAccepted, "POST", cancelLine(0))
		p.expect(t, http.StatusOK, "POST", ping)
	})
}

func TestURLChoosesTheTools(t *testing.T) {
	overHTTP(t, func(t *testing.T, p httpPeer, _ *sessionKeeper) {
		for target, all := range map[string]bool{"/mcp": false, "/mcp?tools=core": false, "/mcp?tools=all": true} {
			p.target = target
			list := p.open(t).expect(t, http.StatusOK, "POST", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).Body.String()
			if strings.Contains(list, impactTool) != all {
				t.Errorf("%s has all tools: %v", target, !all)
			}
		}
		p.target = "/mcp?tools=some"
		p.expect(t, http.StatusBadRequest, "POST", initialize)
	})
}

func TestHTTPClientTakesItsProbesWithIt(t *testing.T) {
	overHTTP(t, func(t *testing.T, p httpPeer, keeper *sessionKeeper) {
		p.expect(t, http.StatusOK, "POST", attachLine)
		hangUp := p.begin(t, "POST", waitLine)
		keeper.expect(t, 2, "at first")
		hangUp()
		keeper.expect(t, 1, "after a waiting call broke off")

		p.begin(t, "GET", "")()
		time.Sleep(reconnectLimit / 2)
		hangUp = p.begin(t, "GET", "")
		time.Sleep(2 * idleLimit)
		keeper.expect(t, 1, "after the stream was opened again")
		hangUp()
		time.Sleep(reconnectLimit)
		keeper.expect(t, 0, "after the stream stayed broken")

		p.expect(t, http.StatusOK, "POST", attachLine)
		keeper.expect(t, 1, "after the client came back")
		p.expect(t, http.StatusOK, "DELETE", "")
		keeper.expect(t, 0, "after DELETE")
		p.expect(t, http.StatusNotFound, "POST", ping)

		p = p.open(t)
		p.expect(t, http.StatusOK, "POST", attachLine)
		time.Sleep(idleLimit)
		keeper.expect(t, 0, "after a long silence")
		p.expect(t, http.StatusNotFound, "POST", ping)

		p = p.open(t)
		p.expect(t, http.StatusOK, "POST", attachLine)
		p.begin(t, "POST", waitLine)
		if p.h.Close(); keeper.add(0) != 0 {
			t.Error("Close returned before the sessions had stopped")
		}
		p.expect(t, http.StatusServiceUnavailable, "POST", initialize)
	})
}

func TestHTTPSessionsAreBounded(t *testing.T) {
	overHTTP(t, func(t *testing.T, first httpPeer, _ *sessionKeeper) {
		for range maxOwnSessions {
			time.Sleep(time.Second)
			first.open(t).begin(t, "GET", "")
		}
		first.expect(t, http.StatusNotFound, "POST", ping)
		first.expect(t, http.StatusTooManyRequests, "POST", initialize)

		other := first
		for i := range maxSessions - maxOwnSessions {
			other.identity = fmt.Sprint("token ", i)
			other = other.open(t)
		}
		first.identity = "one more"
		first.expect(t, http.StatusTooManyRequests, "POST", initialize)
		other.expect(t, http.StatusOK, "POST", ping)
	})
}
