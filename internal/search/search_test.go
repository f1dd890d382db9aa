package search

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/static/source"
)

func TestMain(m *testing.M) {
	source.ServeChild()
	os.Exit(m.Run())
}

// A sketch is a function of a made-up program.
type sketch struct {
	name, file, doc, signature, route string
	line                              int
	flags                             static.Flags
	literals, calls, mayCall          []string
}

// program makes static data from sketches, among enough other functions for
// rarities to be those of a real program.
func program(sketches ...sketch) *static.Index {
	for i := range 500 {
		sketches = append(sketches, sketch{name: fmt.Sprintf("filler.x%d", i)})
	}
	slices.SortFunc(sketches, func(a, b sketch) int { return strings.Compare(a.name, b.name) })
	number := func(name string) int32 {
		return int32(slices.IndexFunc(sketches, func(s sketch) bool { return s.name == name }))
	}
	x := &static.Index{Build: static.Build{OwnPrefix: "app"}}
	for i, s := range sketches {
		pkg, _, _ := strings.Cut(s.name, ".")
		x.Functions = append(x.Functions, static.Function{Name: s.name, Package: pkg, File: cmp.Or(s.file, "x.go"), Line: s.line, Offset: 4096, Flags: s.flags})
		x.Texts = append(x.Texts, static.Text{Function: int32(i), Doc: s.doc, Signature: s.signature, Literals: s.literals})
		if s.route != "" {
			x.Routes = append(x.Routes, static.Route{Pattern: s.route, Handler: int32(i)})
		}
		for _, callee := range s.calls {
			x.Edges = append(x.Edges, static.Edge{Caller: int32(i), Callee: number(callee), Kind: static.Direct})
		}
		for _, callee := range s.mayCall {
			x.Edges = append(x.Edges, static.Edge{Caller: int32(i), Callee: number(callee), Kind: static.Interface, Targets: 2})
		}
	}
	return x
}

var service = program(
	sketch{name: "app.(*Cache).trim"},
	sketch{name: "app.(*Server).Pay"},
	sketch{name: "app.PayServer"},
	sketch{name: "app.loadCfg"},
	sketch{name: "app.authUser"},
	sketch{name: "app.openDB"},
	sketch{name: "app.parseHTTPHeaders"},
	sketch{name: "app.computeInvoice", doc: "computeInvoice adds up what a tenant owes."},
	sketch{name: "app.readdeadline"},
	sketch{name: "app.readA"}, sketch{name: "app.readB"}, sketch{name: "app.deadlineA"}, sketch{name: "app.deadlineB"},
	sketch{name: "app.a", route: "/v1/refunds/{id}"},
	sketch{name: "app.mount", literals: []string{"POST /v1/refunds/{id}", "/v1/refunds/"}},
	sketch{name: "app.b", signature: "func(v Voucher) error"},
	sketch{name: "app.c", calls: []string{"app.rotateKeys"}},
	sketch{name: "app.d", mayCall: []string{"app.rotateKeys"}},
	sketch{name: "app.rotateKeys"},
	sketch{name: "app.e", literals: []string{"shard %d of %q fell behind by %5.1fs"}},
	sketch{name: "app.shardBehind", literals: []string{"behind the shard"}},
	sketch{name: "app.f", literals: []string{"link eth%d is flapping: %w"}},
	sketch{name: "app.g", literals: []string{"库存不足: %s"}},
	sketch{name: "app.проверитьЗаказ"},
	sketch{name: "app.worker", file: "w.go", line: 10},
	sketch{name: "app.worker.func1", file: "w.go", line: 12, literals: []string{"lease was lost"}},
	sketch{name: "app.boot", file: "b.go", line: 5},
	sketch{name: "app.boot.worker.func2", file: "w.go", line: 15, literals: []string{"janitor woke early"}},
	sketch{name: "app.Shuffle[go.shape.int]"},
	sketch{name: "app.Shuffle[go.shape.string]"},
	sketch{name: "app.(*Outer).Shuffle", flags: static.Wrapper},
	sketch{name: "app.(*Store).Archive"},
	sketch{name: "app.(*MockStore).Archive"},
	sketch{name: "app.(*Stub).Archive", file: "api.pb.go"},
	sketch{name: "vault.(*Store).Archive"},
	sketch{name: "app.flushA"}, sketch{name: "app.flushB"},
)

