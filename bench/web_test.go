package bench

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// storeStacks stores distinct stacks, 30 frames deep on average, that share their outer frames.
func storeStacks(b *testing.B, path string, stacks int) {
	random, now := rand.New(rand.NewPCG(1, 2)), time.Now()
	var builder callgraph.Builder
	builder.Cover(now.Add(-time.Minute), now, time.Minute)
	var frames []int32
	for i := range 5000 {
		frames = append(frames, builder.Frame(callgraph.Frame{Function: fmt.Sprintf("example.com/app/pkg%d.(*Type).Method%d", i%7, i), File: "app.go", Line: i}))
	}
	for len(builder.Profile().Stacks) < stacks {
		stack := make([]int32, 10+random.IntN(41))
		for i := range stack {
			stack[i] = frames[100*i+int(float64(1+i/2)*random.Float64()*random.Float64())]
		}
		s := callgraph.Sample{Stack: builder.Stack(stack), State: []callgraph.State{callgraph.Running, callgraph.Mutex}[random.IntN(2)], Count: 1}
		s.Nanos[0] = 1e6 * (1 + random.Int64N(100))
		builder.Add(s)
	}
	build := static.Build{ID: "build", OwnPrefix: "example.com/app"}
	must(0, duckdb.New(duckdb.Options{Path: path}).Write(b.Context(), func(tx store.Writer) error {
		must(0, errors.Join(tx.PutService("app", build, now), tx.PutIndex(&static.Index{Build: build})))
		m := store.Measurement{Service: "app", BuildID: build.ID, Kind: "attach", From: now.Add(-time.Minute), To: now}
		_, err := tx.AddFlushes([]*store.Flush{{Measurement: m, Build: build, Sequence: 1, Periods: []store.Period{{Profile: builder.Profile()}}}})
		return err
	}))
}

// zoomTimes clicks on a box of about a twentieth of the graph. It gives the
// milliseconds until that has been painted, and until no more detail is awaited.
const zoomTimes = `(async () => {
	const painted = () => new Promise(done => requestAnimationFrame(() => setTimeout(done)));
	const graph = document.getElementById("flame"), before = graph.firstChild;
	const off = g => Math.abs(g.getAttribute("width") - graph.clientWidth / 20);
	const box = [...graph.querySelectorAll("g:not(.omitted)")].sort((a, b) => off(a) - off(b))[0], start = performance.now();
	box.dispatchEvent(new MouseEvent("click"));
	do await painted(); while (graph.firstChild === before);
	const first = performance.now() - start;
	while (document.querySelector("[data-refining]")) await painted();
	return [first, performance.now() - start];
})()`

// BenchmarkFlameGraph times the page and the HTML export in Chromium, on 100,000 distinct stacks.
func BenchmarkFlameGraph(b *testing.B) {
	p := buildProbe(b)
	storeStacks(b, p.db, 100_000)
	measure := func(b *testing.B, url string) {
		var draws, zooms, details []float64
		browser := fixture.StartBrowser(b)
		for range 3 {
			browser.Open("about:blank")
			browser.Open(url)
			browser.Await(`document.querySelectorAll("#flame g").length > 100`, true)
			draws = append(draws, browser.Eval("new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))").(float64))
			for range 2 {
				times := browser.Eval(zoomTimes).([]any)
				zooms, details = append(zooms, times[0].(float64)), append(details, times[1].(float64))
			}
		}
		b.ReportMetric(median(draws), "ms-to-draw")
		b.ReportMetric(median(zooms), "ms-to-zoom")
		b.ReportMetric(median(details), "ms-to-detail")
	}
	b.Run("page", func(b *testing.B) {
		cmd := p.command("ui")
		output := bufio.NewReader(must(cmd.StdoutPipe()))
		fixture.Background(b, cmd)
		measure(b, strings.Replace(strings.TrimSpace(must(output.ReadString('\n'))), "#", "#/flame?", 1))
	})
	for _, format := range []string{"svg", "pprof", "folded", "speedscope", "dot", "json", "parquet"} {
		b.Run(format, func(b *testing.B) {
			took := run(b, p.command("export", "--format", format, "-o", filepath.Join(b.TempDir(), "out")))
			b.ReportMetric(took.cpu.Seconds()*1000, "cpu-ms-to-export")
			b.ReportMetric(took.wall.Seconds()*1000, "ms-to-export")
		})
	}
	b.Run("html", func(b *testing.B) {
		path, start := filepath.Join(b.TempDir(), "flame.html"), time.Now()
		cmd := p.command("export", "-o", path)
		must(0, cmd.Run())
		b.ReportMetric((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()*1000, "cpu-ms-to-export")
		b.ReportMetric(time.Since(start).Seconds()*1000, "ms-to-export")
		measure(b, "file://"+path)
	})
}
