package static

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func TestMain(m *testing.M) {
	code := m.Run()
	for _, cleanUp := range slices.Backward(cleanUps) {
		cleanUp()
	}
	os.Exit(code)
}

// A sharedBuild is a fixture that is linked and indexed once for all tests.
type sharedBuild struct {
	sync.Mutex
	path  string
	index *Index
}

var (
	sharedMutex  sync.Mutex
	sharedBuilds = map[string]*sharedBuild{}
	cleanUps     []func()
)

// lasting puts off a test's clean-ups until all tests have ended.
type lasting struct{ testing.TB }

func (lasting) Cleanup(f func()) {
	sharedMutex.Lock()
	defer sharedMutex.Unlock()
	cleanUps = append(cleanUps, f)
}

func shared(t testing.TB, program string, mode fixture.Mode) *sharedBuild {
	t.Helper()
	sharedMutex.Lock()
	key := program + " " + mode.Name
	if sharedBuilds[key] == nil {
		sharedBuilds[key] = new(sharedBuild)
	}
	b := sharedBuilds[key]
	sharedMutex.Unlock()
	b.Lock()
	defer b.Unlock()
	if b.path == "" {
		b.path = fixture.Build(lasting{t}, program, mode)
	}
	return b
}

// buildOf returns an executable that the test must not change.
func buildOf(t testing.TB, program string, mode fixture.Mode) string {
	t.Helper()
	return shared(t, program, mode).path
}

// indexOf returns an index of machine code that the test must not change.
func indexOf(t testing.TB, program string, mode fixture.Mode) *Index {
	t.Helper()
	b := shared(t, program, mode)
	b.Lock()
	defer b.Unlock()
	if b.index == nil {
		b.index = analyze(t, b.path)
	}
	return b.index
}

// writeTemp returns a file with some content.
func writeTemp(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "program")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func read(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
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
func analyze(t testing.TB, path string) *Index {
	t.Helper()
	x, err := FromMachineCode(open(t, path))
	if err != nil {
		t.Fatal(err)
	}
	wantWellFormed(t, x)
	return x
}

func wantWellFormed(t testing.TB, x *Index) {
	t.Helper()
	for i := 1; i < len(x.Functions); i++ {
		if x.Functions[i-1].Name >= x.Functions[i].Name {
			t.Fatalf("%s is repeated or out of order", x.Functions[i].Name)
		}
	}
	for i, e := range x.Edges {
		if i > 0 && CompareEdges(x.Edges[i-1], e) >= 0 {
			t.Fatalf("%s is repeated or out of order", x.label(e))
		}
		if (x.Functions[e.Caller].Flags|x.Functions[e.Callee].Flags)&Wrapper != 0 {
			t.Fatalf("%s has a wrapper at one end", x.label(e))
		}
	}
}

// label writes an edge as the comments in testdata/calls do.
func (x *Index) label(e Edge) string {
	kind := [...]string{Direct: "direct", Inline: "inline", Interface: "interface", FuncValue: "value", Go: "go", Defer: "defer"}[e.Kind]
	return fmt.Sprintf("%s %s %s", x.short(e.Caller), kind, x.short(e.Callee))
}

func (x *Index) short(id int32) string {
	return strings.TrimPrefix(dwarf.WithoutBrackets(x.Functions[id].Name), "main.")
}

// byCaller holds, for each index that has been asked, its edges by their caller's short name.
var byCaller sync.Map

// labelled returns the edges whose label starts with prefix, which is empty or starts with
// a whole name.
func (x *Index) labelled(prefix string) (labels []string, edges []Edge) {
	grouped, ok := byCaller.Load(x)
	if !ok {
		groups := map[string][]Edge{"": x.Edges}
		for id := range int32(len(x.Functions)) {
			name := x.short(id)
			groups[name] = append(groups[name], x.EdgesFrom(id)...)
		}
		grouped, _ = byCaller.LoadOrStore(x, groups)
	}
	caller, _, _ := strings.Cut(prefix, " ")
	for _, e := range grouped.(map[string][]Edge)[caller] {
		if label := x.label(e); strings.HasPrefix(label+"\n", prefix) {
			labels, edges = append(labels, label), append(edges, e)
		}
	}
	return labels, edges
}

func wantLabels(t *testing.T, x *Index, prefix string, want ...string) {
	t.Helper()
	if got, _ := x.labelled(prefix); !slices.Equal(got, want) {
		t.Errorf("edges that start with %q: got %q, want %q", prefix, got, want)
	}
}

func wantEdge(t *testing.T, x *Index, label string, origin Origin) []Edge {
	t.Helper()
	_, edges := x.labelled(label + "\n")
	if len(edges) == 0 {
		others, _ := x.labelled(strings.Fields(label)[0] + " ")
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
func wantAnnotatedEdges(t *testing.T, x *Index) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(fixture.Dir("calls"), "main.go"))
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for i, line := range strings.Split(string(text), "\n") {
		_, comment, _ := strings.Cut(line, " // ")
		word, labels, _ := strings.Cut(comment, " ")
		if word != "calls" {
			continue
		}
		for label := range strings.SplitSeq(labels, ", ") {
			checked++
			for _, e := range wantEdge(t, x, label, FromBinary) {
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
