package endpoint

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// named gives one flush's requests, such as "GET /a", their names.
func named(n *namer, requests map[string]int) map[string]int {
	var targets []*requestTarget
	for request, count := range requests {
		method, path, _ := strings.Cut(request, " ")
		targets = append(targets, &requestTarget{method: method, path: path, found: count})
	}
	n.assign(targets)
	counts := map[string]int{}
	for _, t := range targets {
		if t.found == 0 {
			counts[t.nameIfMissing]++
		} else {
			counts[t.name] += t.found
		}
	}
	return counts
}

func knowing(inCode, inData []string) *namer {
	n, v := newNamer(), newVocabulary(inCode, inData)
	n.paths.program = &programWords{read: func() *vocabulary { return v }}
	return n
}

func TestAWordIsKeptOnlyOnEvidence(t *testing.T) {
	for _, c := range []struct {
		request string
		count   int
		want    string
	}{
		{"GET /wards/jo/vitals", 1, "GET /wards/{id}/vitals"},
		{"GET /ward/vital/planned", 1, "GET /{id}/{id}/{id}"}, // only parts of the program's words and sentences
		{"GET /rota/mark", 1, "GET /rota/{id}"},
		{"GET /v2/beds/17", 1, "GET /v2/beds/{id}"},
		{"GET /api/orders", usualWordRequests - 1, "GET /{id}/{id}"},
		{"GET /api/orders", usualWordRequests, "GET /api/orders"},
		{"GET /api/parcels", newWordRequests - 1, "GET /api/{id}"},
		{"GET /api/parcels", newWordRequests, "GET /api/parcels"},
		{"GET /jo/jo/jo/jo", newWordRequests / 2, "GET /{id}/{id}/{id}/{id}"},
		{"GET /depot/jobloggs", nestedWordRequests - 1, "GET /depot/{id}"},
		{"GET /depot/restock", 500, "GET /depot/restock"},
		{"GET /orders/line-items/search", 500, "GET /orders/line-items/search"},
		{"GET /patients/jo-bloggs/results", 500, "GET /patients/{id}/results"},
		{"GET /api/v1/userProfile/jo", 500, "GET /api/v1/userProfile/{id}"},
		{"GET /users/7/diary", 500, "GET /users/{id}/{id}"},
		{"GET /s/wombat", 500, "GET /s/{id}"},
		{"GET /mQwZtLpx/jo.bloggs/scan.pdf", 500, "GET /{id}/{id}/{id}"},
		{"GET /wards/secret", 0, NotFound},
		{"JO /wards", 500, UnknownMethod},
		{"gRPC /care.Ward/Admit", 1, "gRPC /care.Ward/Admit"},
		{"POST /care.Ward/Admit", 1, "POST /care.Ward/Admit"},
		{"gRPC /care.Ward/JoBloggs", 1, "gRPC " + unknownRPC},
		{"gRPC /far.Away/Call", usualWordRequests, "gRPC /far.Away/Call"},
	} {
		n := knowing([]string{"wards", "vitals", "no visit is planned", `^/beds/(\d+)$`}, []string{"GET /rota/", "mark", "care.Ward", "Admit"})
		if got := named(n, map[string]int{c.request: c.count}); got[c.want] == 0 {
			t.Errorf("%d of %q are named %v, want %q", c.count, c.request, got, c.want)
		}
	}
}

func TestNamesStayThroughAFloodOfOtherWords(t *testing.T) {
	t.Parallel()
	n := newNamer()
	for range nestedWordRequests {
		named(n, map[string]int{"GET /depot/restock": 1})
	}
	for flush := range 3 {
		requests := map[string]int{"GET /depot/restock": 1, "GET /depot/jo": 500, "GET /api/parcels": 500, "GET /depot/nobody": 0}
		for i := range maxEvidence {
			other := "zz" + word(flush*maxEvidence+i)
			requests["GET /depot/"+other], requests["GET /api/"+other], requests["GET /users/"+other+"/diary"] = 1, 1, 1
		}
		want := map[string]int{
			"GET /depot/restock": 1, "GET /api/parcels": 500, "GET /depot/{id}": maxEvidence + 501, "GET /api/{id}": maxEvidence, "GET /users/{id}/diary": maxEvidence,
		}
		if diff := cmp.Diff(want, named(n, requests)); diff != "" || n.paths.size() > maxEvidence {
			t.Fatalf("flush %d, with %d entries: %.1000s", flush, n.paths.size(), diff)
		}
	}
}

func TestNoRareWordIsEverInAName(t *testing.T) {
	t.Parallel()
	for seed := range uint64(20) {
		random, n, s, trace := rand.New(rand.NewPCG(seed, 0)), newNamer(), spansFrom(second(0)), 0
		var all string
		for range 10 {
			requests := map[string]int{}
			for range random.IntN(60) {
				path := []string{"api", "users", "depot", "7"}[:random.IntN(5)]
				path = append(path, "zz"+word(trace), "edit")[:len(path)+1+random.IntN(2)]
				random.Shuffle(len(path), func(i, j int) { path[i], path[j] = path[j], path[i] })
				requests["GET /"+strings.Join(path, "/")] = 1 + random.IntN(newWordRequests-1)
				trace += 2
				byPath, byName := serverSpan(trace, "", second(1)), spanOf("shop", SpanServer, trace+1, 1, 0, second(1))
				byPath.Path, byName.Name = "/"+strings.Join(path, "/"), "handle "+strings.Join(path, []string{" ", "/"}[random.IntN(2)])
				s.Add([]Span{byPath, byName, byPath}, second(2))
			}
			all += fmt.Sprint(named(n, requests), requestCounts(s.Take(second(3), true), "shop"))
		}
		if strings.Contains(all, "zz") || !strings.Contains(all, "depot") {
			t.Fatalf("seed %d: %s", seed, all)
		}
	}
}
