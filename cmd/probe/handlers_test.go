package main

import (
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func wantHandlers(t *testing.T, endpoints []api.Endpoint, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for _, e := range endpoints {
		if e.Handler != nil {
			got[e.Endpoint] = e.Handler.FunctionName
		}
	}
	for endpoint, handler := range want {
		if got[endpoint] != handler {
			t.Errorf("the handler of %s is %q, want %s", endpoint, got[endpoint], handler)
		}
	}
}

// awaitIndex returns once the attach that is running has stored its functions.
func (s shell) awaitIndex(t *testing.T) {
	t.Helper()
	s.run(t, "context", "main.main")
}

func TestConnectHandlerIsTheServicesMethod(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh, till := newShell(t), fixture.Start(t, built(t, "servedconnect", fixture.Default))
	attach := sh.attached(t, "attach", strconv.Itoa(till.PID), "--duration", "0", "--no-source")
	for range 20 {
		till.Ask(t, "grpc Pay slow", nil)
		till.Ask(t, "connect Receipt 0", nil) // too quick to be sampled
	}
	sh.awaitIndex(t)
	attach.interrupt(t)
	wantHandlers(t, ask[api.EndpointsReply](t, sh, "endpoints").Endpoints, map[string]string{
		"POST /shop.v1.TillService/Pay":     "main.(*till).Pay",
		"POST /shop.v1.TillService/Receipt": "main.(*till).Receipt",
	})
}

// etcd registers each service twice, for its server and for its proxy. The server's
// Range comes from an interface that is embedded in a wrapper.
func TestEtcdHandlersAreThoseOfTheServer(t *testing.T) {
	t.Parallel()
	fixture.Slow(t)
	fixture.NeedKernel(t)
	clients, peers := "http://"+fixture.FreeAddress(t), "http://"+fixture.FreeAddress(t)
	etcd := exec.Command(fixture.Packaged(t, "etcd"), "--data-dir", t.TempDir(), "--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers)
	fixture.Background(t, etcd)
	client := &http.Client{Timeout: 5 * time.Second}
	call := func(method string) bool {
		response, err := client.Post(clients+"/v3/kv/"+method, "application/json", strings.NewReader(`{"key": "YQ=="}`))
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
	fixture.Eventually(t, "etcd answers", func() bool { return call("put") })

	sh := newShell(t)
	attach := sh.attached(t, "attach", strconv.Itoa(etcd.Process.Pid), "--duration", "0")
	for range 20 {
		call("put")
		call("range")
	}
	sh.awaitIndex(t)
	attach.interrupt(t)
	const server = "go.etcd.io/etcd/etcdserver/api/v3rpc."
	wantHandlers(t, ask[api.EndpointsReply](t, sh, "endpoints").Endpoints, map[string]string{
		"gRPC /etcdserverpb.KV/Range": server + "(*kvServer).Range",
		"gRPC /etcdserverpb.KV/Put":   server + "(*quotaKVServer).Put",
	})
}
