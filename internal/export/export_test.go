package export

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
)

var allFormats = []Format{SVG, Pprof, Folded, Speedscope}

// addSample adds a sample with frames of its own, so that exports must merge.
func addSample(p *callgraph.Profile, kind callgraph.Kind, state callgraph.State, d time.Duration, names ...string) {
	var stack []int32
	for _, name := range names {
		stack = append(stack, int32(len(p.Frames)))
		p.Frames = append(p.Frames, callgraph.Frame{Function: name, File: "/src/shop.go", StartLine: 10, Line: 11 + len(p.Stacks)})
	}
	p.Samples = append(p.Samples, callgraph.Sample{
		Kind: kind, State: state, Stack: int32(len(p.Stacks)), Count: 2,
		Nanos: callgraph.Folds{0: int64(d / 4), 7: int64(d - d/4)},
	})
	p.Stacks = append(p.Stacks, stack)
}

// checkoutProfile has one second of wall time, and 70 ms of CPU time.
func checkoutProfile() *callgraph.Profile {
	const ms, serve = time.Millisecond, "net/http.(*conn).serve"
	p := &callgraph.Profile{}
	addSample(p, callgraph.Wall, "network", 400*ms, serve, "main.checkout", "main.pay", "example.com/shop/payment.Charge")
	addSample(p, callgraph.Wall, "network", 200*ms, serve, "main.checkout", "main.pay", "example.com/shop/payment.Charge")
	addSample(p, callgraph.Wall, callgraph.Running, 150*ms, serve, "main.checkout", "main.validate")
	addSample(p, callgraph.Wall, callgraph.Running, 50*ms, serve, "main.checkout")
	addSample(p, callgraph.Wall, "chan receive", 200*ms, "main.worker")
	addSample(p, callgraph.CPU, callgraph.Running, 70*ms, serve, "main.checkout", "main.validate")
	return p
}

// randomProfile has the given number of distinct wall stacks.
func randomProfile(stacks, functions, depth int) *callgraph.Profile {
	random := rand.New(rand.NewPCG(1, 2))
	p := &callgraph.Profile{}
	for i := range 2 * functions {
		p.Frames = append(p.Frames, callgraph.Frame{
			Function: fmt.Sprintf("example.com/app/pkg%d.(*Type).Method%d", i/2%7, i/2), File: "/src/app.go",
			Line: i + 1, Inlined: i%5 == 0, Address: uint64(0x401000 + 16*i),
		})
	}
	states := []callgraph.State{callgraph.Running, callgraph.Network, callgraph.Mutex}
	for seen := map[string]bool{}; len(p.Stacks) < stacks; {
		stack := make([]int32, 1+random.IntN(2*depth))
		for i := range stack {
			// Real stacks share their outer frames.
			stack[i] = random.Int32N(int32(min(2+i*i/8, len(p.Frames))))
		}
		if key := fmt.Sprint(stack); !seen[key] {
			seen[key] = true
			s := callgraph.Sample{Stack: int32(len(p.Stacks)), State: states[random.IntN(len(states))], Count: 1}
			s.Nanos[random.IntN(callgraph.NumFolds)] = 1000 * (1 + random.Int64N(1e5))
			p.Samples, p.Stacks = append(p.Samples, s), append(p.Stacks, stack)
		}
	}
	return p
}

var hostileNames = []string{
	`</text></svg><script>window.pwned=1</script>`,
	`]]><script>window.pwned=1</script><![CDATA[`,
	`" onmouseover="window.pwned=1" x='`,
	`' onclick='window.pwned=1`,
	`<img xmlns="http://www.w3.org/1999/xhtml" src="" onerror="window.pwned=1"/>`,
	"a;b 1\nc;d 2\r\n",
	"\x1b]0;title\a\x1b[2J\x00\u009b",
	"\xff\xc0\xed\xa0\x80\ufffe\uffff\u2028\u202e",
	"&amp;&#0;{{.Script}}",
	"][/",
	"",
}

// hostileProfile puts each hostile name everywhere that a target's text goes.
func hostileProfile() *callgraph.Profile {
	p := &callgraph.Profile{}
	for i, name := range hostileNames {
		addSample(p, callgraph.Wall, callgraph.State("x"+name), time.Second, name)
		p.Frames[i].File = name
	}
	return p
}

