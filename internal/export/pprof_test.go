package export

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/pprof/profile"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// pprofTop returns the cumulative microseconds that go tool pprof reports for
// each function.
func pprofTop(t *testing.T, data []byte, flags ...string) map[string]int64 {
	t.Helper()
	path := filepath.Join(t.TempDir(), "profile.pb.gz")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	args := append([]string{"tool", "pprof", "-top", "-unit=us", "-nodefraction=0"}, flags...)
	output, err := exec.Command(fixture.Tool(t, "go"), append(args, path)...).CombinedOutput()
	if err != nil {
		t.Fatalf("go tool pprof: %v\n%s", err, output)
	}
	_, table, _ := strings.Cut(string(output), "cum%\n")
	cumulative := map[string]int64{}
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		micros, err := strconv.ParseInt(strings.TrimSuffix(columns[3], "us"), 10, 64)
		if err != nil {
			t.Fatalf("line %q: %v", line, err)
		}
		cumulative[columns[5]] += micros
	}
	return cumulative
}

// cumulativeTimes counts each stack once for each name in it.
func cumulativeTimes(stacks map[string]int64) map[string]int64 {
	times := map[string]int64{}
	for stack, micros := range stacks {
		seen := map[string]bool{}
		for name := range strings.SplitSeq(stack, ";") {
			if !seen[name] && !strings.HasPrefix(name, "[") {
				times[name] += micros
			}
			seen[name] = true
		}
	}
	return times
}

func TestGoToolPprofAgreesWithFoldedAndSVG(t *testing.T) {
	t.Parallel()
	p := randomProfile(200, 40, 12)
	addSample(p, callgraph.Wall, callgraph.Running, time.Second, "main.(*Queue[go.shape.int]).push", "main.(*T).Map[go.shape.int]")
	addSample(p, callgraph.CPU, callgraph.Running, time.Second, "main.onlyInCPU")
	folded := readFolded(t, export(t, p, Options{Format: Folded}))
	if diff := cmp.Diff(folded, svgStacks(readSVG(t, export(t, p, Options{Format: SVG})))); diff != "" {
		t.Errorf("stacks (-folded +svg):\n%s", diff)
	}
	data := export(t, p, Options{Format: Pprof})
	if diff := cmp.Diff(cumulativeTimes(folded), pprofTop(t, data)); diff != "" {
		t.Errorf("cumulative times (-folded +pprof):\n%s", diff)
	}

	for stack := range folded {
		if !strings.HasSuffix(stack, ";[mutex]") {
			delete(folded, stack)
		}
	}
	if diff := cmp.Diff(cumulativeTimes(folded), pprofTop(t, data, "-tagfocus=wait_reason=mutex")); diff != "" {
		t.Errorf("times waiting for a mutex (-folded +pprof):\n%s", diff)
	}
}

func TestPprofKeepsInliningAndTheBuild(t *testing.T) {
	t.Parallel()
	p := &callgraph.Profile{
		From: time.Unix(1700000000, 0), Measured: 10 * time.Second,
		Frames: []callgraph.Frame{
			{Function: callgraph.CutFrame},
			{Function: "main.outer", File: "a.go", Line: 12, StartLine: 10, Address: 0x401020},
			{Function: "main.inner", File: "b.go", Line: 7, StartLine: 5, Address: 0x401020, Inlined: true},
			{Function: "main.leaf", File: "b.go", Line: 31, StartLine: 30, Address: 0x402000, ModuleID: "abc123"},
			{Function: "read", Address: 0x1100, Module: "/lib/libc.so.6", ModuleID: "def456"},
		},
		Stacks: [][]int32{{0, 1, 2, 3}, {4}},
		Samples: []callgraph.Sample{
			{Kind: callgraph.CPU, State: callgraph.Running, Count: 3, Nanos: callgraph.Folds{10, 20}},
			{Kind: callgraph.CPU, Stack: 1, State: callgraph.Running, Count: 1, Nanos: callgraph.Folds{5}, Label: callgraph.Label{Endpoint: "GET /a"}},
		},
	}
	got, err := profile.ParseData(export(t, p, Options{Format: Pprof, Kind: callgraph.CPU, Executable: "/bin/shop"}))
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(got.String()), " ")
	for _, want := range []string{
		"samples/count cpu/nanoseconds[dflt] 3 30: 1 2 3 1 5: 4 endpoint:[GET /a] Locations",
		"4: 0x1100 M=2 read",
		"/lib/libc.so.6 def456",
		"1: 0x402000 M=1 main.leaf b.go:31:0 s=30",
		"2: 0x401020 M=1 main.inner b.go:7:0 s=5() main.outer a.go:12:0 s=10",
		"3: 0x0 [cut]",
		"/bin/shop abc123",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("profile lacks %q:\n%s", want, got)
		}
	}
	if got.TimeNanos != 1700000000e9 || got.DurationNanos != 10e9 {
		t.Errorf("time %d and duration %d are wrong", got.TimeNanos, got.DurationNanos)
	}
}
