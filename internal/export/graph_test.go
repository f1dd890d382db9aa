package export

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

func TestHostileNamesStayTextForGraphviz(t *testing.T) {
	names := []string{`a" ]; evil [label="x`, `<b>&amp;&lt;`, `back\l\N\`, "two\nlines", "a;b", "{x|y}"}
	g := &Graph{ServiceName: names[0]}
	for _, name := range names {
		g.Nodes, g.Edges = append(g.Nodes, Node{FunctionName: name}), append(g.Edges, Edge{Caller: names[0], Callee: name})
	}
	var source bytes.Buffer
	if err := WriteGraph(&source, g, Dot); err != nil {
		t.Fatal(err)
	}
	dot := exec.Command(fixture.Tool(t, "dot"), "-Tsvg")
	dot.Stdin = &source
	picture, err := dot.Output()
	var drawn struct {
		Texts []string `xml:"g>g>text"`
	}
	if err == nil {
		err = xml.Unmarshal(picture, &drawn)
	}
	names[3] = "two\ufffdlines"
	if err != nil || !slices.Equal(drawn.Texts, names) {
		t.Errorf("dot drew %q, %v; want %q", drawn.Texts, err, names)
	}
}

func TestHostileNamesStayTextForSpeedscope(t *testing.T) {
	p := hostileProfile()
	var file struct {
		Shared struct{ Frames []speedscopeFrame }
	}
	if err := json.Unmarshal(export(t, p, Options{Format: Speedscope}), &file); err != nil {
		t.Fatal(err)
	}
	for _, f := range p.Frames {
		if !slices.ContainsFunc(file.Shared.Frames, func(got speedscopeFrame) bool { return got.Name == functionName(&f) }) {
			t.Errorf("%q is missing", f.Function)
		}
	}
}

func TestADifferentialFlameGraphColoursWhatChanged(t *testing.T) {
	side := func(ms ...time.Duration) *callgraph.Profile {
		p := &callgraph.Profile{}
		for i, name := range []string{"main.grew", "main.shrank", "main.stayed", "main.rare"} {
			addSample(p, callgraph.Wall, callgraph.Running, ms[i]*time.Millisecond, "main.handle", name)
			p.Samples[i].Count = int64(ms[i])
		}
		return p
	}
	svg := string(export(t, side(900, 100, 500, 3), Options{Format: SVG, Baseline: side(300, 700, 510, 1)}))
	for name, class := range map[string]string{"main.grew": "more2", "main.shrank": "less2", "main.stayed": "same", "main.rare": "same", "main.handle": "same"} {
		for line := range strings.Lines(svg) {
			if strings.Contains(line, `data-name="`+name+`"`) && strings.Contains(line, `class="`+class+`"`) {
				class = ""
			}
		}
		if class != "" {
			t.Errorf("%s is not drawn as %s", name, class)
		}
	}
}
