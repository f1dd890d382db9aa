package endpoint

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/bpf"
)

// word returns a different lower-case word for each number.
func word(n int) string {
	w := "w"
	for ; n > 0; n /= 20 {
		w += string(rune('g' + n%20))
	}
	return w
}

func newRecord(method, path, pattern string, status uint32) *record {
	r := &record{Goid: 1, Start: 1, End: 2, Status: status, Flags: uint32(bpf.RequestsFlagFLAG_HAS_STATUS)}
	if len(path) > maxPathBytes {
		path, r.Flags = path[:maxPathBytes], r.Flags|uint32(bpf.RequestsFlagFLAG_PATH_CUT)
	}
	r.MethodLen, r.PathLen, r.PatternLen = uint8(copy(r.Method[:], method)), uint8(len(path)), uint8(len(pattern))
	copy(r.Text[:], path+pattern)
	return r
}

func (agg *aggregator) request(method, path, pattern string, status uint32) {
	r := newRecord(method, path, pattern, status)
	agg.add(r, outcomeOf(r, requestPanic{}, true))
}

func (agg *aggregator) counts() map[string]int64 {
	traffic, _, _ := agg.take(0)
	counts := map[string]int64{}
	for _, e := range traffic.Endpoints {
		counts[e.Name] = e.Latency.Total()
	}
	return counts
}

func TestNames(t *testing.T) {
	routes := parseRoutes([]Route{
		{Pattern: "/"}, {Pattern: "/*"}, {Pattern: "/{all...}"}, {Pattern: "/admin/*"},
		{Method: "GET", Pattern: "/users/{id}"}, {Method: "GET", Pattern: "/users/me"}, {Method: "POST", Pattern: "/users/:id/pay"},
		{Pattern: "/files/*path"}, {Pattern: "/docs/{rest...}"}, {Pattern: "/tree/{path:.*}"}, {Pattern: "/home/{$}"},
		{Pattern: "/year/{y:[0-9]{4}}"}, {Pattern: "/feed/{name}.xml"}, {Pattern: "/one/{x:[^/]+}/two"}, {Method: "PURGE", Pattern: "/cache"},
		{Pattern: "/broken/{x:(}"}, {Pattern: "no slash"}, {Pattern: "/\x1b[2J"},
	})
	for _, c := range [][4]string{
		{"GET", "/users/alice", "", "GET /users/{id}"},
		{"HEAD", "/users/alice", "", "HEAD /users/{id}"},
		{"GET", "/users/me", "", "GET /users/me"},
		{"POST", "/users/7/pay", "/", "POST /users/:id/pay"},
		{"DELETE", "/users/7", "", "DELETE /users/{id}"},
		{"GET", "/files/a/b", "", "GET /files/*path"},
		{"GET", "/docs/" + strings.Repeat("a/", 200), "", "GET /docs/{rest...}"},
		{"GET", "/tree/a/b", "", "GET /tree/{path:.*}"},
		{"GET", "/home/", "", "GET /home/{$}"},
		{"GET", "/year/2020", "", "GET /year/{y:[0-9]{4}}"},
		{"GET", "/year/20", "", "GET /year/{id}"},
		{"GET", "/feed/news.xml", "", "GET /feed/{name}.xml"},
		{"GET", "/one/a/two", "", "GET /one/{x:[^/]+}/two"},
		{"PURGE", "/cache", "", "PURGE /cache"},
		{"gRPC", "/a.B/C", "", UnknownMethod},
		{"GET", "/admin/jobs/17", "/admin/", "GET /admin/jobs/{id}"},
		{"GET", "/t/acme", "GET /t/{tenant}", "GET /t/{tenant}"},
		{"GET", "/", "/", "GET /"},
		{"OPTIONS", "*", "", "OPTIONS *"},
		{"GET", "/api/v1beta1/oauth2/s3/query_range/getUserProfile/app.js", "", "GET /api/v1beta1/oauth2/s3/query_range/getUserProfile/app.js"},
		{"GET", "/to/bob@example.com/user42/deadbeef/é/a b/\x1b", "", "GET /to/{id}/{id}/{id}/{id}/{id}/{id}"},
		{"GET", "/find?q=secret/x", "", "GET /find"},
		{"GET", "/a/b/c/d/e/f/g/h/i/j", "", "GET /a/b/c/d/e/f/g/{rest...}"},
	} {
		agg := newAggregator()
		agg.namer.setRoutes(routes)
		agg.namer.paths.program = knowing(strings.Fields("jobs api/oauth2/s3/query_range/getUserProfile/app.js to find a/b/c/d/e/f/g"), nil).paths.program
		agg.request(c[0], c[1], c[2], 200)
		if got := agg.counts(); got[c[3]] != 1 {
			t.Errorf("%q is named %v", c, got)
		}
	}
}

func TestIDsNeverReachNames(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	bytes := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	for range 2000 {
		for _, secret := range []string{
			fmt.Sprint(random.Uint64() >> random.IntN(64)),
			fmt.Sprintf("%x-%x-%x-%x-%x", bytes(4), bytes(2), bytes(2), bytes(2), bytes(6)),
			fmt.Sprintf("%X", bytes(4+random.IntN(30))),
			fmt.Sprint("order_", random.IntN(1e6)),
			base64.RawURLEncoding.EncodeToString(bytes(24)),
			word(random.IntN(1e6)) + "@example.com",
		} {
			n, seen := newNormaliser(), requestedPath{path: "/api/" + secret + "/edit", requests: newWordRequests}
			if n.observe([]requestedPath{seen}); n.name(seen) != "/api/{id}/edit" {
				t.Fatalf("%q is not taken for an id", secret)
			}
		}
	}
}

