package otlp

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/fixture"
)

func TestHTTPRefusals(t *testing.T) {
	var lines atomic.Int64
	open, guarded := start(t, Options{Log: func(string, ...any) { lines.Add(1) }}), start(t, Options{Authenticate: shopOnly})
	sound, large := must(proto.Marshal(batch(1, "shop"))), must(proto.Marshal(batch(2*batchSpans, "shop")))
	asJSON, gzipped := []string{"Content-Type", "application/json; charset=utf-8"}, []string{"Content-Encoding", "gzip"}
	for _, c := range []struct {
		to      *running
		request string
		body    []byte
		headers []string
		code    int
		want    string
	}{
		{open, "POST /v1/traces", sound, []string{"Origin", "null"}, 403, "Origin"},
		{open, "POST /v1/traces", sound, []string{"Host", "localhost.example:4318"}, 403, "localhost.example"},
		{guarded, "POST /v1/traces", sound, nil, 401, "token is needed"},
		{guarded, "POST /v1/traces", sound, []string{"Authorization", "Bearer guess"}, 401, "not known"},
		{open, "POST /v1/metrics", nil, nil, 404, "OTEL_METRICS_EXPORTER=none"},
		{open, "POST /v1/logs", nil, asJSON, 404, "OTEL_LOGS_EXPORTER=none"},
		{open, "POST /%ff", sound, nil, 404, "/v1/traces"},
		{open, "GET /v1/traces", nil, nil, 405, "POST"},
		{open, "POST /v1/traces", sound, []string{"Content-Type", "text/plain"}, 415, "text/plain"},
		{open, "POST /v1/traces", sound, []string{"Content-Encoding", "zstd"}, 415, "zstd"},
		{open, "POST /v1/traces", sound, gzipped, 400, "gzip"},
		{open, "POST /v1/traces", sound[:len(sound)-1], nil, 400, "unexpected EOF"},
		{open, "POST /v1/traces", append(large, 0xff), nil, 400, "unexpected EOF"},
		{open, "POST /v1/traces", []byte(`{"resourceSpans":`), asJSON, 400, "unexpected end"},
		{open, "POST /v1/traces", []byte(`{"resourceSpans":[{"scopeSpans":{}}]}`), asJSON, 400, "scopeSpans: \"{}\" is not an array"},
		{open, "POST /v1/traces", bytes.Repeat([]byte("["), 100_000), asJSON, 400, "depth"},
		{open, "POST /v1/traces", bytes.Repeat(compress(make([]byte, 4<<20)), 30), gzipped, 413, "8 MiB"},
		{open, "POST /v1/traces", nest(bytes.Repeat(nest(nil, tagSpans), maxSpans+1), tagResourceSpans, tagScopeSpans), nil, 413, "100,000 spans"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		response, body := c.to.send(method, path, c.body, c.headers...)
		unmarshal, got := proto.Unmarshal, &statuspb.Status{}
		if len(c.headers) > 0 && c.headers[0] == "Content-Type" {
			unmarshal = protojson.Unmarshal
		}
		if err := unmarshal(body, got); err != nil || response.StatusCode != c.code || !strings.Contains(got.Message, c.want) {
			t.Errorf("%s %v: got %d %q (%v), want %d with %q", c.request, c.headers, response.StatusCode, body, err, c.code, c.want)
		}
	}
	if n := len(open.accepted()) + len(guarded.accepted()); n > 0 {
		t.Errorf("%d spans of refused requests were accepted", n)
	}
	if n := lines.Load(); n == 0 || n > 2*linesPerMinute {
		t.Errorf("%d lines were logged", n)
	}
}

// announce sends the headers of a request, and none of its body.
func announce(t *testing.T, r *running, length int, header string) (net.Conn, func() *http.Response) {
	conn := must(net.Dial("tcp", r.http))
	t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "POST /v1/traces HTTP/1.1\r\nHost: [::1]\r\nContent-Type: %s\r\nContent-Length: %d\r\n%s\r\n\r\n", protobufType, length, header)
	answers := bufio.NewReader(conn)
	return conn, func() *http.Response { return must(http.ReadResponse(answers, nil)) }
}

