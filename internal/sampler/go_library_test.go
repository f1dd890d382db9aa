package sampler

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

func builtAs(buildmode string, flags ...string) fixture.Mode {
	return fixture.Mode{Name: buildmode, Flags: append(flags, "-buildmode="+buildmode), Env: fixture.External.Env}
}

// checkStacks compares the stacks that hold a function with the functions that they
// must have, in order. One in twenty may be caught on its way in or out.
func checkStacks(t *testing.T, p *callgraph.Profile, kind callgraph.Kind, function string, want ...string) {
	t.Helper()
	var all, right int64
	for _, s := range p.Samples {
		stack, rest := names(p, s.Stack), want
		if s.Kind != kind || !slices.Contains(stack, function) {
			continue
		}
		for _, f := range stack {
			if len(rest) > 0 && strings.HasSuffix(f, rest[0]) {
				rest = rest[1:]
			}
		}
		if all += s.Count; len(rest) == 0 && !slices.Contains(stack, callgraph.CutFrame) {
			right += s.Count
		}
	}
	if all == 0 || right < all*95/100-1 {
		logStacks(t, p, kind)
		t.Errorf("%d of %d %v samples in %s go through %v", right, all, kind, function, want)
	}
}

// wallHz gives these tests enough passes in four seconds.
const wallHz = 149

func stateOf(p *callgraph.Profile, function string) callgraph.State {
	_, state, _ := p.Breakdown(func(f string) bool { return f == function }).Total.Split()
	return state
}

func TestStacksGoThroughAPluginThatIsLoadedLater(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	extension := fixture.Build(t, "plugins/extension", builtAs("plugin", "-ldflags=-s -w"))
	target := fixture.Start(t, fixture.Build(t, "plugins", builtAs("exe")))
	s := start(t, target.PID, 499, wallHz)
	target.Ask(t, extension, nil)
	p := checkJob(t, target, s, wallHz)
	checkStacks(t, p, callgraph.Wall, "main.there", "main.job", "extension.Wait", "extension.rest", "time.Sleep")
	if state := stateOf(p, "main.there"); state != callgraph.Sleep {
		t.Errorf("the sleep in the plugin is %q", state)
	}
	checkStacks(t, p, callgraph.CPU, "example.com/fixtures/plugins/extension.Compute", "main.computes", "extension.Compute")

	// The target has no more use for the file's header, but without it nobody can read its tables.
	file := must(os.OpenFile(extension, os.O_WRONLY, 0))
	defer file.Close()
	must(file.WriteString("gone"))
	p = collect(t, target.PID, atLeast(200, callgraph.Wall, callgraph.CutFrame))
	asleep := p.Filter(func(s *callgraph.Sample) bool {
		return s.State == callgraph.Sleep && names(p, s.Stack)[0] == "main.main.func1"
	})
	if n := threadsIn(asleep, callgraph.CutFrame); n < 0.5 {
		logStacks(t, p, callgraph.Wall)
		t.Errorf("%.2f goroutines sleep under code without tables, of 0.9", n)
	}
}

func TestStacksGoFromCIntoAGoLibrary(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	host, library := fixture.BuildNative(t, "hostc"), fixture.Build(t, "hostc/guest", builtAs("c-shared", "-ldflags=-s -w"))
	archive := fixture.Build(t, "hostc/guest", builtAs("c-archive"))
	var group sync.WaitGroup
	defer group.Wait()
	for name, exe := range map[string]string{
		"loaded before": host, "loaded later": host,
		"archive": fixture.BuildNative(t, "hostc", "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"),
	} {
		runAtOnce(t, &group, name, func(t *testing.T) {
			target := fixture.Start(t, exe)
			if name != "loaded later" {
				target.Ask(t, library, nil)
			}
			s := start(t, target.PID, 499, wallHz)
			if name == "loaded later" {
				target.Ask(t, library, nil)
			}
			gather(t, s, atLeast(1, callgraph.Wall, "main.background"))
			p := checkJob(t, target, s, wallHz)
			checkStacks(t, p, callgraph.Wall, "main.Wait", "worker", "job", "waits_in_go", "main.Wait", "time.Sleep")
			checkStacks(t, p, callgraph.CPU, "main.Compute", "worker", "job", "computes_in_go", "main.Compute")
			if state := stateOf(p, "waits_in_go"); state != callgraph.Sleep {
				t.Errorf("the sleep in Go is %q", state)
			}
			if n := count(p, callgraph.Wall, "runtime.mcall"); n > count(p, callgraph.Wall, "job")/20 {
				t.Errorf("%d samples are of threads whose goroutines were counted too", n)
			}
		})
	}
}
