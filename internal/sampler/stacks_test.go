package sampler

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/unwind"
)

var oldAndNew = []fixture.Mode{fixture.Stripped, fixture.Distro.On("1.19")}

func TestCPUStacksReachTheUsersFunction(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		exe := fixture.Build(t, "stacks", mode)
		for _, c := range []struct {
			name, kind, inner string
			callers           []string
		}{
			{"frameless leaf", "leaf", "main.frameless", []string{"main.framed", "main.callsLeaves"}},
			{"prologue", "leaf", "main.framed", []string{"main.callsLeaves"}},
			{"vDSO", "clock", "[vdso]", []string{"time.Now", "main.readsClock"}},
			{"systemstack", "system", "runtime.systemstack", []string{"runtime.Callers", "main.usesSystemStack"}},
			{"morestack", "grow", "runtime.copystack", []string{"main.descend", "main.grower"}},
			{"new threads", "threads", "main.onNewThread", nil},
		} {
			t.Run(c.name, func(t *testing.T) {
				p := collect(t, fixture.Start(t, exe, c.kind).PID, atLeast(100, callgraph.CPU, c.inner))
				all, whole := count(p, callgraph.CPU, c.inner), count(p, callgraph.CPU, append(c.callers, c.inner)...)
				// The scheduler itself reads the clock and uses the system stack now and then,
				// and under emulation often. Those stacks are whole without a user's function.
				all -= count(p, callgraph.CPU, "runtime.sysmon", c.inner) + count(p, callgraph.CPU, "runtime.goschedImpl", c.inner)
				if whole < all*95/100 {
					logStacks(t, p, callgraph.CPU)
					t.Errorf("%d of %d samples in %s reach %v", whole, all, c.inner, c.callers)
				}
			})
		}
	})
}

func TestStacksCrossCgoBothWays(t *testing.T) {
	eachMode(t, []fixture.Mode{fixture.External, fixture.Distro.On("1.19")}, func(t *testing.T, mode fixture.Mode) {
		p := collect(t, fixture.Start(t, fixture.Build(t, "stackscgo", mode)).PID, func(p *callgraph.Profile) bool {
			return count(p, callgraph.CPU, "main.calledBack") >= 100 && count(p, callgraph.CPU, "main.callsC", "runtime.cgocall") >= 100
		})
		if all, whole := count(p, callgraph.CPU, "main.calledBack"), count(p, callgraph.CPU, "main.calledBack", "main.callsBack"); whole != all {
			logStacks(t, p, callgraph.CPU)
			t.Errorf("%d of %d samples in the callback reach the Go caller", whole, all)
		}
		checkStacks(t, p, callgraph.CPU, "main.calledBack", "main.callsBack", "runtime.asmcgocall", "crosscall2", "main.calledBack")
		inC := p.Breakdown(func(f string) bool { return f == "main.callsC" }).Total
		if cpu, _, _ := inC.Split(); cpu < 10 {
			t.Errorf("C code that only computes was on a CPU for %.0f%% of its time", cpu)
		}
		if mode.Name == "external" && count(p, callgraph.CPU, "main.callsC", "burn_in_c") < 90 {
			logStacks(t, p, callgraph.CPU)
			t.Error("the C function is not named")
		}
	})
}

// The runtime preempts by SIGURG, and ignores one that it did not ask for.
func TestSignalHandlersLeaveNoFunctionWithoutItsCallers(t *testing.T) {
	fixture.NeedKernel(t)
	pid := fixture.Start(t, fixture.Build(t, "stackscgo", fixture.External)).PID
	p := collect(t, pid, func(p *callgraph.Profile) bool {
		for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
			for range 2000 {
				_ = syscall.Tgkill(pid, must(strconv.Atoi(thread.Name())), syscall.SIGURG)
			}
		}
		return count(p, callgraph.CPU, "runtime.cgoSigtramp")-count(p, callgraph.CPU, "runtime.cgoSigtramp", "main.callsC") >= 20
	})
	if all, whole := count(p, callgraph.CPU, "main.calledBack"), count(p, callgraph.CPU, "main.calledBack", "main.callsBack"); whole != all || all == 0 {
		logStacks(t, p, callgraph.CPU)
		t.Errorf("%d of %d samples in the callback reach the Go caller", whole, all)
	}
}