func TestHeadersAreJudgedBeforeTheBodyIsRead(t *testing.T) {
	r := start(t, Options{Authenticate: shopOnly})
	for want, token := range map[int]string{401: "guess", 413: "secret"} {
		if _, answer := announce(t, r, maxRequestBytes+1, "Authorization: bearer "+token); answer().StatusCode != want {
			t.Errorf("the answer is not %d", want)
		}
	}
	stream := must(r.dial(t).NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, exportMethod))
	if err := stream.RecvMsg(&collector.ExportTraceServiceResponse{}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a call without a token or a message: %v", err)
	}
}

func TestGRPCRefusals(t *testing.T) {
	r, sound := start(t, Options{}), batch(1, "shop")
	conn, huge := r.dial(t), batch(1, strings.Repeat("a", maxRequestBytes))
	call := func(ctx context.Context, conn *grpc.ClientConn, method string, request proto.Message, options ...grpc.CallOption) error {
		return conn.Invoke(ctx, method, request, &collector.ExportTraceServiceResponse{}, options...)
	}
	ctx := t.Context()
	for i, c := range []struct {
		err  error
		want codes.Code
	}{
		{call(ctx, conn, exportMethod, huge), codes.ResourceExhausted},
		{call(ctx, conn, exportMethod, huge, grpc.UseCompressor("gzip")), codes.ResourceExhausted},
		{call(ctx, conn, exportMethod, &collector.ExportTracePartialSuccess{ErrorMessage: "x"}), codes.OK}, // an unknown field
		{call(ctx, conn, exportMethod, pairs("\x7f", "")[0]), codes.InvalidArgument},
		{call(ctx, conn, "/opentelemetry.proto.collector.logs.v1.LogsService/Export", sound), codes.Unimplemented},
		{call(metadata.AppendToOutgoingContext(ctx, "origin", "null"), conn, exportMethod, sound), codes.PermissionDenied},
		{call(ctx, r.dial(t, grpc.WithAuthority("site.example")), exportMethod, sound), codes.PermissionDenied},
	} {
		if status.Code(c.err) != c.want {
			t.Errorf("call %d: got %v, want %v", i, c.err, c.want)
		}
	}
	if n := len(r.accepted()); n > 0 {
		t.Errorf("%d spans of refused requests were accepted", n)
	}
}

