package otlp

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/probe/probe/internal/endpoint"
)

// On a busy machine, unpacking the largest request under the race detector can outlast the usual limit.
func init() { requestTimeout = 5 * time.Minute }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// running is both receivers, on loopback ports, in front of one endpoint.Spans.
type running struct {
	http, grpc string
	tally      *endpoint.Spans
	stop       func()

	mu    sync.Mutex
	spans []endpoint.Span
}

func start(t *testing.T, opts Options) *running {
	r := &running{tally: endpoint.NewSpans(time.Second)}
	if opts.Accept == nil {
		opts.Accept = func(spans []endpoint.Span) (int, string) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.spans = append(r.spans, spans...)
			return r.tally.Add(spans, time.Now())
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	listen := func(serve func(context.Context, net.Listener, Options) error) string {
		l := must(net.Listen("tcp", "127.0.0.1:0"))
		serving.Go(func() {
			if err := serve(ctx, l, opts); err != nil {
				t.Error(err)
			}
		})
		return l.Addr().String()
	}
	r.http, r.grpc = listen(ServeHTTP), listen(ServeGRPC)
	r.stop = func() {
		cancel()
		serving.Wait()
	}
	t.Cleanup(r.stop)
	return r
}

func (r *running) accepted() []endpoint.Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.spans)
}

// shopOnly knows one token, for one service.
func shopOnly(token string) (func(string) bool, bool) {
	return func(service string) bool { return service == "shop" }, token == "secret"
}

// send makes a request, with headers as names and values. It is protobuf unless
// they say otherwise.
func (r *running) send(method, path string, body []byte, headers ...string) (*http.Response, []byte) {
	request := must(http.NewRequest(method, "http://"+r.http+path, bytes.NewReader(body)))
	request.Header.Set("Content-Type", protobufType)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Host, request.Close = request.Header.Get("Host"), true
	response := must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	return response, must(io.ReadAll(response.Body))
}

func (r *running) dial(t *testing.T, options ...grpc.DialOption) *grpc.ClientConn {
	conn := must(grpc.NewClient(r.grpc, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...))
	t.Cleanup(func() { conn.Close() })
	return conn
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	must(w.Write(data))
	w.Close()
	return out.Bytes()
}

// pairs makes attributes of keys and values.
func pairs(list ...any) (all []*common.KeyValue) {
	for pair := range slices.Chunk(list, 2) {
		v := &common.AnyValue{}
		switch x := pair[1].(type) {
		case string:
			v.Value = &common.AnyValue_StringValue{StringValue: x}
		case int:
			v.Value = &common.AnyValue_IntValue{IntValue: int64(x)}
		case float64:
			v.Value = &common.AnyValue_DoubleValue{DoubleValue: x}
		}
		all = append(all, &common.KeyValue{Key: pair[0].(string), Value: v})
	}
	return all
}

// batch returns n server spans for each service.
func batch(n int, services ...string) *collector.ExportTraceServiceRequest {
	request, now := &collector.ExportTraceServiceRequest{}, uint64(time.Now().UnixNano())
	for s, service := range services {
		scope := &tracepb.ScopeSpans{}
		for i := range n {
			scope.Spans = append(scope.Spans, &tracepb.Span{
				TraceId: []byte{byte(s), byte(i), byte(i >> 8), 15: 1}, SpanId: []byte{7: 1},
				Kind: tracepb.Span_SPAN_KIND_SERVER, Name: "work", StartTimeUnixNano: now - 1000, EndTimeUnixNano: now,
			})
		}
		request.ResourceSpans = append(request.ResourceSpans, &tracepb.ResourceSpans{
			Resource: &resourcepb.Resource{Attributes: pairs("service.name", service)}, ScopeSpans: []*tracepb.ScopeSpans{scope},
		})
	}
	return request
}

// summary counts requests as "service endpoint status", and calls whose ends join
// as "service endpoint function > service endpoint".
func summary(reports []endpoint.SpanReport) map[string]int64 {
	all, callees := map[string]int64{}, map[int64]string{}
	for _, r := range reports {
		for _, period := range r.Traffic {
			for _, e := range period.Endpoints {
				for status, n := range e.Statuses {
					all[r.Service+" "+e.Name+" "+status] += n
				}
			}
		}
		for _, l := range r.Links {
			if l.Served {
				callees[l.ID] = r.Service + " " + l.Endpoint
			}
		}
	}
	for _, r := range reports {
		for _, l := range r.Links {
			if !l.Served {
				all[r.Service+" "+l.Endpoint+" "+l.Function+" > "+callees[l.ID]] += l.Weight
			}
		}
	}
	return all
}
