package endpoint

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
)

const spanStep = 10 * time.Second

// second is a time after the start of a slot.
func second(n float64) time.Time {
	return time.Unix(1_700_000_000, 0).Add(time.Duration(n * float64(time.Second)))
}

// spansFrom returns a Spans that started at a time.
func spansFrom(start time.Time) *Spans {
	s := NewSpans(spanStep)
	s.Add(nil, start)
	return s
}

func spanOf(service string, kind SpanKind, trace, id, parent int, end time.Time) Span {
	s := Span{Service: service, Kind: kind, Start: end.Add(-time.Millisecond), End: end}
	binary.BigEndian.PutUint64(s.Trace[8:], uint64(trace))
	binary.BigEndian.PutUint64(s.ID[:], uint64(id))
	binary.BigEndian.PutUint64(s.Parent[:], uint64(parent))
	return s
}

// serverSpan is the root of a trace.
func serverSpan(trace int, route string, end time.Time) Span {
	s := spanOf("shop", SpanServer, trace, 1, 0, end)
	s.Method, s.Route, s.Status = "GET", route, 200
	return s
}

func mergedTraffic(reports []SpanReport, service string) *callgraph.Traffic {
	all := &callgraph.Traffic{}
	for _, r := range reports {
		for i := range r.Traffic {
			if r.Service == service {
				all.Merge(&r.Traffic[i])
			}
		}
	}
	return all
}

func requestCounts(reports []SpanReport, service string) map[string]int64 {
	n := map[string]int64{}
	for _, e := range mergedTraffic(reports, service).Endpoints {
		n[e.Name] = e.Latency.Total()
	}
	return n
}