func find(t *testing.T, x *Index, query string, opts Options) (names []string) {
	t.Helper()
	opts.Own = ownOf(service)
	results, err := x.Search(query, opts)
	if err != nil {
		t.Fatalf("%q: %v", query, err)
	}
	for _, hit := range results.Hits {
		names = append(names, hit.Name)
	}
	return names
}

var firstHits = []struct{ what, query, want string }{
	{"split identifier", "http header", "app.parseHTTPHeaders"},
	{"stem", "parsing", "app.parseHTTPHeaders"},
	{"abbreviation", "configuration", "app.loadCfg"},
	{"abbreviation of a verb", "authentication", "app.authUser"},
	{"short abbreviation", "database", "app.openDB"},
	{"synonym", "evict", "app.(*Cache).trim"},
	{"swapped letters", "invocie", "app.computeInvoice"},
	{"dropped letter", "invoce", "app.computeInvoice"},
	{"start of a word", "invo", "app.computeInvoice"},
	{"words run together in the query", "computeinvoice", "app.computeInvoice"},
	{"words run together in the name", "read deadline", "app.readdeadline"},
	{"exact name", "server.pay", "app.(*Server).Pay"},
	{"linker name", "app.(*Server).Pay", "app.(*Server).Pay"},
	{"doc", "what does a tenant owe", "app.computeInvoice"},
	{"route", "/v1/refunds/42", "app.a"},
	{"signature", "voucher", "app.b"},
	{"missing words", "why is the monthly invoice computed so sluggishly on busy weekends", "app.computeInvoice"},
	{"message", `shard 7 of "orders" fell behind by 12.5s`, "app.e"},
	{"message in a log line", `2026/01/02 15:04:05 WARN rotate keys: shard 7 of "x" fell behind by 2.0s`, "app.e"},
	{"message in JSON", `{"level":"warn","msg":"shard 7 of \"cache\" fell behind by 2.0s"}`, "app.e"},
	{"verb inside a word", "link eth0 is flapping: open db: EOF", "app.f"},
	{"script without spaces", "错误: 库存不足: sku-1", "app.g"},
	{"Cyrillic", "заказ", "app.проверитьЗаказ"},
	{"closure", "lease was lost", "app.worker"},
	{"closure of an inlined function", "janitor woke early", "app.worker"},
	{"named dependency", "vault archive", "vault.(*Store).Archive"},
	{"named mock", "mock archive", "app.(*MockStore).Archive"},
	{"named generated code", "Stub.Archive", "app.(*Stub).Archive"},
	{"regular expression", `^.*(invoice)+[$\`, "app.computeInvoice"},
	{"SQL", `invoice'; --`, "app.computeInvoice"},
}

func TestFirstHit(t *testing.T) {
	x := open(t, service)
	for _, c := range firstHits {
		if got := find(t, x, c.query, Options{MinScore: 0.1}); len(got) == 0 || got[0] != c.want {
			t.Errorf("%s: %q gives %q, want %s first", c.what, c.query, got, c.want)
		}
	}
}

func TestPartsMakeUpTheScore(t *testing.T) {
	x := open(t, service)
	for _, c := range firstHits {
		results, _ := x.Search(c.query, Options{Own: ownOf(service), Heat: map[string]Heat{c.want: {Time: 1}}})
		for _, hit := range results.Hits {
			sum, product := 0.0, 1.0
			for _, part := range hit.Parts {
				if part.Multiplies {
					product *= part.Value
				} else {
					sum += part.Value
				}
			}
			if !(math.Abs(sum*product-hit.Score) < 1e-4) || hit.Score <= 0 || hit.Score > 1 || hit.Reason == "" {
				t.Errorf("%q: %+v has parts that make %f", c.query, hit, sum*product)
			}
		}
	}
}

func TestOnlyFixedCalleesLendTheirNames(t *testing.T) {
	x := open(t, program(
		sketch{name: "app.c", calls: []string{"app.(*T).rotate"}},
		sketch{name: "app.d", mayCall: []string{"app.(*T).rotate"}},
		sketch{name: "app.(*T).rotate", flags: static.Generated},
	))
	if got := find(t, x, "rotate", Options{}); !slices.Contains(got, "app.c") || slices.Contains(got, "app.d") {
		t.Errorf("got %q, want app.c and not app.d", got)
	}
}

func TestOwnCodeThenDependenciesThenGeneratedCode(t *testing.T) {
	got := find(t, open(t, service), "archive", Options{})
	if len(got) != 4 || got[0] != "app.(*Store).Archive" || got[1] != "vault.(*Store).Archive" {
		t.Errorf("got %q", got)
	}
}

func TestHitKnowsOnlyWhatSearchReturns(t *testing.T) {
	x := open(t, service)
	if got := find(t, x, "shuffle", Options{}); len(got) != 1 {
		t.Errorf("a generic function and its wrapper give %q, want one hit", got)
	}
	folded := []string{"app.(*Outer).Shuffle", "app.Shuffle[go.shape.string]", "app.boot.worker.func2", "app.worker.func1"}
	for i, f := range service.Functions {
		hit, ok := x.Hit(int32(i))
		if ok == slices.Contains(folded, f.Name) || ok && (hit.Name != f.Name || hit.File != f.File || hit.Line != f.Line || hit.Offset != f.Offset) {
			t.Errorf("Hit gives %+v, %v for %+v", hit, ok, f)
		}
	}
	for _, i := range []int32{-1, int32(len(service.Functions))} {
		if _, ok := x.Hit(i); ok {
			t.Errorf("Hit knows function %d", i)
		}
	}
}

func TestHeatBreaksTiesButDoesNotBeatABetterMatch(t *testing.T) {
	x := open(t, service)
	for _, heat := range []Heat{{Time: 0.2}, {ErrorRate: 0.2}} {
		if got := find(t, x, "flush", Options{Heat: map[string]Heat{"app.flushB": heat}}); got[0] != "app.flushB" {
			t.Errorf("with %+v, got %q", heat, got)
		}
	}
	if got := find(t, x, "rotate keys", Options{Heat: map[string]Heat{"app.c": {1, 1}}}); got[0] != "app.rotateKeys" {
		t.Errorf("got %q", got)
	}
}

func TestOmittedCountsMatchesPastTheLimit(t *testing.T) {
	x := open(t, service)
	for _, limit := range []int{1, 450, math.MaxInt} {
		results, err := x.Search("filler", Options{Limit: limit})
		if shown := min(limit, 500); err != nil || len(results.Hits) != shown || results.Omitted != 500-shown {
			t.Errorf("limit %d: %d hits, %d omitted, %v", limit, len(results.Hits), results.Omitted, err)
		}
	}
}

func TestQueriesWithoutWordsOrTooLongAreRefused(t *testing.T) {
	x := open(t, service)
	for _, query := range []string{"", " \n", `.*[]'%;`, "\xff\x00", strings.Repeat("pay ", 1<<18)} {
		if _, err := x.Search(query, Options{}); !errors.Is(err, ErrQuery) || len(err.Error()) > 200 {
			t.Errorf("%.20q: %v", query, err)
		}
	}
}

func TestJunkFindsNothing(t *testing.T) {
	for _, x := range []*Index{open(t, service), open(t, &static.Index{})} {
		for _, query := range []string{"the of and", "zzzqqq", "مرحبا", "12345", strings.Repeat("q", MaxQueryBytes)} {
			if got := find(t, x, query, Options{MinScore: 0.1}); got != nil {
				t.Errorf("%.20q gives %q", query, got)
			}
		}
	}
}

func TestASearchLeavesNothingForTheNext(t *testing.T) {
	blob := Build(service)
	used := open(t, service)
	for _, c := range slices.Concat(firstHits, firstHits) {
		fresh, err := Open(blob)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := fresh.Search(c.query, Options{})
		if got, _ := used.Search(c.query, Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, and as a first search %+v", c.query, got, want)
		}
	}
}

func TestConcurrentSearchesAgree(t *testing.T) {
	x := open(t, service)
	var group sync.WaitGroup
	for _, c := range firstHits {
		want := find(t, open(t, service), c.query, Options{})
		group.Go(func() {
			for range 10 {
				if got := find(t, x, c.query, Options{}); !slices.Equal(got, want) {
					t.Errorf("%q gives %q, and alone %q", c.query, got, want)
				}
			}
		})
	}
	group.Wait()
}
