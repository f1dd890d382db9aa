package colony

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// stocked returns a colony that has shop's functions and 5 of its requests.
func stocked(t *testing.T) (*testColony, *fakeHost) {
	c, host := startColony(t), newHost("a", "v1")
	accept[ingest.FunctionsReceipt](t, c, reportFunctions, functionsOf("shop", "v1"))
	accept[batchReply](t, c, reportMeasurements, host.flush(5))
	return c, host
}

func TestBadRequestIsRefusedWhole(t *testing.T) {
	t.Parallel()
	c, host := stocked(t)
	good, err := json.Marshal(host.flush(1000))
	check(t, err)
	frame := packed(t, json.RawMessage(good))
	squeeze := func(text string) []byte { return compressor().EncodeAll([]byte(text), nil) }
	// The bounds on values are the same for all routes, and a poll's are quickest to reach.
	bomb := func(item string) []byte {
		return []byte(`{"agent":"x","host":"x","instances":[` + strings.Repeat(item+",", maxPollBytes/maxValueRatio) + item + "]}")
	}
	for _, bad := range []struct {
		name, route, encoding string
		body                  []byte
		status                int
	}{
		{"too large as sent", reportMeasurements, "", make([]byte, maxBatchBytes/leastCompression+1), 413},
		{"too large unpacked", reportMeasurements, "zstd", append(bytes.Clone(frame), bytes.Repeat(squeeze(strings.Repeat(" ", 1<<20)), maxBatchBytes>>20)...), 413},
		{"nested lists", reportMeasurements, "zstd", squeeze(strings.Repeat("[", maxBatchBytes/maxValueRatio+1)), 413},
		{"empty objects", awaitTasks, "", bomb("{}"), 413},
		{"nulls for objects", awaitTasks, "", bomb("null"), 413},
		{"numbers for objects", awaitTasks, "", bomb("0"), 413},
		{"too many flushes", reportMeasurements, "zstd", bytes.Repeat(frame, maxBatchFlushes+1), 400},
		{"second frame cut short", reportMeasurements, "zstd", bytes.Repeat(frame, 2)[:2*len(frame)-9], 400},
		{"second flush cut short", reportMeasurements, "", bytes.Repeat(good, 2)[:2*len(good)-9], 400},
		{"empty", reportMeasurements, "", nil, 400},
		{"empty zstd", reportMeasurements, "zstd", nil, 400},
		{"not zstd", reportMeasurements, "zstd", good, 400},
		{"not JSON", reportMeasurements, "", frame, 400},
		{"a list", reportMeasurements, "", fmt.Appendf(nil, "[%s]", good), 400},
		{"wrong type", reportMeasurements, "", []byte(`{"sequence":"one"}`), 400},
		{"other encoding", reportMeasurements, "gzip", good, 415},
		{"null functions", reportFunctions, "", []byte("null"), 400},
		{"null poll", awaitTasks, "", []byte("null"), 400},
	} {
		if status, reply := c.post(t, fleetToken, bad.route, bad.encoding, bad.body); status != bad.status {
			t.Errorf("%s: %d %s, want %d", bad.name, status, reply, bad.status)
		}
	}
	accept[batchReply](t, c, reportMeasurements, host.flush(10))
	c.wantCheckouts(t, 15)
}

func TestBodyThatStopsHalfwayMayBeSentAgain(t *testing.T) {
	t.Parallel()
	host := strings.TrimPrefix(startColony(t).url, "http://")
	conn, err := net.Dial("tcp", host)
	check(t, err)
	defer conn.Close()
	fmt.Fprintf(conn, "POST /v1/%s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: 100\r\n\r\n{", reportMeasurements, host, fleetToken)
	check(t, conn.(*net.TCPConn).CloseWrite())
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusRequestTimeout {
		t.Errorf("the status is %d, want one after which an agent keeps its reports", response.StatusCode)
	}
}

