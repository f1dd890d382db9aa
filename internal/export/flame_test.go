package export

import (
	"encoding/xml"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/present"
)

// svgBox is a box as an XML parser sees it.
type svgBox struct {
	Class   string `xml:"class,attr"`
	X       string `xml:"x,attr"`
	Width   string `xml:"width,attr"`
	Name    string `xml:"data-name,attr"`
	Depth   int    `xml:"data-depth,attr"`
	Nanos   int64  `xml:"data-nanos,attr"`
	Tooltip string `xml:"title"`
	Text    string `xml:"text"`
}

func readSVG(t *testing.T, data []byte) []svgBox {
	t.Helper()
	var page struct {
		Boxes []svgBox `xml:"svg>svg"`
	}
	if err := xml.Unmarshal(data, &page); err != nil {
		t.Fatal(err)
	}
	return page.Boxes
}

// svgStacks returns the microseconds of each stack, as readFolded does.
func svgStacks(boxes []svgBox) map[string]int64 {
	stacks := map[string]int64{}
	add := func(path []string, nanos int64) {
		key := strings.Join(path, ";")
		if stacks[key] += nanos / 1000; stacks[key] == 0 {
			delete(stacks, key)
		}
	}
	var path []string
	for _, b := range boxes[1:] {
		if path = path[:b.Depth-1]; len(path) > 0 {
			add(path, -b.Nanos)
		}
		if b.Class == "reason" {
			b.Name = "[" + b.Name + "]"
		}
		path = append(path, b.Name)
		add(path, b.Nanos)
	}
	return stacks
}

func TestFlameGraphIsLaidOutWithoutScripts(t *testing.T) {
	boxes := readSVG(t, export(t, checkoutProfile(), Options{Format: SVG}))
	var got []string
	for _, b := range boxes {
		got = append(got, strings.Join([]string{b.X, b.Width, strings.TrimRight(b.Class, "012"), b.Text}, " "))
	}
	want := []string{
		"0.0000% 100.0000% root all",
		"0.0000% 80.0000% wait http.(*conn).serve",
		"0.0000% 80.0000% wait main.checkout",
		"0.0000% 60.0000% wait main.pay",
		"0.0000% 60.0000% wait payment.Charge",
		"0.0000% 60.0000% reason network",
		"60.0000% 15.0000% run main.validate",
		"80.0000% 20.0000% wait main.worker",
		"80.0000% 20.0000% reason chan receive",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("boxes (-want +got):\n%s", diff)
	}
	const tooltip = "main.pay\n600.0 ms · 60% of total · 75% of parent · 100% waiting · 4 samples\n/src/shop.go:10"
	if boxes[3].Tooltip != tooltip {
		t.Errorf("tooltip = %q, want %q", boxes[3].Tooltip, tooltip)
	}
}

func TestLargeFlameGraphIsBoundedAndLosesNoTime(t *testing.T) {
	p := randomProfile(5000, 500, 30)
	addSample(p, callgraph.Wall, callgraph.Running, 10*time.Second, "main.hot", strings.Repeat("long", 1<<18))
	var want, got int64
	for i := range p.Samples {
		want += p.Samples[i].Nanos.Total()
	}
	data := export(t, p, Options{Format: SVG})
	stacks := svgStacks(readSVG(t, data))
	for stack, micros := range stacks {
		if got += 1000 * micros; micros < 0 {
			t.Fatalf("%s is narrower than its children", stack)
		}
	}
	if got != want || len(data) > 6<<20 {
		t.Errorf("%d ns in %d bytes, want %d ns in at most 6 MiB", got, len(data), want)
	}
	if stacks["main.hot;"+strings.Repeat("long", 100)[:399]+"…"] != 10e6 {
		t.Error("the widest stack is missing, or its long name was not cut")
	}
}

func TestOmittedCalleesAreNotShownAsSelfTime(t *testing.T) {
	p := &callgraph.Profile{}
	for i, name := range []string{"a", "b", "c"} {
		addSample(p, callgraph.Wall, callgraph.Running, time.Duration(i+1), "main", name)
	}
	children := buildTree(p, 3).children[0].children
	if len(children) != 2 || children[0].name != "c" || children[1].name != "[2 more]" || children[1].nanos != 3 {
		t.Errorf("main has %d children, the last %+v; want c, and a box of 3 ns for the other two", len(children), children[len(children)-1])
	}
}

func TestHostileNamesStayTextInSVG(t *testing.T) {
	all := strings.Join(hostileNames, "")
	data := export(t, hostileProfile(), Options{Format: SVG, Title: all, Subtitle: all})
	boxes := readSVG(t, data)
	if want := 1 + 2*len(hostileNames); len(boxes) != want || strings.Count(string(data), "<script") != 1 {
		t.Errorf("%d boxes and %d scripts, want %d and 1", len(boxes), strings.Count(string(data), "<script"), want)
	}
	for _, name := range hostileNames[:5] {
		if !slices.ContainsFunc(boxes, func(b svgBox) bool { return b.Name == name }) {
			t.Errorf("%q did not survive as text", name)
		}
	}
}

func TestLabelsDropDirectoriesAndTypeArguments(t *testing.T) {
	for name, want := range map[string]string{
		"main.main":                            "main.main",
		"net/http.(*conn).serve":               "http.(*conn).serve",
		"github.com/go-chi/chi/v5.(*Mux).Get":  "chi/v5.(*Mux).Get",
		"gopkg.in/yaml%2ev3.Marshal":           "yaml.v3.Marshal",
		"a.io/b.(*List[map[c.io/d.K]int]).Len": "b.(*List[...]).Len",
		"[/usr/lib/libc.so.6]":                 "[/usr/lib/libc.so.6]",
	} {
		if got := present.Label(name); got != want {
			t.Errorf("present.Label(%q) = %q, want %q", name, got, want)
		}
	}
}