func TestSpanNamesAndStatuses(t *testing.T) {
	for _, c := range []struct {
		span Span
		want string // name, status, errors and handler
	}{
		{Span{Method: "POST", Route: "/api/checkout", Status: 201, Function: "main.pay"}, "POST /api/checkout|201|0|main.pay"},
		{Span{Method: "get", Route: "GET /a/{b}", Status: 503}, "GET /a/{b}|503|1|"},
		{Span{Method: "GET", Route: "/a", Status: 200, Failed: true}, "GET /a|200|1|"},
		{Span{RPCSystem: "grpc", RPCMethod: "shop.Cart/Add", RPCStatus: "0", Failed: true}, "gRPC /shop.Cart/Add|OK|1|"},
		{Span{Method: "GET", Route: "/users/17", Path: "/users/17", Status: 200}, "GET /users/{id}|200|0|"},
		{Span{Method: "GET", Route: "/a?token=x", Status: 200, Function: "dial a:b@db"}, "GET /a?token=<redacted>|200|0|dial a:<redacted>@db"},
		{Span{Name: "HTTP GET https://jo:pw@host/users/jo"}, "HTTP GET /users/{id}|ok|0|"},
		{Span{Method: "GET", Route: "/a/:b", Status: 404, Failed: true}, "GET /a/:b|404|0|"},
		{Span{Method: "GET", Route: "items/<int:pk>/", Path: "/items/3/", Status: 200}, "GET /items/<int:pk>/|200|0|"},
		{Span{Method: "GET", Route: "/", Path: "/", Status: 200}, "GET /|200|0|"},
		{Span{Method: "GET", Route: "/", Path: "/users/17", Status: 200}, "GET /users/{id}|200|0|"},
		{Span{Method: "GET", Route: "/api/*", Path: "/api/cart", Status: 200}, "GET /api/cart|200|0|"},
		{Span{Method: "GET", Route: "/{all...}", Path: "/wp-admin", Status: 404}, "[not found]|404|0|"},
		{Span{Method: "GET", Name: "GET /stock/{item}", Path: "/stock/tea", Status: 200}, "GET /stock/{item}|200|0|"},
		{Span{Method: "GET", Name: "GET /u/{17}", Path: "/u/{17}", Status: 200}, "GET /u/{id}|200|0|"},
		{Span{Method: "GET", Path: "/u/a@b.example?key=secret", Status: 200}, "GET /u/{id}|200|0|"},
		{Span{Method: "GET", Path: "/a/" + strings.Repeat("b/", 500), Status: 200}, "GET /a/{id}/b/{id}/b/{id}/b/{rest...}|200|0|"},
		{Span{Method: "GET", Route: "/\x00", Path: "/a", Failed: true}, "GET /a|error|1|"},
		{Span{Method: "GET", Path: "/.env", Status: 404, Function: "main.missing"}, "[not found]|404|0|"},
		{Span{Method: "_OTHER", Path: "/", Status: 405}, "[unknown method]|405|0|"},
		{Span{RPCSystem: "grpc", RPCMethod: "shop.Cart/Add", RPCStatus: "0"}, "gRPC /shop.Cart/Add|OK|0|"},
		{Span{RPCSystem: "grpc", Name: "shop.Cart/Add", RPCStatus: "DEADLINE_EXCEEDED"}, "gRPC /shop.Cart/Add|DeadlineExceeded|1|"},
		{Span{RPCSystem: "grpc", RPCMethod: "shop.Cart/Add", RPCStatus: "CANCELLED", Failed: true}, "gRPC /shop.Cart/Add|Canceled|0|"}, //nolint:misspell // as sent
		{Span{RPCSystem: "grpc", RPCMethod: "shop.Cart/Add", RPCStatus: "99"}, "gRPC /shop.Cart/Add|Unknown|1|"},
		{Span{RPCSystem: "grpc", RPCMethod: "shop.Cart/Add", Method: "POST", Status: 200, Failed: true}, "gRPC /shop.Cart/Add|error|1|"},
		{Span{RPCSystem: "grpc", RPCMethod: "no.Such/Thing", RPCStatus: "12"}, "[not found]|Unimplemented|1|"},
		{Span{RPCSystem: "grpc", RPCMethod: "_OTHER", RPCStatus: "OK"}, "[other]|OK|0|"},
		{Span{RPCSystem: "connectrpc", RPCMethod: "shop.Cart/Add", RPCStatus: "not_found"}, "connectrpc /shop.Cart/Add|NotFound|0|"},
		{Span{Name: "load\x1b\xff order 4711 /u/12?key=secret"}, "load__ order {id} /u/{id}|ok|0|"},
		{Span{Name: strings.Repeat("é", 999)}, strings.Repeat("é", 64) + "|ok|0|"},
		{Span{}, "[other]|ok|0|"},
	} {
		s, span := spansFrom(second(0)), c.span
		span.Service, span.Kind, span.Trace, span.ID, span.Start, span.End = "shop", SpanServer, [16]byte{1}, [8]byte{1}, second(1), second(2)
		// Earlier requests have shown the words of routes.
		for i, path := range slices.Repeat([]string{"/users", "/api/cart", "/u", "/a", "/b", "/order"}, newWordRequests) {
			earlier := serverSpan(1+i, "", second(1))
			earlier.Method, earlier.Path = "PUT", path
			s.Add([]Span{earlier}, second(3))
		}
		s.Take(second(3), true)
		s.Add([]Span{span}, second(3))
		var got string
		for _, e := range mergedTraffic(s.Take(second(3), true), "shop").Endpoints {
			for status := range e.Statuses {
				got += fmt.Sprintf("%s|%s|%d|%s", e.Name, status, e.Errors, e.Handler)
			}
			if e.Total != time.Second || e.Max != time.Second || e.Latency[callgraph.BucketOf(time.Second)] != 1 {
				t.Errorf("a request of a second is counted as %+v", e)
			}
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.span, got, c.want)
		}
	}
}

func TestATargetThatIsNoPathIsNotCountedAsTheRoot(t *testing.T) {
	s := spansFrom(second(0))
	for i, path := range append(slices.Repeat([]string{"/"}, newWordRequests), "*") {
		span := serverSpan(1+i, "", second(1))
		span.Method, span.Path = "OPTIONS", path
		s.Add([]Span{span}, second(2))
	}
	want := map[string]int64{"OPTIONS /": newWordRequests, "OPTIONS *": 1}
	if diff := cmp.Diff(want, requestCounts(s.Take(second(3), true), "shop")); diff != "" {
		t.Error(diff)
	}
}

