package main

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// serverSpans sends n spans that were answered with a 200, from a resource whose
// attributes are given as KEY=VALUE. More has further members of each span.
func serverSpans(t *testing.T, address, resource, route string, firstTrace, n int, more string) {
	t.Helper()
	var attributes, spans []string
	for pair := range strings.FieldsSeq(resource) {
		key, value, _ := strings.Cut(pair, "=")
		attributes = append(attributes, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value))
	}
	for i := range n {
		end := time.Now()
		spans = append(spans, fmt.Sprintf(`{"traceId":"%032x","spanId":"00000000000000a1","kind":2,"startTimeUnixNano":"%d","endTimeUnixNano":"%d","attributes":[
			{"key":"http.method","value":{"stringValue":"GET"}},{"key":"http.route","value":{"stringValue":%q}},{"key":"http.status_code","value":{"intValue":"200"}}]%s}`,
			firstTrace+i, end.Add(-time.Millisecond).UnixNano(), end.UnixNano(), route, more))
	}
	body := fmt.Sprintf(`{"resourceSpans":[{"resource":{"attributes":[%s]},"scopeSpans":[{"spans":[%s]}]}]}`, strings.Join(attributes, ","), strings.Join(spans, ","))
	response, err := http.Post("http://"+address+"/v1/traces", "application/json", strings.NewReader(body))
	check(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Fatal(response.Status)
	}
}

func TestSpansGiveTheTrueCounts(t *testing.T) {
	t.Parallel()
	d := startServing(t, "", "--otlp-http", "127.0.0.1:0")
	to := d.receiver(t)
	serverSpans(t, to, "service.name=api service.namespace=shop", "/a", 100, 7, "")
	serverSpans(t, to, "service.name=api service.namespace=shop", "/a", 200, 3, `,"status":{"code":2}`)
	serverSpans(t, to, "service.name=api service.namespace=billing", "/a", 300, 5, "")
	serverSpans(t, to, "service.name=sampled service.namespace=shop", "/a", 400, 25, `,"traceState":"ot=th:c"`)
	sendSpans(t, to, []span{{service: "nested", kind: 2, trace: 1, id: 3, parent: 2, route: "/a", took: time.Millisecond}})
	sendSpans(t, to, []span{{service: "nested", kind: 1, trace: 1, id: 2, parent: 1}, {service: "nested", kind: 2, trace: 1, id: 1, took: time.Second}})
	d.terminate(t)

	const want = "[[billing/api GET /a 5 0] [nested GET /a 1 0] [shop/api GET /a 10 3] [shop/sampled GET /a 100 0]]"
	if got := fmt.Sprint(d.own.rows(t, `SELECT service_name, endpoint, sum(calls)::INT, sum(errors)::INT FROM endpoint_metrics GROUP BY ALL ORDER BY ALL`)); got != want {
		t.Errorf("endpoint_metrics has %s, want %s", got, want)
	}
	if r := ask[api.EndpointsReply](t, d.own, "endpoints", "--service", "sampled"); r.ServiceName != "shop/sampled" {
		t.Errorf("a name without its namespace chose %q", r.ServiceName)
	}
	d.own.refuses(t, 1, []string{"endpoints", "--service", "api"}, "shop/api", "billing/api")
}

func TestSpansFindTheirWatch(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	path := built(t, "leaky", fixture.Default)
	cmd := exec.Command(path)
	cmd.Env, cmd.SysProcAttr = []string{"HOSTNAME=pod-a"}, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	fixture.StartCommand(t, cmd)
	d := startServing(t, "", "--watch", strconv.Itoa(cmd.Process.Pid), "--service", "till", "--otlp-http", "127.0.0.1:0")
	fixture.Eventually(t, "it is watched", func() bool { return strings.Contains(d.stderr.String(), "watching till") })
	first := " process.pid=1 process.executable.name=" + filepath.Base(path)
	for i, resource := range []string{
		"service.name=till service.namespace=shop",
		"service.name=till service.namespace=cafe", // the name is now in doubt
		"service.name=payment host.name=pod-a" + first,
		"service.name=stranger host.name=pod-b" + first,
	} {
		serverSpans(t, d.receiver(t), resource, fmt.Sprint("/n", i), 1+i, 1, "")
	}
	d.terminate(t)
	const want = "[[till GET /n0] [cafe/till GET /n1] [till GET /n2] [stranger GET /n3]]"
	if got := fmt.Sprint(d.own.rows(t, `SELECT service_name, endpoint FROM endpoint_metrics ORDER BY endpoint`)); got != want {
		t.Errorf("endpoint_metrics has %s, want %s", got, want)
	}
}