func TestBadFlushIsRefusedAlone(t *testing.T) {
	t.Parallel()
	c, host := stocked(t)
	at := func(to time.Time) *store.Flush {
		f := host.flush(1000)
		f.Periods[0].Traffic.From, f.Periods[0].Traffic.To = to.Add(-time.Second), to
		return f
	}
	reply := accept[batchReply](t, c, reportMeasurements,
		nil, struct{}{}, at(time.Now().Add(time.Hour)), at(time.Now().AddDate(-5, 0, 0)), host.flush(-1), host.flush(10))
	for i, why := range []string{"key", "key", "in the future", "older than what is kept", "negative"} {
		if r := reply.Receipts[i]; r.Status != ingest.Refused || !strings.Contains(r.Error, why) {
			t.Errorf("receipt %d is %+v, want a refusal with %q", i, r, why)
		}
	}
	c.wantCheckouts(t, 15)
}

func TestFloodOfRoutesIsBoundedAndStillCounted(t *testing.T) {
	t.Parallel()
	const hosts, each = 4, 600
	c, first := stocked(t)
	var flushes []any
	for h := range hosts {
		var names []string
		for i := range each {
			names = append(names, fmt.Sprintf("GET /%d/%d", h, i))
		}
		flushes = append(flushes, newHost(fmt.Sprint("flood", h), "v1").flush(1, names...))
	}
	accept[batchReply](t, c, reportMeasurements, append(flushes, first.flush(10))...)
	names, sum := map[string]uint64{}, uint64(0)
	for _, s := range c.engine.Totals()[0].Endpoints {
		names[s.Name], sum = s.Calls, sum+s.Calls
	}
	if len(names) != 1001 || sum != hosts*each+15 {
		t.Errorf("%d endpoints have %d requests, want 1001 with %d", len(names), sum, hosts*each+15)
	}
	if calls, _ := c.endpoints(t, "shop"); calls[checkout] != 15 || calls[endpoint.Other] != hosts*each-999 {
		t.Errorf("the known route has %d requests and %s has %d, want 15 and %d", calls[checkout], endpoint.Other, calls[endpoint.Other], hosts*each-999)
	}
}

func TestBadIndexIsRefused(t *testing.T) {
	t.Parallel()
	c, _ := stocked(t)
	for name, spoil := range map[string]func(*ingest.FunctionsReport){
		"edge":            func(r *ingest.FunctionsReport) { r.Edges = []static.Edge{{Callee: 5}} },
		"negative edge":   func(r *ingest.FunctionsReport) { r.Edges = []static.Edge{{Caller: -1}} },
		"kind of edge":    func(r *ingest.FunctionsReport) { r.Edges = []static.Edge{{Kind: 31}} },
		"text":            func(r *ingest.FunctionsReport) { r.Texts = []static.Text{{Function: 5}} },
		"route":           func(r *ingest.FunctionsReport) { r.Routes = []static.Route{{Handler: 5}} },
		"test":            func(r *ingest.FunctionsReport) { r.Tests = []static.Test{{Calls: []int32{0, 5}}} },
		"order":           func(r *ingest.FunctionsReport) { r.Functions[0].Name = "z" },
		"build for spans": func(r *ingest.FunctionsReport) { r.Build = store.SpanBuild },
	} {
		r := functionsOf("shop", "v2")
		spoil(r)
		if status, reply := c.post(t, fleetToken, reportFunctions, "zstd", packed(t, r)); status != http.StatusBadRequest {
			t.Errorf("%s: %d %s, want 400", name, status, reply)
		}
	}
	c.wantCheckouts(t, 5) // which a newer build would hide
}

func TestPollTellsOnlyOfServicesInTheGrant(t *testing.T) {
	t.Parallel()
	c := startColony(t)
	// The hub does not know the task, so it answers at once.
	p := poll{identity: identity{"id", "a"}, Instances: []fleet.Instance{{Service: "bank"}, {Service: "shop"}}, Running: map[string]bool{"old": false}}
	c.post(t, shopToken, awaitTasks, "zstd", packed(t, p))
	if got := fmt.Sprint(c.hub.Services()); got != "[shop]" {
		t.Errorf("the hub's services are %s, want [shop]", got)
	}
}
