package otlp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/probe/probe/internal/endpoint"
)

func decodeAll(decode decoder, request []byte) (spans []endpoint.Span, err error) {
	err = decode(request, func(from *resource, span *rawSpan) error {
		spans = append(spans, span.convert(from))
		return nil
	})
	return spans, err
}

const sampleJSON = ` {"resourceSpans": [{
	"scopeSpans": [{"scope": {"name": "a \"[{\\"}, "spans": [{
		"traceId": "0102030405060708090A0B0C0D0E0f10", "spanId": "0100000000000002", "parentSpanId": "",
		"n\u0061me": "GET \u00e9", "kind": 2, "status": {"code": 2, "message": null}, "future": [{"a": [1, {}]}],
		"startTimeUnixNano": "1700000000000000001", "endTimeUnixNano": 1700000000000000003,
		"attributes": [
			{"value": {"stringValue": "GET"}, "key": "http.method"},
			{"key": "http.status_code", "value": {"intValue": "503"}},
			{"key": "http.target", "value": {"stringValue": "\/a\/b?c=d"}},
			{"key": "http.route", "value": {"arrayValue": {"values": []}}},
			{"key": "code.function"}
		]
	}, {"traceId": "AQIDBAUGBwgJCgsMDQ4PEA==", "spanId": "0100000000000002", "endTimeUnixNano": 1.7e18, "attributes": null}]}],
	"resource": {"attributes": [
		{"key": "service.name", "value": {"stringValue": "unknown_service"}},
		{"key": "process.executable.path", "value": {"stringValue": "/bin/shop"}},
		{"key": "process.pid", "value": {"intValue": 42}}
	]}
}]} `

func TestJSON(t *testing.T) {
	want := []endpoint.Span{{
		Service: "shop", Executable: "/bin/shop", PID: 42,
		Trace: [16]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}, ID: [8]byte{1, 7: 2},
		Kind: endpoint.SpanServer, Name: "GET é", Scope: `a "[{\`, Start: time.Unix(1700000000, 1), End: time.Unix(1700000000, 3), Failed: true,
		Method: "GET", Status: 503, Path: "/a/b",
	}, {
		Service: "shop", Executable: "/bin/shop", PID: 42, Scope: `a "[{\`, Start: time.Unix(0, 0), End: time.Unix(1700000000, 0),
	}}
	if diff := cmp.Diff(want, must(decodeAll(decodeJSON, []byte(sampleJSON)))); diff != "" {
		t.Error(diff)
	}
}

