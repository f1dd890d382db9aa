package uprobe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/sampler"
)

func TestEverySiteIsOnABoundaryThatObjdumpSees(t *testing.T) {
	t.Parallel()
	for _, level := range []string{"v1", "v3", "v4"} {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			exe := buildTimed(t, fixture.Mode{Name: level, Env: []string{"GOAMD64=" + level}})
			text := disassembly(t, "objdump", exe)
			bin := must(dwarf.Open(exe))
			defer bin.Close()
			funcs, sites, eligible, refused := bin.Funcs(), 0, 0, 0
			for i := range funcs {
				if refusal(bin, &funcs[i]) != nil || funcs[i].Flags&dwarf.FuncWrapper != 0 {
					continue
				}
				eligible++
				p, err := planSites(bin, &funcs[i], needs{callees: true})
				if err != nil {
					refused++
					continue
				}
				for at := range p.sites {
					sites++
					if m, _, _ := strings.Cut(text[p.insts[at].Addr], " "); slices.Contains([]string{"", "lock", "int3", "rep", "nopl", "nopw", "(bad)"}, m) {
						t.Errorf("%s has a site at %#x, where objdump sees %q", funcs[i].Name, p.insts[at].Addr, m)
					}
				}
			}
			if sites < 10_000 || refused > eligible/100 {
				t.Errorf("%d sites, and %d of %d functions refused", sites, refused, eligible)
			}
		})
	}
}

func TestUnsafeFunctionsAreRefusedAndNothingIsProbed(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	safe := x.functions("main.fib")[0]
	for name, reason := range map[string]string{
		"runtime.mallocgc":    "Go runtime",
		"main.assembly":       "assembly",
		"main.(*framed).Area": "tail jump, so it has no return to time; trace main.(*circle).Area",
	} {
		_, err := x.try(Options{}, safe, Function{Name: name, Bodies: x.image.Lookup(name)[:1]})
		if err == nil || !strings.Contains(err.Error(), reason) || x.breakpoints(safe) > 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUndecodableFunctionIsRefused(t *testing.T) {
	t.Parallel()
	exe := buildTimed(t, fixture.Default)
	bin := must(dwarf.Open(exe))
	offset, _ := bin.Offset(bin.Lookup("main.fib")[0].Entry)
	bin.Close()
	content := must(os.ReadFile(exe))
	content[offset] = 0x06 // push %es, which 64-bit mode does not have
	if err := os.WriteFile(exe, content, 0o755); err != nil {
		t.Fatal(err)
	}
	bin = must(dwarf.Open(exe))
	defer bin.Close()
	if err := Timeable(bin, bin.Lookup("main.fib")[0]); err == nil || !strings.Contains(err.Error(), "does not decode") {
		t.Errorf("got %v", err)
	}
}

func TestCodeThatDiffersFromTheFileIsRefused(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	fib := x.functions("main.fib")[0]
	memory := must(os.OpenFile(fmt.Sprintf("/proc/%d/mem", x.PID), os.O_WRONLY, 0))
	defer memory.Close()
	must(memory.WriteAt([]byte{0x90, 0x90, 0x90}, int64(x.image.Loaded(fib.Bodies[0].Entry))+6))
	if _, err := x.try(Options{}, fib); err == nil || !strings.Contains(err.Error(), "differs") {
		t.Errorf("got %v", err)
	}
}

func TestSessionsOnOneTargetAreLimited(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	var sessions []*Session
	for range MaxSessions {
		sessions = append(sessions, x.probe(t, Options{Budget: unlimited}, "main.fib"))
	}
	if _, err := x.try(Options{}, x.functions("main.fib")...); !errors.Is(err, ErrTooManySessions) {
		t.Fatalf("a sixth session: %v", err)
	}
	sessions[0].Close()
	sessions[0] = x.probe(t, Options{Budget: unlimited}, "main.fib")
	own := x.do(t, "fib", 10)
	for _, s := range sessions {
		checkCounts(t, finish(s)[0], allTimed(own.Counts["fib"]))
	}
}

func TestSessionEndsByItself(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	brief, long := x.probe(t, Options{Duration: 50 * time.Millisecond}, "main.fib"), x.probe(t, Options{}, "main.sleeper")
	<-brief.Done()
	if r := must(brief.Results())[0]; r.Stop.Cause != Expired || x.breakpoints(x.functions("main.fib")...) > 0 {
		t.Errorf("after its duration: %+v", r.Stop)
	}
	x.do(t, "sleep", 3)
	x.Kill()
	<-long.Done()
	r := must(long.Results())[0]
	if checkCounts(t, r, allTimed(3)); r.Stop.Cause != TargetEnded {
		t.Errorf("after the target's exit: %+v", r.Stop)
	}
}

func TestSamplingWhileTracingInventsNoCallee(t *testing.T) {
	x := launch(t, buildTimed(t, fixture.Default))
	x.probe(t, Options{Callees: true, Budget: unlimited}, "main.endsInCall", "main.frameless")
	x.do(t, "hot", 0)
	s := must(sampler.Start(x.image, sampler.Options{Layout: x.layout, CPUHz: sampler.MaxHz, WallHz: 199}))
	defer s.Close()
	var inside, cut int64
	fixture.Eventually(t, "enough samples have been taken", func() bool {
		// Nearly all fall in the traced function's traps, which profiles leave out.
		taken := must(s.Stats()).Taken
		p := must(s.Flush())
		outer := p.Breakdown(func(f string) bool { return f == "main.endsInCall" })
		for callee, seen := range outer.Callees {
			if callee != "main.frameless" && !strings.HasPrefix(callee, "runtime.") { // preemption and signals
				t.Errorf("endsInCall has %d samples in %s", seen.CPU.Count, callee)
			}
		}
		inside += outer.Total.CPU.Count
		cut += p.Breakdown(func(f string) bool { return f == callgraph.CutFrame || f == "[uprobes]" }).Total.CPU.Count
		return taken >= 1500 && inside > 0
	})
	if cut > 30 {
		t.Errorf("%d samples are in the traced function, and %d have no callers", inside, cut)
	}
}