func TestSpanPeriods(t *testing.T) {
	s, trace := spansFrom(second(3)), 0
	add := func(now float64, ends ...float64) {
		for _, end := range ends {
			trace++
			if n, why := s.Add([]Span{serverSpan(trace, "/a", second(end))}, second(now)); n != 0 {
				t.Fatal(why)
			}
		}
	}
	expect := func(now float64, all bool, want string) {
		t.Helper()
		var got []string
		for _, r := range s.Take(second(now), all) {
			for _, p := range r.Traffic {
				var n int64
				for _, e := range p.Endpoints {
					n += e.Latency.Total()
				}
				got = append(got, fmt.Sprintf("%g-%g:%d", p.From.Sub(second(0)).Seconds(), p.To.Sub(second(0)).Seconds(), n))
				if p.Measured != p.To.Sub(p.From) {
					t.Errorf("%v of %v to %v was measured", p.Measured, p.From, p.To)
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("at %g s: got %q, want %q", now, got, want)
		}
	}
	add(12, 4, 9, 11)
	expect(19, false, "")
	expect(20, false, "3-10:2") // not from before the start
	add(21, 8)
	expect(30, false, "3-10:1 10-20:1") // a late span
	add(75, 72, 200)
	expect(76, true, "20-70:0 70-76:2") // a gap, and a span from a clock that is ahead
	add(78, 77)
	expect(90, false, "76-80:1") // the rest of a slot
	add(91, -25)
	expect(91, false, "-30--20:1") // no gap before the start
	add(3000, 2999)
	expect(3010, false, "80-2990:0 2990-3000:1")
	add(6620, 6615)
	expect(6630, false, "6610-6620:1") // too long a gap
}

func TestUnfitSpansAreRejected(t *testing.T) {
	for want, spoil := range map[string]func(*Span){
		"service.name":  func(s *Span) { s.Service = "" },
		"256 bytes":     func(s *Span) { s.Service = strings.Repeat("a", 257) },
		"printable":     func(s *Span) { s.Service = "a\nb" },
		"trace id":      func(s *Span) { s.Trace = [16]byte{} },
		"span id":       func(s *Span) { s.ID = [8]byte{} },
		"parent id":     func(s *Span) { s.Parent = s.ID },
		"no start":      func(s *Span) { s.Start = time.Unix(0, 0) },
		"before it":     func(s *Span) { s.Start = second(1) },
		"in the future": func(s *Span) { s.End = second(301) },
		"an hour ago":   func(s *Span) { s.Start, s.End = second(-4000), second(-3601) },
		"30 days":       func(s *Span) { s.Start = time.Unix(1, 0) },
	} {
		s, spans := spansFrom(second(-5)), []Span{serverSpan(1, "/a", second(0)), serverSpan(2, "/a", second(0))}
		spoil(&spans[0])
		if n, why := s.Add(spans, second(0)); n != 1 || !strings.Contains(why, want) {
			t.Errorf("%d rejected with %q, want 1 with %q", n, why, want)
		}
		if n := requestCounts(s.Drain(second(1)), "shop")["GET /a"]; n != 1 {
			t.Errorf("%s: %d requests, want the sound one", want, n)
		}
	}
}

func TestAFloodOfRoutesLeavesNamedEndpointsCounting(t *testing.T) {
	s, trace := spansFrom(second(0)), 0
	add := func(route, path string) {
		trace++
		span := serverSpan(trace, route, second(1))
		span.Path = path
		s.Add([]Span{span}, second(2))
	}
	for i := range 3000 {
		add("/known", "")
		add("", "/plain")
		add(fmt.Sprint("/junk/", i), "")
		add("", "/"+word(i))
	}
	got, sum := requestCounts(s.Drain(second(3)), "shop"), int64(0)
	for _, n := range got {
		sum += n
	}
	if len(got) > MaxEndpoints || got["GET /known"] != 3000 || got["GET /plain"] != 3000-(newWordRequests-1) || got[Other] == 0 || sum != 12000 {
		t.Errorf("%d names with %d requests: %d, %d and %d other", len(got), sum, got["GET /known"], got["GET /plain"], got[Other])
	}
}

func TestIdleServicesMakeRoom(t *testing.T) {
	s := spansFrom(second(0))
	add := func(service int, now float64) (int, string) {
		span := serverSpan(service+1, "/a", second(now))
		span.Service = fmt.Sprint("s", service)
		return s.Add([]Span{span}, second(now))
	}
	for i := range maxSpanServices {
		add(i, 1)
	}
	if n, why := add(maxSpanServices, 2); n != 1 || !strings.Contains(why, "1,000") {
		t.Errorf("one service too many: %d rejected, %q", n, why)
	}
	if n := len(s.Take(second(30), false)); n != maxSpanServices {
		t.Errorf("%d services were reported", n)
	}
	if n, why := add(maxSpanServices, 400); n != 0 {
		t.Error(why)
	}
}