func TestAnyPathsGiveFewPrintableNamesAndLoseNoRequest(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	for _, vocabulary := range []int{3, 30, 40, 1e6} {
		agg, all := newAggregator(), map[string]bool{}
		for _, requests := range []int64{10, 300, maxTargets + 4000, 300} {
			for range requests {
				path := ""
				for range random.IntN(11) {
					path += "/" + word(random.IntN(vocabulary))
					if random.IntN(30) == 0 {
						path += string([]byte{byte(random.Uint32())})
					}
				}
				agg.request(httpMethods[random.IntN(3)], path, "", []uint32{200, 404}[random.IntN(2)])
			}
			for name, n := range agg.counts() {
				all[name], requests = true, requests-n
				if !printable(name) || strings.Contains(name, "?") {
					t.Fatalf("bad name %q", name)
				}
			}
			if paths := agg.namer.paths; requests != 0 || len(all) > MaxEndpoints || paths.size() > maxEvidence {
				t.Fatalf("%d words: %d requests missing, %d names, %d entries", vocabulary, requests, len(all), paths.size())
			}
		}
		agg.request("GET", "/late/1", "/late/{n}", 200)
		if got := agg.counts(); got["GET /late/{n}"] != 1 || vocabulary == 3 && !all[Other] {
			t.Errorf("%d words: after the flood a route is named %v", vocabulary, got)
		}
	}
}

func TestRoutesAreBoundedToo(t *testing.T) {
	agg := newAggregator()
	for i := range maxLearned {
		agg.request("GET", "/"+word(i), "/"+word(i), 200)
	}
	agg.request("FROB", "/", "", 200)
	agg.request("GET", "/a/b", "", 404)
	if got := agg.counts(); len(got) != MaxEndpoints || got[Other] != maxLearned-(MaxEndpoints-3) {
		t.Errorf("%d names, and %d requests under %s", len(got), got[Other], Other)
	}
}

func TestAGRPCCallWithoutAPathHidesNoPOST(t *testing.T) {
	agg := newAggregator()
	call := newRecord("", "", "", grpcUnimplemented)
	call.Flags |= uint32(bpf.RequestsFlagFLAG_GRPC)
	agg.add(call, outcomeOf(call, requestPanic{}, true))
	agg.request("POST", "/pay/7", "POST /pay/{id}", 200)
	if got := agg.counts(); got["POST /pay/{id}"] != 1 || got[NotFound] != 1 {
		t.Errorf("the requests are named %v", got)
	}
}

func TestLog(t *testing.T) {
	agg := newAggregator()
	for i := range int64(100) {
		r := newRecord("GET", "/a", "", 200)
		r.Goid, r.Start = uint64(i%3), uint64(1000*i)
		agg.add(r, outcome{end: 1000*i + 1 + i})
	}
	for goroutine, start := range map[uint64]uint64{7: 200_000 - 50, 8: 200_000 - 500} {
		r := newRecord("GET", "/a", "", 0)
		r.Goid, r.Start = goroutine, start
		agg.add(r, outcome{end: inFlight})
	}
	_, log, _ := agg.take(200_000)
	for i := range int64(100) {
		r, ok := log.At(uint64(i%3), 1000*i+i)
		_, before := log.At(uint64(i%3), 1000*i-1)
		_, after := log.At(uint64(i%3), 1000*i+500)
		if !ok || before || after || r.Start != 1000*i || r.Slow != (i+1 >= 95) {
			t.Errorf("request %d: %+v, found %v, before %v, after %v", i, r, ok, before, after)
		}
	}
	young, ok := log.At(7, 300_000)
	if old, _ := log.At(8, 300_000); !ok || young.Slow || !old.Slow {
		t.Errorf("in flight: %+v and %+v", young, old)
	}
	if _, ok := (*Log)(nil).At(1, 1); ok || len(slices.Collect((*Log)(nil).All())) > 0 {
		t.Error("a nil log is not empty")
	}
}

func TestMatch(t *testing.T) {
	endpoints := []string{
		"GET /users/{id}", "GET /users/me", "PUT /users/:id", "GET /api/checkout", "POST /api/checkout",
		"GET /files/*rest", "GET /files/{dir}/{rest...}", "gRPC /shop.Cart/Add", NotFound, Other,
	}
	for text, want := range map[string][]string{
		"POST /api/checkout":                {"POST /api/checkout"},
		" post  /api/checkout/ ":            {"POST /api/checkout"},
		"api/checkout":                      {"GET /api/checkout", "POST /api/checkout"},
		"https://example.com/users/42?a=/b": {"GET /users/{id}", "PUT /users/:id"},
		"GET /users/me":                     {"GET /users/me", "GET /users/{id}"},
		"/users/:id":                        {"PUT /users/:id", "GET /users/{id}"},
		"/files/a/b/c":                      {"GET /files/{dir}/{rest...}", "GET /files/*rest"},
		"/files/http://example.com/a":       {"GET /files/{dir}/{rest...}", "GET /files/*rest"},
		"shop.Cart/Add":                     {"gRPC /shop.Cart/Add"},
		NotFound:                            {NotFound},
		"/users":                            nil,
		"DELETE /users/1":                   nil,
		"":                                  nil,
	} {
		if got := Match(endpoints, text); !slices.Equal(got, want) {
			t.Errorf("Match(%q) = %q, want %q", text, got, want)
		}
	}
}
