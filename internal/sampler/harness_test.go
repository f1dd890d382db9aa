package sampler

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// start samples a process until the test ends.
func start(t testing.TB, pid, cpuHz, wallHz int) *Sampler {
	t.Helper()
	return startWith(t, pid, Options{CPUHz: cpuHz, WallHz: wallHz})
}

func startWith(t testing.TB, pid int, opts Options) *Sampler {
	t.Helper()
	image := open(t, pid)
	if image.Go != nil {
		opts.Layout = must(goruntime.ReadLayout(image.Binary))
	}
	return startOn(t, image, opts)
}

func open(t testing.TB, pid int) *process.Image {
	t.Helper()
	fixture.NeedKernel(t)
	p := must(process.Open(pid))
	t.Cleanup(p.Close)
	image := must(p.Image())
	t.Cleanup(func() { image.Close() })
	return image
}

func startOn(t testing.TB, image *process.Image, opts Options) *Sampler {
	t.Helper()
	s, err := Start(image, opts)
	if err != nil {
		t.Fatalf("%+v", err)
	}
	t.Cleanup(s.Close)
	return s
}

// collect samples quickly until the profile is enough.
func collect(t *testing.T, pid int, enough func(*callgraph.Profile) bool) *callgraph.Profile {
	t.Helper()
	return gather(t, start(t, pid, 997, 199), enough)
}

// gather flushes until the profile is enough.
func gather(t *testing.T, s *Sampler, enough func(*callgraph.Profile) bool) *callgraph.Profile {
	t.Helper()
	var all callgraph.Builder
	gathered := false
	defer func() {
		if !gathered {
			for _, kind := range []callgraph.Kind{callgraph.Wall, callgraph.CPU} {
				t.Logf("the %v samples so far:", kind)
				logStacks(t, all.Profile(), kind)
			}
		}
	}()
	fixture.Eventually(t, "there are enough samples", func() bool {
		time.Sleep(100 * time.Millisecond)
		all.Append(must(s.Flush()))
		gathered = enough(all.Profile())
		return gathered
	})
	if err := all.Profile().Check(); err != nil {
		t.Fatal(err)
	}
	return all.Profile()
}

// warmUp gets past the first flush that has samples. That opens files, which holds up the passes.
func warmUp(t *testing.T, s *Sampler) {
	t.Helper()
	gather(t, s, func(p *callgraph.Profile) bool { return len(p.Samples) > 0 })
	gather(t, s, func(p *callgraph.Profile) bool { return p.Measured > 0 })
}

func names(p *callgraph.Profile, stack int32) []string {
	var out []string
	for _, id := range p.Stacks[stack] {
		out = append(out, p.Frames[id].Function)
	}
	return out
}

// count returns the number of samples of a kind that hold all the functions.
func count(p *callgraph.Profile, kind callgraph.Kind, functions ...string) (n int64) {
	for _, s := range p.Samples {
		stack := names(p, s.Stack)
		if s.Kind == kind && !slices.ContainsFunc(functions, func(f string) bool { return !slices.Contains(stack, f) }) {
			n += s.Count
		}
	}
	return n
}

func atLeast(n int64, kind callgraph.Kind, functions ...string) func(*callgraph.Profile) bool {
	return func(p *callgraph.Profile) bool { return count(p, kind, functions...) >= n }
}

func logStacks(t *testing.T, p *callgraph.Profile, kind callgraph.Kind) {
	for _, s := range p.Samples {
		if s.Kind == kind {
			t.Logf("%d %dms %s %.400s", s.Count, s.Nanos.Total()/1e6, s.State, strings.Join(names(p, s.Stack), ";"))
		}
	}
}

// A parallel test here keeps at most about one core busy, since go test runs one for each core.
// Subtests that mostly sleep would waste their turns, so they share their parent's: runAtOnce
// starts one without waiting, and the parent waits for the group.
func runAtOnce(t *testing.T, group *sync.WaitGroup, name string, test func(*testing.T)) {
	group.Go(func() { t.Run(name, test) })
}

func eachMode(t *testing.T, modes []fixture.Mode, test func(*testing.T, fixture.Mode)) {
	fixture.NeedKernel(t)
	for _, mode := range modes {
		t.Run(mode.Name, func(t *testing.T) { test(t, mode) })
	}
}
