package discovery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// graphOf builds a graph from calls written "caller callee", with a number of
// targets after an indirect one, and from sampled stacks written the same way.
func graphOf(calls []string, stacks ...string) *Graph {
	x := &static.Index{}
	var names []string
	for _, call := range calls {
		names = append(names, strings.Fields(call)[:2]...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		x.Functions = append(x.Functions, static.Function{Name: name, Package: dwarf.ParseName(name).Package})
	}
	for _, call := range calls {
		var caller, callee string
		edge := static.Edge{Kind: static.Direct}
		if n, _ := fmt.Sscan(call, &caller, &callee, &edge.Targets); n == 3 {
			edge.Kind = static.Interface
		}
		edge.Caller, edge.Callee = Find(x.Functions, caller), Find(x.Functions, callee)
		x.Edges = append(x.Edges, edge)
	}
	var b callgraph.Builder
	for _, stack := range stacks {
		var frames []int32
		for name := range strings.FieldsSeq(stack) {
			frames = append(frames, b.Frame(callgraph.Frame{Function: name}))
		}
		b.Add(callgraph.Sample{Stack: b.Stack(frames), Count: 1, Nanos: callgraph.Folds{1}})
	}
	return NewGraph(x, nil, b.Profile(), nil)
}

func (g *Graph) ids(names ...string) (ids []int32) {
	for _, name := range names {
		ids = append(ids, g.Find(name))
	}
	return ids
}

func (g *Graph) namesOf(ids []int32) (names []string) {
	for _, id := range ids {
		names = append(names, g.Functions[id].Name)
	}
	return names
}

func (g *Graph) spell(paths []Path) (spelled []string) {
	for _, p := range paths {
		text := g.Functions[p.Links[0].From].Name
		for _, l := range p.Links {
			text += " " + g.Functions[l.To].Name
		}
		spelled = append(spelled, text)
	}
	return spelled
}

func TestPathsPutObservedChainsFirstAndGuessesLast(t *testing.T) {
	g := graphOf([]string{
		"main.a main.z 40",
		"main.a main.b", "main.b main.z",
		"main.a main.c", "main.c main.d", "main.e main.z",
	}, "main.main main.a main.c main.d main.c main.d main.e main.z main.y")
	want := []string{"main.a main.c main.d main.e main.z", "main.a main.b main.z", "main.a main.z"}
	if diff := cmp.Diff(want, g.spell(g.Paths(g.ids("main.a"), g.ids("main.z"), 3))); diff != "" {
		t.Error(diff)
	}
}

func TestFunctionReachesItselfOnlyByRecursion(t *testing.T) {
	g := graphOf([]string{"main.a main.b", "main.b main.a", "main.b main.c"})
	if got := g.spell(g.Paths(g.ids("main.a"), g.ids("main.a"), 3)); !slices.Equal(got, []string{"main.a main.b main.a"}) {
		t.Errorf("a to a: %q", got)
	}
	if got := g.Paths(g.ids("main.c"), g.ids("main.c"), 3); got != nil {
		t.Errorf("c to c: %q", g.spell(got))
	}
}

func TestFirstPathIsAShortestOneOnRandomGraphs(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 200 {
		const n, far = 12, 99
		var calls []string
		var distance [n][n]int
		for i := range n {
			calls = append(calls, fmt.Sprintf("main.f%02d main.leaf", i))
			for j := range n {
				if distance[i][j] = far; random.IntN(8) == 0 {
					calls, distance[i][j] = append(calls, fmt.Sprintf("main.f%02d main.f%02d", i, j)), 1
				}
			}
		}
		for k := range n { // Floyd and Warshall
			for i := range n {
				for j := range n {
					distance[i][j] = min(distance[i][j], distance[i][k]+distance[k][j])
				}
			}
		}
		g, from, to := graphOf(calls), random.Int32N(n), random.Int32N(n)
		paths, length := g.Paths([]int32{from}, []int32{to}, 3), far
		for _, p := range slices.Backward(paths) {
			length = len(p.Links)
			at := from
			for _, l := range p.Links {
				if l.From != at || distance[l.From][l.To] != 1 {
					t.Fatalf("%q is no path of %q", g.spell(paths), calls)
				}
				at = l.To
			}
		}
		if length != distance[from][to] {
			t.Fatalf("%d to %d in %q: got %q, want %d calls", from, to, calls, g.spell(paths), distance[from][to])
		}
	}
}

func TestNeighboursPutMeasuredAndOwnFirst(t *testing.T) {
	g := graphOf([]string{"main.f fmt.Print", "main.f main.guess 9", "main.f main.sure", "main.f time.Sleep", "main.up main.f"}, "main.f time.Sleep")
	callers, callees := g.Neighbours(g.ids("main.f"))
	if diff := cmp.Diff([]string{"main.up", "time.Sleep", "main.sure", "main.guess", "fmt.Print"}, g.namesOf(append(callers, callees...))); diff != "" {
		t.Error(diff)
	}
}

func TestImpactClimbsToRoutesAndTestsButNotThroughLibraries(t *testing.T) {
	g := graphOf([]string{
		"main.pay main.(*bank).Charge 2", "main.checkout main.pay", "main.refund main.pay.func1",
		"net/http.HandlerFunc.ServeHTTP main.checkout 3", "net/http.HandlerFunc.ServeHTTP main.list 3", "main.logging.func1 net/http.HandlerFunc.ServeHTTP",
		"main.rank.func1 main.(*bank).Charge", "sort.Slice main.rank.func1 50", "main.rank sort.Slice", "main.list sort.Slice",
		"main.bill.String main.(*bank).Charge", "fmt.Sprint main.bill.String 200", "main.list fmt.Sprint",
		"main.queue.Pop main.(*bank).Charge", "container/heap.Pop main.queue.Pop 2", "main.drain container/heap.Pop",
	})
	g.Routes = []static.Route{{Pattern: "/checkout", Handler: g.Find("main.checkout")}, {Pattern: "/list", Handler: g.Find("main.list")}}
	g.Tests = []static.Test{
		{Name: "TestPay", Calls: g.ids("main.pay")}, {Name: "TestList", Calls: g.ids("main.list", "fmt.Sprint")},
		{Name: "TestServer", Calls: g.ids("net/http.HandlerFunc.ServeHTTP")},
	}
	impact := g.Impact(g.ids("main.(*bank).Charge"))
	var got []string
	for _, r := range impact.Callers {
		got = append(got, fmt.Sprintf("%s %d %v", g.Functions[r.Function].Name, r.Depth, r.Possible))
	}
	for _, r := range impact.Routes {
		got = append(got, r.Pattern)
	}
	for _, test := range impact.Tests {
		got = append(got, test.Name)
	}
	want := []string{
		"main.bill.String 1 false", "main.pay 1 false", "main.queue.Pop 1 false", "main.rank.func1 1 false",
		"main.checkout 2 false", "main.rank 2 false", "main.drain 3 true", "/checkout", "TestPay", "TestServer",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestFilesAreFoundByAnySpellingOfTheirPath(t *testing.T) {
	x := &static.Index{Build: static.Build{Module: "example.com/shop"}, Functions: []static.Function{
		{Name: "example.com/shop/pay.A", Package: "example.com/shop/pay", File: "example.com/shop/pay/server.go"},
		{Name: "net/http.B", Package: "net/http", File: "net/http/server.go"},
	}}
	g := NewGraph(x, Own{"example.com/shop"}, &callgraph.Profile{}, nil)
	for file, want := range map[string][]int32{
		"server.go": {0}, "./pay/server.go": {0}, "/src/shop/pay/server.go": {0}, "http/server.go": {1}, "ay/server.go": nil,
	} {
		if got, _ := g.InFile(file); !slices.Equal(got, want) {
			t.Errorf("%s has %v, want %v", file, got, want)
		}
	}
}
