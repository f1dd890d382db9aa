package uprobe

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// unlimited is a budget that no test reaches. It is for the tests that check every one of
// thousands of hits within a moment. Under emulation, where a hit costs a hundred times as
// much, those would spend the burst of the default budget. All others use the default.
const unlimited = 1000

var oldAndNew = []fixture.Mode{fixture.Default, fixture.Distro.On("1.19")}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// target is a process that tests probe.
type target struct {
	*fixture.Program
	image  *process.Image
	layout *goruntime.Layout
}

func openPID(pid int) *target {
	image := must(must(process.Open(pid)).Image())
	if image.Go == nil {
		return &target{image: image}
	}
	return &target{image: image, layout: must(goruntime.ReadLayout(image.Binary))}
}

func open(t testing.TB, pid int) *target {
	x := openPID(pid)
	t.Cleanup(func() {
		x.image.Close()
		x.image.Process.Close()
	})
	return x
}

var builds sync.Map // of the bytes of an executable, by a name for how it was built

// buildOnce gives a test its own copy of a program that others need too. An emulated guest
// has no other cache of builds.
func buildOnce(t testing.TB, program, variant string, build func() string) string {
	content, ok := builds.Load(program + variant)
	if !ok {
		content = must(os.ReadFile(build()))
		builds.Store(program+variant, content)
	}
	exe := filepath.Join(fixture.PublicDir(t), program)
	// A child that is forked meanwhile would hold the file open, and keep it from running.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(exe, content.([]byte), 0o755); err != nil {
		t.Fatal(err)
	}
	return exe
}

func buildTimed(t testing.TB, mode fixture.Mode) string {
	return buildOnce(t, "timed", mode.Name, func() string { return fixture.Build(t, "timed", mode) })
}

// launch runs a build of testdata/timed.
func launch(t testing.TB, exe string) *target {
	fixture.NeedKernel(t)
	program := fixture.Start(t, exe)
	x := open(t, program.PID)
	x.Program = program
	return x
}

func eachMode(t *testing.T, modes []fixture.Mode, test func(t *testing.T, exe string)) {
	fixture.NeedKernel(t)
	for _, mode := range modes {
		t.Run(mode.Name, func(t *testing.T) { test(t, buildTimed(t, mode)) })
	}
}

// truth is what testdata/timed measured of one workload.
type truth struct {
	Counts    map[string]int64
	Clocks    fixture.Clocks
	Durations []int64
}

func (x *target) do(t testing.TB, workload string, n int) (answer truth) {
	t.Helper()
	x.Ask(t, fmt.Sprint(workload, " ", n), &answer)
	return answer
}

// functions finds functions by name; that of a generic has no brackets, and that
// of a library's follows the start of its file's name, as in "libc.so!malloc".
func (x *target) functions(names ...string) (functions []Function) {
	funcs := x.image.Funcs()
	for _, name := range names {
		f := Function{Name: name}
		if file, rest, ok := strings.Cut(name, "!"); ok {
			modules := x.image.Modules()
			f.Module = modules[slices.IndexFunc(modules, func(m *process.Module) bool { return strings.HasPrefix(filepath.Base(m.Path), file) })]
			if addr, ok := f.Module.Symbol(rest); ok {
				f.Bodies = append(f.Bodies, f.Module.FuncAt(addr))
			}
		}
		for i := range funcs {
			if dwarf.WithoutBrackets(funcs[i].Name) == name && funcs[i].Flags&dwarf.FuncWrapper == 0 {
				f.Bodies = append(f.Bodies, &funcs[i])
			}
		}
		if len(f.Bodies) == 0 {
			panic("no function " + name)
		}
		functions = append(functions, f)
	}
	return functions
}

func (x *target) try(opts Options, functions ...Function) (*Session, error) {
	opts.Layout = x.layout
	return Start(x.image, functions, opts)
}

func (x *target) probe(t testing.TB, opts Options, names ...string) *Session {
	t.Helper()
	s, err := x.try(opts, x.functions(names...)...)
	if err != nil {
		t.Fatalf("%+v", err)
	}
	t.Cleanup(s.Close)
	return s
}

func finish(s *Session) []Result {
	s.Stop(Stop{Cause: Requested})
	return must(s.Results())
}

// finishUnwound is finish once only so many calls are in flight. One that was unwound
// can pass for that until its thread or goroutine, which has answered, stops running.
func finishUnwound(t *testing.T, s *Session, inFlight int64) []Result {
	t.Helper()
	fixture.Eventually(t, "no unwound call is left in flight", func() bool {
		var n int64
		for _, r := range must(s.Results()) {
			n += r.InFlight
		}
		return n <= inFlight
	})
	return finish(s)
}

// measure times functions through one workload.
func (x *target) measure(t testing.TB, opts Options, workload string, n int, names ...string) ([]Result, truth) {
	t.Helper()
	s := x.probe(t, opts, names...)
	answer := x.do(t, workload, n)
	return finish(s), answer
}

type counts struct{ Calls, Timed, Unfinished, InFlight, Lost int64 }

func checkCounts(t *testing.T, r Result, want counts) {
	t.Helper()
	if got := (counts{r.Calls, r.Latency.Total(), r.Unfinished, r.InFlight, r.Lost}); got != want {
		t.Errorf("%s: got %+v, want %+v", r.Function, got, want)
	}
}

func allTimed(n int64) counts { return counts{Calls: n, Timed: n} }

// breakpoints returns how many bytes of the target's code differ from its file.
func (x *target) breakpoints(functions ...Function) (n int) {
	for _, f := range functions {
		for _, body := range f.Bodies {
			code := x.image.Code(body)
			running := make([]byte, len(code))
			if err := x.image.Process.Read(x.image.Loaded(body.Entry), running); err != nil {
				panic(err)
			}
			for i := range code {
				if running[i] != code[i] {
					n++
				}
			}
		}
	}
	return n
}