func TestDeepStackIsWholeAndDeeperKeepsBothEnds(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	exe := fixture.Build(t, "stacks", fixture.Stripped)
	for _, c := range []struct {
		kind, bottom string
		sampler      callgraph.Kind
		cut          bool
	}{
		{"deep", "main.burn", callgraph.CPU, false},
		{"deepwait", "main.park", callgraph.Wall, false},
		{"deeper", "main.burn", callgraph.CPU, true},
		{"deeper", "main.burn", callgraph.Wall, true},
		{"deeperwait", "main.park", callgraph.Wall, true},
		{"narrow", "main.burn", callgraph.CPU, true},
		{"narrowwait", "main.park", callgraph.Wall, true},
	} {
		t.Run(c.kind+"/"+c.sampler.String(), func(t *testing.T) {
			p := collect(t, fixture.Start(t, exe, c.kind).PID, atLeast(20, c.sampler, c.bottom))
			for _, s := range p.Samples {
				stack := names(p, s.Stack)
				if s.Kind != c.sampler || !slices.Contains(stack, c.bottom) {
					continue
				}
				cut := slices.Contains(stack, callgraph.CutFrame)
				if first := slices.IndexFunc(stack, func(f string) bool { return strings.HasSuffix(f, "escend") }); first != 1 || !strings.Contains(stack[0], "func") {
					t.Errorf("the stack begins with %v", stack[:3])
				}
				depth := len(slices.DeleteFunc(stack, func(f string) bool { return !strings.HasSuffix(f, "escend") }))
				if cut != c.cut || !cut && depth != 500 || cut && (depth <= 500 || depth > unwind.KeptFrames) {
					t.Errorf("%d frames of main.descend, cut: %v", depth, cut)
				}
			}
		})
	}
}

func TestWallStackMatchesRuntimeCallers(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		target := fixture.Start(t, fixture.Build(t, "stacks", mode), "inline")
		var want []string
		target.Ask(t, "", &want)
		want = want[:len(want)-1] // runtime.goexit
		slices.Reverse(want)

		p := collect(t, target.PID, atLeast(1, callgraph.Wall, "main.park"))
		stack := p.Stacks[p.Focus(func(f string) bool { return f == "main.park" }).Samples[0].Stack]
		var got []string
		inlined := 0
		for _, id := range stack[:len(want)] {
			f := p.Frames[id]
			got = append(got, fmt.Sprintf("%s %s:%d", f.Function, f.File, f.Line))
			if f.Inlined {
				inlined++
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || inlined != 2 {
			t.Errorf("%d inlined frames, want 2; -runtime +probe:\n%s", inlined, diff)
		}
	})
}

// Its clocks interrupt every core 20,000 times a second, so it runs alone.
func TestEverySampleIsKeptOrCountedAsLost(t *testing.T) {
	fixture.Slow(t)
	fixture.NeedKernel(t)
	s := start(t, fixture.Start(t, fixture.Build(t, "stacks", fixture.Stripped), "many").PID, MaxHz, 199)
	// Far past the product's limit, to reach 50,000 stacks in seconds.
	s.mu.Lock()
	s.cpu.stopClocks()
	s.cpu.period /= 20
	if err := s.cpu.openClocks(); err != nil {
		t.Fatal(err)
	}
	// Meanwhile nothing drains the buffer, so it must overflow.
	fixture.Eventually(t, "samples are lost", func() bool {
		_, lost, _ := s.cpu.counts()
		return lost > 0
	})
	s.mu.Unlock()

	fixture.Eventually(t, "50,000 stacks are distinct", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.aggregator.touched) > 52_000
	})
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	p, stats := must(s.Flush()), must(s.Stats())
	if kept := count(p, callgraph.CPU); kept+stats.Lost != stats.Taken || len(p.Stacks) < 50_000 {
		t.Errorf("kept %d in %d stacks and lost %d, of %d taken", kept, len(p.Stacks), stats.Lost, stats.Taken)
	}
}

func TestOnlyTheTargetIsSampledAlsoInANestedNamespace(t *testing.T) {
	fixture.NeedKernel(t)
	exe := fixture.Build(t, "stacks", fixture.Default)
	var target *fixture.Program
	for _, kind := range []string{"clock", "leaf"} { // each is pid 1 where it lives
		cmd := exec.Command(exe, kind)
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
		target = fixture.StartCommand(t, cmd)
	}
	p := collect(t, target.PID, atLeast(200, callgraph.CPU, "main.callsLeaves"))
	if n := count(p, callgraph.CPU, "main.readsClock"); n > 0 {
		t.Errorf("%d samples are of another process of the same binary", n)
	}
}

func TestSamplingEndsWithTheTarget(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	target := fixture.Start(t, fixture.Build(t, "stacks", fixture.Default), "leaf")
	s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
	fixture.Eventually(t, "samples are taken", func() bool { return must(s.Stats()).Taken > 10 })
	target.Kill()
	<-s.Done()
	if err := s.Stop(); err != nil {
		t.Fatal(err)
	}
	if count(must(s.Flush()), callgraph.CPU, "main.callsLeaves") == 0 {
		t.Error("the samples from before the exit are gone")
	}
}