func export(t testing.TB, p *callgraph.Profile, opts Options) []byte {
	t.Helper()
	var out bytes.Buffer
	if err := Write(&out, p, opts); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// readFolded returns the microseconds of each stack.
func readFolded(t *testing.T, data []byte) map[string]int64 {
	t.Helper()
	stacks := map[string]int64{}
	for line := range strings.Lines(string(data)) {
		space := strings.LastIndexByte(line, ' ')
		micros, err := strconv.ParseInt(strings.TrimSpace(line[space+1:]), 10, 64)
		if err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		stacks[line[:space]] += micros
	}
	return stacks
}

func TestFormatsAreKnownByNameAndExtension(t *testing.T) {
	for path, want := range map[string]Format{
		"a.svg": SVG, "dir.pb/A.SVG": SVG, "cpu.pprof": Pprof, "cpu.pb.gz": Pprof, "a.folded": Folded,
		"default.pgo": Pprof, "a.speedscope.json": Speedscope, "a.json": JSON, "a.gv": Dot, "a.html": HTML,
		"a.svg.gz": "", "a.gz": "", "svg": "", "a.svg/b": "", "": "",
	} {
		if got, ok := FormatFor(path); got != want || ok != (want != "") {
			t.Errorf("FormatFor(%q) = %q, %v, want %q", path, got, ok, want)
		}
	}
	for _, want := range allFormats {
		if got, err := ParseFormat(string(want)); got != want || err != nil {
			t.Errorf("ParseFormat(%q) = %q, %v", want, got, err)
		}
	}
	if _, err := ParseFormat("png"); err == nil || !strings.Contains(err.Error(), "svg, html, pprof, folded, speedscope, dot, json or parquet") {
		t.Errorf("ParseFormat(png) = %v, want an error that lists the formats", err)
	}
}

func TestRefusedExportWritesNothing(t *testing.T) {
	damaged, endless := checkoutProfile(), checkoutProfile()
	damaged.Stacks[0][0] = 999
	addSample(endless, callgraph.CPU, callgraph.Running, math.MaxInt64, "main.spin")
	for want, p := range map[string]*callgraph.Profile{
		"no cpu samples": hostileProfile(), "damaged": damaged, "shorter period": endless,
	} {
		for _, format := range allFormats {
			var out bytes.Buffer
			err := Write(&out, p, Options{Format: format, Kind: callgraph.CPU})
			if err == nil || !strings.Contains(err.Error(), want) || out.Len() > 0 {
				t.Errorf("%s: wrote %d bytes with error %v, want none and %q", format, out.Len(), err, want)
			}
		}
	}
}

func TestWriteErrorsAreReturned(t *testing.T) {
	reader, writer := io.Pipe()
	reader.Close()
	for _, format := range allFormats {
		if err := Write(writer, checkoutProfile(), Options{Format: format}); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: error = %v, want that of the writer", format, err)
		}
	}
}

func TestFoldedMergesCallSitesAndKeepsOneKind(t *testing.T) {
	for kind, want := range map[callgraph.Kind]string{
		callgraph.Wall: `main.worker;[chan receive] 200000
net/http.(*conn).serve;main.checkout 50000
net/http.(*conn).serve;main.checkout;main.pay;example.com/shop/payment.Charge;[network] 600000
net/http.(*conn).serve;main.checkout;main.validate 150000
`,
		callgraph.CPU: "net/http.(*conn).serve;main.checkout;main.validate 70000\n",
	} {
		if diff := cmp.Diff(want, string(export(t, checkoutProfile(), Options{Format: Folded, Kind: kind}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", kind, diff)
		}
	}
}

func TestHostileNamesCannotBreakFoldedLines(t *testing.T) {
	stacks := readFolded(t, export(t, hostileProfile(), Options{Format: Folded}))
	if len(stacks) != len(hostileNames) {
		t.Errorf("%d stacks, want %d", len(stacks), len(hostileNames))
	}
	for stack, micros := range stacks {
		if micros != 1e6 || strings.Count(stack, ";") != 1 || strings.ContainsAny(stack, "\x00\a\x1b\r\u009b\u2028\u202e") || strings.ToValidUTF8(stack, "") != stack {
			t.Errorf("broken line: %q %d", stack, micros)
		}
	}
}

func BenchmarkWrite100000Stacks(b *testing.B) {
	p := randomProfile(100_000, 5000, 30)
	for _, format := range allFormats {
		b.Run(string(format), func(b *testing.B) {
			var size int
			for b.Loop() {
				size = len(export(b, p, Options{Format: format}))
			}
			b.ReportMetric(float64(size)/1e6, "MB")
		})
	}
}
