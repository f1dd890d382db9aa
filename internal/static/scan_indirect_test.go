package static

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func TestStrippedBuildsShowIndirectCallsAndLiterals(t *testing.T) {
	t.Parallel()
	old := fixture.Stripped.On("1.19")
	// A program for another architecture makes the same calls as its twin that can run.
	for _, modes := range [][2]fixture.Mode{
		{fixture.Stripped, fixture.Stripped}, {fixture.Distro, fixture.Distro}, {fixture.Distro.On("1.19"), fixture.Distro.On("1.19")},
		{forArch("arm64", fixture.Stripped), fixture.Stripped}, {forArch("arm64", old), fixture.Distro.On("1.19")},
	} {
		mode := modes[0]
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			x, built := indexOf(t, "indirect", mode), buildOf(t, "indirect", modes[1])
			t.Run("calls that ran", func(t *testing.T) { wantCallsThatRan(t, x, built) })
			t.Run("no others", func(t *testing.T) { wantExactTargets(t, x) })
			t.Run("literals", func(t *testing.T) { wantLiteralsOfSource(t, x) })
		})
	}
}

// wantCallsThatRan compares the graph with what runtime.Callers showed the program.
func wantCallsThatRan(t *testing.T, x *Index, built string) {
	out, err := exec.Command(built).Output()
	if err != nil {
		t.Fatal(err)
	}
	type seenCall struct{ caller, callee string }
	edges := map[seenCall]bool{}
	for _, e := range x.Edges {
		edges[seenCall{dwarf.WithoutBrackets(x.Functions[e.Caller].Name), dwarf.WithoutBrackets(x.Functions[e.Callee].Name)}] = true
	}
	lines := strings.Split(strings.TrimSpace(dwarf.WithoutBrackets(string(out))), "\n")
	for _, line := range lines {
		if caller, callee, _ := strings.Cut(line, "\t"); caller != "runtime.goexit" && !edges[seenCall{caller, callee}] {
			t.Errorf("%s called %s, which the graph lacks", caller, callee)
		}
	}
	if len(lines) < 60 {
		t.Errorf("the program saw only %d calls", len(lines))
	}
}

func wantExactTargets(t *testing.T, x *Index) {
	for prefix, callees := range map[string][]string{
		"viaAssertion interface ":         {"(*circle).roll"},
		"viaEmbeddedInterface interface ": {"(*cube).volume"},
		"viaFuncType interface ":          {"greeterFunc.hello"},
		"greeterFunc.hello value ":        {"greet"},
		"viaClosure value ":               {"makeCounter.func1"},
		"viaMethodValue value ":           {"(*circle).grow"},
		"viaField value ":                 {"onAfter"},
		"viaVariable value ":              {"initial"},
		"viaTable value ":                 {"first", "second"},
		"viaSliceOfStructs value ":        {"start", "stop"},
		"viaMap value ":                   {"add"},
		"viaArgument value ":              {"double"},
		"viaOtherArgument value ":         {"halve"},
		"viaResult value ":                {"chosen"},
		"viaCapture.func1 value ":         {"negate"},
		"deferMethod defer ":              {"(*file).shut"},
		"deferValue defer ":               {"cleanUp"},
		"goMethod go ":                    {"(*worker).work"},
		"goValue go ":                     {"background"},
		"viaInterface interface ":         {"(*circle).area", "square.area"},
	} {
		var got []string
		labels, edges := x.labelled(prefix)
		for i, e := range edges {
			got = append(got, strings.TrimPrefix(labels[i], prefix))
			if int(e.Targets) != len(callees) {
				t.Errorf("%s is one of %d targets, want %d", labels[i], e.Targets, len(callees))
			}
		}
		if !slices.Equal(got, callees) {
			t.Errorf("%s: got %q, want %q", prefix, got, callees)
		}
	}
}

// wantLiteralsOfSource compares literals and last lines with the fixture's syntax tree.
func wantLiteralsOfSource(t *testing.T, x *Index) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, filepath.Join(fixture.Dir("indirect"), "literals.go"), nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	ofVariable := map[string][]string{}
	stringsIn := func(root ast.Node) (found []string) {
		for n := range ast.Preorder(root) {
			if literal, ok := n.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				text, _ := strconv.Unquote(literal.Value) // the parser has checked it
				found = append(found, text)
			} else if name, ok := n.(*ast.Ident); ok {
				found = append(found, ofVariable[name.Name]...)
			}
		}
		return slices.Sorted(slices.Values(found))
	}
	checked := 0
	for n := range ast.Preorder(file) {
		if v, ok := n.(*ast.ValueSpec); ok {
			ofVariable[v.Names[0].Name] = stringsIn(v)
		}
		decl, ok := n.(*ast.FuncDecl)
		if !ok || !strings.HasPrefix(decl.Name.Name, "text") {
			continue
		}
		checked++
		id, _ := x.Find("main." + decl.Name.Name)
		wantLiterals(t, x, "main."+decl.Name.Name, stringsIn(decl)...)
		// No code need belong to the closing brace.
		if got, brace := x.Functions[id].EndLine, positions.Position(decl.End()).Line; got != brace && got != brace-1 {
			t.Errorf("%s ends at line %d, and its brace is at %d", decl.Name, got, brace)
		}
	}
	if checked < 12 {
		t.Errorf("the fixture has only %d functions with literals", checked)
	}
}