func TestConventionsInBothEncodings(t *testing.T) {
	type S = endpoint.Span
	for _, c := range []struct {
		attributes []any
		want       S
	}{
		{[]any{"http.request.method", "PUT", "http.method", "GET", "http.response.status_code", 201, "http.route", "/a/:b", "url.path", "/a/1"}, S{Method: "PUT", Status: 201, Route: "/a/:b", Path: "/a/1"}},
		{[]any{"http.method", "GET", "http.status_code", "404", "http.url", "http://me:pw@host:1/a/b?c=/d"}, S{Method: "GET", Status: 404, Path: "/a/b"}},
		{[]any{"http.status_code", 200.0, "url.full", "https://host?a=/b"}, S{Status: 200, Path: "/"}},
		{[]any{"http.status_code", "NaN", "http.target", "/go/http://x/y#z"}, S{Path: "/go/http://x/y"}},
		{[]any{"rpc.system", "grpc", "rpc.service", "a.B", "rpc.method", "C", "rpc.grpc.status_code", 0}, S{RPCSystem: "grpc", RPCMethod: "a.B/C", RPCStatus: "0"}},
		{[]any{"rpc.system.name", "grpc", "rpc.service", "a.B", "rpc.method", "a.B/C", "rpc.response.status_code", "INTERNAL"}, S{RPCSystem: "grpc", RPCMethod: "a.B/C", RPCStatus: "INTERNAL"}},
		{[]any{"rpc.status_code", "OK"}, S{RPCStatus: "OK"}},
		{[]any{"code.namespace", "main.(*T)", "code.function", "f"}, S{Function: "main.(*T).f"}},
		{[]any{"code.namespace", "main", "code.function.name", "f"}, S{Function: "main.f"}},
		{[]any{"code.namespace", "x/y", "code.function.name", "x/y.f"}, S{Function: "x/y.f"}},
		{[]any{"code.function.name", strings.Repeat("f", 5000)}, S{Function: strings.Repeat("f", maxText)}},
		{[]any{"sampler.type", "probabilistic", "sampler.param", 0.125}, S{Weight: 8}},
		{[]any{"sampler.type", "ratelimiting", "sampler.param", 0.5}, S{}},
		{[]any{"sampling.probability", "0.25"}, S{Weight: 4}},
		{[]any{"sampling.probability", 0, "SampleRate", "Inf"}, S{}},
		{[]any{"SampleRate", 20}, S{Weight: 20}},
		{[]any{"db.system.name", "redis"}, S{Kind: endpoint.SpanStorage}},
		{[]any{"messaging.system", "kafka"}, S{Kind: endpoint.SpanStorage}},
	} {
		request := batch(1, "shop")
		request.ResourceSpans[0].ScopeSpans[0].Spans[0] = &tracepb.Span{
			Kind: tracepb.Span_SPAN_KIND_CLIENT, Attributes: pairs(c.attributes...), Flags: 1, Status: &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR},
			Events: []*tracepb.Span_Event{{Name: "event", Attributes: pairs("http.route", "/not/this")}},
		}
		want := c.want
		want.Service, want.Start, want.End, want.Failed, want.Kind = "shop", time.Unix(0, 0), time.Unix(0, 0), true, max(want.Kind, endpoint.SpanClient)
		for _, got := range [][]S{must(decodeAll(decodeProtobuf, must(proto.Marshal(request)))), must(decodeAll(decodeJSON, must(protojson.Marshal(request))))} {
			if diff := cmp.Diff([]S{want}, got); diff != "" {
				t.Errorf("%.40v: %s", c.attributes, diff)
			}
		}
	}
}

func TestTraceStateAndFlagsInBothEncodings(t *testing.T) {
	for state, weight := range map[string]float64{
		"ot=th:0": 1, "ot=th:8": 2, "a=b, ot=rv:0123456789abcd;th:c": 4, "ot=th:f0000000000000": 16, "ot=r:5;p:3": 8, "ot=p:3;th:8": 2, "ot=p:63": 1 << 63,
		"": 0, "not=th:8": 0, "ot=th:": 0, "ot=th:-1": 0, "ot=th:fffffffffffffff": 0, "ot=p:64": 0,
	} {
		request := batch(1, "api")
		group := request.ResourceSpans[0]
		group.Resource.Attributes = pairs("service.name", "api", "service.namespace", "shop")
		group.ScopeSpans[0].Scope = &common.InstrumentationScope{Name: "router"}
		group.ScopeSpans[0].Spans[0].TraceState, group.ScopeSpans[0].Spans[0].Flags = state, 0x301
		for _, got := range [][]endpoint.Span{must(decodeAll(decodeProtobuf, must(proto.Marshal(request)))), must(decodeAll(decodeJSON, must(protojson.Marshal(request))))} {
			if s := got[0]; s.Weight != weight || s.Extra != (state == "ot=p:63") || !s.Remote || s.Scope != "router" || s.Service != "shop/api" {
				t.Errorf("%q gives %+v", state, s)
			}
		}
	}
}

// nest wraps a message in fields, the outermost first.
func nest(message []byte, tags ...uint64) []byte {
	for i := len(tags) - 1; i >= 0; i-- {
		message = protowire.AppendBytes(protowire.AppendVarint(nil, tags[i]), message)
	}
	return message
}

