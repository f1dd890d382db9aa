package source

import (
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/static"
)

// A seenCall is a caller and its callee, as a real stack had them.
type seenCall struct{ caller, callee string }

// debuggerCommands is one round of a varied session.
const debuggerCommands = `continue
next
step
stepout
stack -full
goroutines -t 4
threads
args
locals -v
print o
print o.Prices["tea"] * 2 + float64(len(o.Items))
print %x o.Items[0:1]
whatis o.Placed
set o.ID = 7
call o.total()
vars main
regs
disassemble
step-instruction
list
frame 1 locals
funcs ^fmt
types order
sources fmt
packages
examinemem -count 32 -x &o.ID
breakpoints
condition 1 o.ID >= 0
trace main.(*order).total
toggle 1
toggle 1
config -list
help print
print nothing
`

// sampleDebugger runs dlv under the sampler, and adds the calls of its stacks to seen.
func sampleDebugger(b *testing.B, dlv, debuggee string, seen map[seenCall]bool) {
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	cmd := exec.Command(dlv, "exec", "--allow-non-terminal-interactive", "--check-go-version=false", debuggee)
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+b.TempDir(), "TERM=dumb")
	input, err := cmd.StdinPipe()
	check(err)
	output, err := cmd.StdoutPipe()
	check(err)
	fixture.Background(b, cmd)
	p, err := process.Open(cmd.Process.Pid)
	check(err)
	defer p.Close()
	image, err := p.Image()
	check(err)
	defer image.Close()
	layout, err := goruntime.ReadLayout(image.Binary)
	check(err)
	s, err := sampler.Start(image, sampler.Options{Layout: layout, CPUHz: sampler.MaxHz, WallHz: 199})
	check(err)
	defer s.Close()
	round := strings.Repeat(debuggerCommands, 6)
	_, err = io.WriteString(input, "break main.settle\n"+round+"restart\n"+round+"exit\n")
	check(err)
	check(input.Close())
	_, err = io.Copy(io.Discard, output)
	check(err)
	check(s.Stop())
	profile, err := s.Flush()
	check(err)
	for _, stack := range profile.Stacks {
		for i := 1; i < len(stack); i++ {
			addSeen(seen, profile.Frames[stack[i-1]], profile.Frames[stack[i]])
		}
	}
}

// stackSwitches are the functions after which a stack goes on with code that they
// did not call, or that nothing calls: the kernel and the scheduler put them there.
var stackSwitches = []string{
	"runtime.systemstack", "runtime.systemstack_switch", "runtime.mcall", "runtime.morestack", "runtime.newstack",
	"runtime.asyncPreempt", "runtime.sigtramp", "runtime.sigpanic", "runtime.goexit",
}

// addSeen leaves out pairs with a stack switch, with a frame that has no name (the
// kernel's, the vDSO's), and with the compiler's bookkeeping, which Index omits.
func addSeen(seen map[seenCall]bool, caller, callee callgraph.Frame) {
	for _, name := range []string{caller.Function, callee.Function} {
		if strings.HasPrefix(name, "[") || slices.Contains(stackSwitches, name) || calledByCompiler(name) {
			return
		}
	}
	seen[seenCall{caller.Function, callee.Function}] = true
}

// recall returns the calls that are not in the graph, and how many of the others
// are there only as the target of an indirect call.
func recall(x *static.Index, seen map[seenCall]bool) (missing []string, indirect int) {
	for call := range seen {
		caller, _ := x.Find(call.caller)
		found, fixed := false, false
		for _, e := range x.EdgesFrom(caller) {
			if x.Functions[e.Caller].Name == call.caller && x.Functions[e.Callee].Name == call.callee {
				found, fixed = true, fixed || e.Kind == static.Direct || e.Kind == static.Inline
			}
		}
		if !found {
			missing = append(missing, call.caller+" -> "+call.callee)
		} else if !fixed {
			indirect++
		}
	}
	slices.Sort(missing)
	return missing, indirect
}

// meanTargets returns the mean number of edges from a line with an indirect call.
func meanTargets(x *static.Index) float64 {
	lines, edges := map[[2]int32]bool{}, 0
	for _, e := range x.Edges {
		if e.Kind == static.Interface || e.Kind == static.FuncValue {
			lines[[2]int32{e.Caller, e.Line}] = true
			edges++
		}
	}
	return float64(edges) / float64(len(lines))
}

// BenchmarkRecall reports the percentage of the calls seen in a running dlv that
// are in its static graph. $PROBE_TEST_DLV is a dlv whose source is at hand, or in
// $PROBE_TEST_DLV_SOURCE. With -v it lists the calls that are missing.
func BenchmarkRecall(b *testing.B) {
	dlv := os.Getenv("PROBE_TEST_DLV")
	if dlv == "" {
		b.Skip("PROBE_TEST_DLV is not set")
	}
	fixture.NeedKernel(b)
	debuggee := fixture.Build(b, "debuggee", fixture.Mode{Name: "unoptimised", Flags: []string{"-gcflags=-N -l"}})
	stripped := filepath.Join(b.TempDir(), "dlv")
	if out, err := exec.Command(fixture.Tool(b, "strip"), "-o", stripped, dlv).CombinedOutput(); err != nil {
		b.Fatalf("strip: %v: %s", err, out)
	}
	seen := map[seenCall]bool{}
	for range 3 {
		sampleDebugger(b, dlv, debuggee, seen)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(seen)), func(c seenCall) bool { return dwarf.ParseName(c.callee).Base == "EvalExpression" }) {
		b.Fatalf("dlv evaluated nothing in the %d calls that were seen", len(seen))
	}
	measure := func(path string, opts Options) func(*testing.B) {
		return func(b *testing.B) {
			var x *static.Index
			for b.Loop() {
				x = analyze(b, path, opts)
			}
			if !opts.NoSource && x.Build.SourceDir == "" {
				b.Fatalf("no source was analysed; set PROBE_TEST_DLV_SOURCE: %q", x.Warnings)
			}
			missing, indirect := recall(x, seen)
			if testing.Verbose() {
				b.Logf("missing:\n%s", strings.Join(missing, "\n"))
			}
			b.ReportMetric(float64(len(seen)), "seen")
			b.ReportMetric(100-100*float64(len(missing))/float64(len(seen)), "%recall")
			b.ReportMetric(100*float64(indirect)/float64(indirect+len(missing)), "%recall-indirect")
			b.ReportMetric(meanTargets(x), "targets/call")
			b.ReportMetric(float64(len(x.Edges))/float64(len(x.Functions)), "edges/function")
		}
	}
	b.Run("stripped", measure(stripped, Options{NoSource: true}))
	b.Run("source", measure(dlv, Options{SourceDir: os.Getenv("PROBE_TEST_DLV_SOURCE")}))
}

// calledByCompiler reports whether a function is one whose calls the compiler writes.
func calledByCompiler(name string) bool {
	return static.Bookkeeping(name) || static.RegistersDefer(name) || static.RunsDeferred(name) || name == "runtime.newproc"
}