func TestPartialSuccess(t *testing.T) {
	r := start(t, Options{Authenticate: shopOnly})
	const n = 3000 // enough for a second pass
	request := batch(n, "bank", "shop", strings.Repeat("a", 257))
	request.ResourceSpans[1].ScopeSpans[0].Spans[5].SpanId = []byte{1}

	overHTTP := &collector.ExportTraceServiceResponse{}
	_, body := r.send("POST", "/v1/traces", must(proto.Marshal(request)), "Authorization", "Bearer secret")
	if err := proto.Unmarshal(body, overHTTP); err != nil {
		t.Fatal(err)
	}
	overGRPC := must(collector.NewTraceServiceClient(r.dial(t)).Export(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer secret"), request))
	for _, response := range []*collector.ExportTraceServiceResponse{overHTTP, overGRPC} {
		if p := response.PartialSuccess; p.GetRejectedSpans() != 2*n+1 || !strings.Contains(p.GetErrorMessage(), `"bank"`) {
			t.Errorf("got %v", response)
		}
	}
	// The second request was a repeat.
	if got := summary(r.tally.Drain(r.accepted()[0].End)); len(got) != 1 || got["shop work ok"] != n-1 {
		t.Errorf("counted %v", got)
	}

	response, body := r.send("POST", "/v1/traces", compress([]byte(sampleJSON)), "Authorization", "Bearer secret", "Content-Type", jsonType, "Content-Encoding", "gzip")
	if err := protojson.Unmarshal(body, overHTTP); err != nil || response.Header.Get("Content-Type") != jsonType || !strings.Contains(overHTTP.PartialSuccess.GetErrorMessage(), "an hour ago") {
		t.Errorf("old spans in JSON: %s (%v)", body, err)
	}
}

func TestTooManyRequestsAreToldToRetry(t *testing.T) {
	t.Parallel()
	var inside atomic.Int64
	var senders sync.WaitGroup
	release := make(chan struct{})
	r := start(t, Options{Accept: func([]endpoint.Span) (int, string) {
		inside.Add(1)
		<-release
		return 0, ""
	}})
	client, body := collector.NewTraceServiceClient(r.dial(t)), must(proto.Marshal(batch(1, "shop")))
	for range maxReading {
		senders.Go(func() { r.send("POST", "/v1/traces", body) })
		senders.Go(func() { _, _ = client.Export(t.Context(), batch(1, "shop")) })
	}
	fixture.Eventually(t, "every place is taken", func() bool { return inside.Load() == 2*maxReading })
	_, answer := announce(t, r, 10, "Accept: */*")
	if _, err := client.Export(t.Context(), batch(1, "shop")); status.Code(err) != codes.Unavailable || len(status.Convert(err).Details()) != 1 {
		t.Errorf("got %v, want Unavailable with RetryInfo", err)
	}
	if response := answer(); response.StatusCode != 503 || response.Header.Get("Retry-After") != "1" {
		t.Errorf("got %s %v", response.Status, response.Header)
	}
	close(release)
	senders.Wait()
	if response, _ := r.send("POST", "/v1/traces", body); response.StatusCode != 200 {
		t.Errorf("afterwards: %s", response.Status)
	}
}

func TestStalledClientsLoseTheirTurn(t *testing.T) {
	defer func(usual time.Duration) { requestTimeout = usual }(requestTimeout)
	requestTimeout = 200 * time.Millisecond
	r := start(t, Options{})
	defer r.stop()
	conn, answer := announce(t, r, 10, "Accept: */*")
	defer conn.Close()
	stream := must(r.dial(t).NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, exportMethod))
	if err := stream.RecvMsg(&collector.ExportTraceServiceResponse{}); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("over gRPC: %v", err)
	}
	if response := answer(); response.StatusCode != 408 {
		t.Errorf("over HTTP: %s", response.Status)
	}
}

func TestShutdownFinishesRequestsAndAbandonsStalledOnes(t *testing.T) {
	t.Parallel()
	var entered, passed atomic.Int64
	var senders sync.WaitGroup
	release := make(chan struct{})
	r := start(t, Options{Accept: func([]endpoint.Span) (int, string) {
		entered.Add(1)
		<-release
		passed.Add(1)
		return 0, ""
	}})
	conn := r.dial(t)
	announce(t, r, 10, "Accept: */*")
	must(conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true}, exportMethod))
	senders.Go(func() {
		if response, _ := r.send("POST", "/v1/traces", must(proto.Marshal(batch(1, "shop")))); response.StatusCode != 200 {
			t.Errorf("over HTTP: %s", response.Status)
		}
	})
	senders.Go(func() {
		if _, err := collector.NewTraceServiceClient(conn).Export(t.Context(), batch(1, "shop")); err != nil {
			t.Errorf("over gRPC: %v", err)
		}
	})
	fixture.Eventually(t, "both requests are in Accept", func() bool { return entered.Load() == 2 })
	senders.Go(func() {
		if r.stop(); passed.Load() != 2 {
			t.Error("the receivers returned before Accept did")
		}
	})
	fixture.Eventually(t, "the shutdown has begun", func() bool { return conn.GetState() != connectivity.Ready })
	close(release)
	senders.Wait()
}

func TestABrokenListenerIsAnError(t *testing.T) {
	for _, serve := range []func(context.Context, net.Listener, Options) error{ServeHTTP, ServeGRPC} {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		l.Close()
		if err := serve(t.Context(), l, Options{}); err == nil || !strings.Contains(err.Error(), l.Addr().String()) {
			t.Errorf("got %v", err)
		}
	}
}
