package export

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// timesByPath sums a profile's time under each start of a stack, naively.
func timesByPath(p *callgraph.Profile) map[string]int64 {
	times := map[string]int64{}
	for _, s := range p.Samples {
		path := "all"
		times[path] += s.Nanos.Total()
		for _, frame := range p.Stacks[s.Stack] {
			path += "\n" + p.Frames[frame].Function
			times[path] += s.Nanos.Total()
		}
		if s.State != callgraph.Running {
			times[path+"\n"+string(s.State)] += s.Nanos.Total()
		}
	}
	return times
}

func TestTreeHasEachPathsTimeAtAnyZoom(t *testing.T) {
	p := randomProfile(600, 40, 8)
	old := p.Filter(func(s *callgraph.Sample) bool { return s.Stack%3 == 0 })
	want, wantOld := timesByPath(p), timesByPath(old)
	random, zoom, pathOf := rand.New(rand.NewPCG(3, 4)), "no such box", map[string]string{}
	for range 60 {
		const frames = 30
		tree, err := NewTree(p, TreeOptions{Baseline: old, Zoom: zoom, Frames: frames})
		if err != nil {
			t.Fatal(err)
		}
		var names, kept []string
		zoomDepth := 0
		for _, b := range tree.Boxes {
			symbol := tree.Symbols[b.Symbol]
			if names = append(names[:b.Depth], symbol.Name); symbol.Kind == "omitted" {
				continue
			}
			path := strings.Join(names, "\n")
			if b.Nanos != want[path] || *b.Old != wantOld[path] {
				t.Fatalf("%q has %d and had %d, want %d and %d", path, b.Nanos, *b.Old, want[path], wantOld[path])
			}
			if known, seen := pathOf[b.ID]; seen && known != path {
				t.Fatalf("the ID %s is of both %q and %q", b.ID, known, path)
			}
			if pathOf[b.ID], kept = path, append(kept, b.ID); b.ID == zoom {
				zoomDepth = b.Depth
			}
		}
		available := 0
		for path := range want {
			if strings.HasPrefix(path+"\n", pathOf[kept[zoomDepth]]+"\n") {
				available++
			}
		}
		if len(kept)-zoomDepth != min(frames, available) || pathOf[zoom] != "" && kept[zoomDepth] != zoom {
			t.Fatalf("kept %d boxes for %q, at depth %d, of %d below it", len(kept), pathOf[zoom], zoomDepth, available)
		}
		zoom = kept[random.IntN(len(kept))]
	}
}

// drawnBox gives the box of the given name, whose title begins with that.
func drawnBox(name string) string {
	return fmt.Sprintf(`[...document.querySelectorAll("#flame g")].find(g => g.querySelector("title").textContent.startsWith(%q))`, name+"\n")
}

func drawnWidth(name string) string {
	return fmt.Sprintf("Math.round(100 * (%s?.getBoundingClientRect().width ?? 0) / %s.getBoundingClientRect().width)", drawnBox(name), drawnBox("all"))
}

func TestHTMLWorksFromAFile(t *testing.T) {
	t.Parallel()
	b := fixture.StartBrowser(t)
	b.OpenFile("flame.html", export(t, checkoutProfile(), Options{Format: HTML}))
	b.Await(drawnWidth("main.pay"), 60)
	b.Expect(drawnBox("main.pay")+".classList[0] + "+drawnBox("main.validate")+".classList[0]", "waitrun")
	b.Mouse(drawnBox("main.pay"), "mouseMoved")
	b.AwaitText("#details", "600 ms · 60% of all · 75% of its caller · 100% waiting · 4 samples")
	b.Click(drawnBox("main.checkout"))
	b.Await(drawnWidth("main.pay"), 75)
	b.Expect(drawnWidth("main.worker"), 0)
	b.Reload()
	b.Await(drawnWidth("main.pay"), 75)
	b.Eval("history.back()")
	b.Await(drawnWidth("main.worker"), 20)

	// main.pay and payment.Charge below it both match, and count once.
	b.TabTo("#find")
	b.Type("Pay")
	b.AwaitText("#matched", "60% of this view")
	b.Type("(")
	b.AwaitText("#matched", "No match")
	b.TabTo("#flame")
	b.Press("ArrowUp", "ArrowUp", "ArrowDown", "ArrowRight", "Enter")
	b.Await(drawnWidth("main.worker"), 100)
	b.Press("Escape")
	b.Await(drawnWidth("main.worker"), 20)
	b.Resize(400)
	b.Await(drawnBox("all")+".getBoundingClientRect().right <= 400", true)
	b.Expect(`performance.getEntriesByType("resource").length`, 0)

	b.Resize(1200)
	slower := checkoutProfile()
	addSample(slower, callgraph.Wall, callgraph.Running, 300*time.Millisecond, "net/http.(*conn).serve", "main.checkout", "main.validate")
	b.OpenFile("diff.html", export(t, slower, Options{Format: HTML, Baseline: checkoutProfile()}))
	b.Mouse(drawnBox("main.validate"), "mouseMoved")
	b.AwaitText("#details", "450 ms · +300 ms (+200%) from 150 ms")
	b.Expect(drawnBox("main.pay")+".classList[0] + "+drawnBox("main.validate")+".classList[0]", "sameup")

	all := strings.Join(hostileNames, "") + "</title></script><!--<script>"
	b.OpenFile("hostile.html", export(t, hostileProfile(), Options{Format: HTML, Title: all, Subtitle: all}))
	b.Expect(`document.querySelectorAll("#flame g").length`, 1+2*len(hostileNames))
	for _, name := range hostileNames[:5] {
		b.Mouse(drawnBox(name), "mouseMoved")
		b.AwaitText("#details", name)
		b.AwaitText("h1", name)
	}
	b.Expect("typeof window.pwned", "undefined")
	b.Expect(`document.querySelectorAll("script, img, [onclick], [onmouseover]").length`, 2)
}
