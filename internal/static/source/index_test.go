package source

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
)

func TestMain(m *testing.M) {
	ServeChild()
	m.Run()
}

func open(t testing.TB, path string) *dwarf.Binary {
	t.Helper()
	bin, err := dwarf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { bin.Close() })
	return bin
}

// analyze returns an index that it has checked against the promises of Index.
func analyze(t testing.TB, path string, opts Options) *static.Index {
	t.Helper()
	x, err := Analyze(t.Context(), open(t, path), opts)
	if err != nil {
		t.Fatal(err)
	}
	wantWellFormed(t, x)
	return x
}

func wantWellFormed(t testing.TB, x *static.Index) {
	t.Helper()
	for i := 1; i < len(x.Functions); i++ {
		if x.Functions[i-1].Name >= x.Functions[i].Name {
			t.Fatalf("%s is repeated or out of order", x.Functions[i].Name)
		}
	}
	for i, e := range x.Edges {
		if i > 0 && static.CompareEdges(x.Edges[i-1], e) >= 0 {
			t.Fatalf("%s is repeated or out of order", labelOf(x, e))
		}
		if (x.Functions[e.Caller].Flags|x.Functions[e.Callee].Flags)&static.Wrapper != 0 {
			t.Fatalf("%s has a wrapper at one end", labelOf(x, e))
		}
	}
}

// label writes an edge as the comments in testdata/calls do.
func labelOf(x *static.Index, e static.Edge) string {
	short := func(id int32) string { return strings.TrimPrefix(dwarf.WithoutBrackets(x.Functions[id].Name), "main.") }
	kind := [...]string{static.Direct: "direct", static.Inline: "inline", static.Interface: "interface", static.FuncValue: "value", static.Go: "go", static.Defer: "defer"}[e.Kind]
	return fmt.Sprintf("%s %s %s", short(e.Caller), kind, short(e.Callee))
}

// labelled returns the edges whose label starts with prefix.
func labelled(x *static.Index, prefix string) (labels []string, edges []static.Edge) {
	for _, e := range x.Edges {
		if label := labelOf(x, e); strings.HasPrefix(label+"\n", prefix) {
			labels, edges = append(labels, label), append(edges, e)
		}
	}
	return labels, edges
}

func wantLabels(t *testing.T, x *static.Index, prefix string, want ...string) {
	t.Helper()
	if got, _ := labelled(x, prefix); !slices.Equal(got, want) {
		t.Errorf("edges that start with %q: got %q, want %q", prefix, got, want)
	}
}

func wantEdge(t *testing.T, x *static.Index, label string, origin static.Origin) []static.Edge {
	t.Helper()
	_, edges := labelled(x, label+"\n")
	if len(edges) == 0 {
		others, _ := labelled(x, strings.Fields(label)[0]+" ")
		t.Errorf("no edge %q among %q", label, others)
	}
	for _, e := range edges {
		if e.Origin != origin {
			t.Errorf("%s has origin %d, want %d", label, e.Origin, origin)
		}
	}
	return edges
}

// wantAnnotatedEdges checks the edges that the comments in testdata/calls state.
func wantAnnotatedEdges(t *testing.T, x *static.Index, withSource bool) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixture.Dir("calls"), "main.go"))
	if err != nil {
		t.Fatal(err)
	}
	origins := map[string]static.Origin{"calls": static.FromBinary}
	if withSource {
		origins = map[string]static.Origin{"calls": static.FromBinary | static.FromSource}
	}
	checked := 0
	for i, line := range strings.Split(string(text), "\n") {
		_, comment, _ := strings.Cut(line, " // ")
		word, labels, _ := strings.Cut(comment, " ")
		if origins[word] == 0 {
			continue
		}
		for label := range strings.SplitSeq(labels, ", ") {
			checked++
			for _, e := range wantEdge(t, x, label, origins[word]) {
				if int(e.Line) != i+1 {
					t.Errorf("%s is at line %d, want %d", label, e.Line, i+1)
				}
			}
		}
	}
	if checked < 20 {
		t.Errorf("the fixture states only %d edges", checked)
	}
}

func function(t *testing.T, x *static.Index, name string) static.Function {
	t.Helper()
	id, ok := x.Find(name)
	if !ok {
		t.Fatalf("no function %s", name)
	}
	return x.Functions[id]
}