func TestEmptyMessagesTakeNoMemory(t *testing.T) {
	const n = 500_000
	for name, c := range map[string]struct {
		decode  decoder
		request []byte
	}{
		"protobuf":           {decodeProtobuf, nest(bytes.Repeat(nest(nil, tagSpanAttributes), n), tagResourceSpans, tagScopeSpans, tagSpans)},
		"protobuf resources": {decodeProtobuf, bytes.Repeat(nest(nil, tagResourceSpans), n)},
		"JSON":               {decodeJSON, []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[{"attributes":[` + strings.Repeat("{},", n) + `{}]}]}]}]}`)},
		"JSON resources":     {decodeJSON, []byte(`{"resourceSpans":[` + strings.Repeat("{},", n) + `{}]}`)},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(decodeAll(c.decode, c.request))
		runtime.ReadMemStats(&after)
		// A resource is garbage as soon as it has been read.
		if each := (after.TotalAlloc - before.TotalAlloc) / n; each > 64 {
			t.Errorf("%s: %d bytes for each empty message", name, each)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{sampleJSON, `{}`, `null`, `[[]]`, `{"":"","resourceSpans":[null]}`, `{"resourceSpans":[{"scopeSpans":[{"spans":[{"kind":"x","name":{}}]}]}]}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		spans, err := decodeAll(decodeJSON, request)
		if err != nil {
			return
		}
		var spaced bytes.Buffer
		if err := json.Indent(&spaced, request, "", " "); err != nil {
			t.Fatalf("invalid JSON was accepted: %v", err)
		}
		if diff := cmp.Diff(spans, must(decodeAll(decodeJSON, spaced.Bytes()))); diff != "" {
			t.Errorf("space changes the spans: %s", diff)
		}
		count(spans)
	})
}

func FuzzProtobuf(f *testing.F) {
	request := batch(2, "shop")
	request.ResourceSpans[0].ScopeSpans[0].Spans[0].Attributes = pairs("http.method", "GET", "url.path", "/a/1", "http.route", "/a/", "http.status_code", 200)
	f.Add(must(proto.Marshal(request)))
	f.Fuzz(func(_ *testing.T, request []byte) {
		spans, _ := decodeAll(decodeProtobuf, request)
		count(spans)
	})
}

// count takes spans the rest of their way.
func count(spans []endpoint.Span) {
	if len(spans) > 0 {
		tally := endpoint.NewSpans(time.Second)
		tally.Add(spans, spans[0].End)
		tally.Drain(spans[0].End)
	}
}

func TestTextThatIsNotUTF8IsNeverReported(t *testing.T) {
	// The marker becomes invalid bytes after encoding, because the encoders refuse those.
	const marker, invalid = "@@", "\xff\xc3"
	cutInARune := "x" + strings.Repeat("é", maxText)
	for _, text := range []string{"a" + marker, cutInARune} {
		request := batch(4, "shop", text)
		group := request.ResourceSpans[0]
		group.Resource.Attributes = pairs("service.name", "shop", "process.executable.path", text, "host.name", text)
		spans := group.ScopeSpans[0].Spans
		spans[0].Name = text
		spans[1].Attributes = pairs("http.method", "GET", "http.route", "/"+text, "url.path", "/"+text, "code.function.name", text)
		spans[2].Attributes = pairs("rpc.system", text, "rpc.method", text, "rpc.status_code", text)
		spans[3].Kind, spans[3].Attributes = tracepb.Span_SPAN_KIND_CLIENT, pairs("code.function.name", text)
		damage := func(encoded []byte) []byte { return bytes.ReplaceAll(encoded, []byte(marker), []byte(invalid)) }
		for _, got := range [][]endpoint.Span{
			must(decodeAll(decodeProtobuf, damage(must(proto.Marshal(request))))),
			must(decodeAll(decodeJSON, damage(must(protojson.Marshal(request))))),
		} {
			for i := range got { // protojson does not write ids in hex
				got[i].Trace, got[i].ID = [16]byte{1, byte(i)}, [8]byte{1}
			}
			tally := endpoint.NewSpans(time.Second)
			tally.Add(got, got[0].End)
			reports := tally.Drain(got[0].End)
			if shown := fmt.Sprintf("%+v", reports); len(summary(reports)) < 3 || !utf8.ValidString(shown) {
				t.Errorf("%.10q is reported as %q", text, shown)
			}
		}
	}
}
