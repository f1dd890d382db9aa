package sampler

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/unwind"
)

func TestThreads(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	exe, loaded := fixture.BuildNative(t, "waitsc"), library(t, "loaded")
	for name, test := range map[string]func(*testing.T, *fixture.Program){
		"blocked before sampling show with their reasons": testOldWaits,
		"in thousands are all counted":                    testManyThreads,
		"that end free their slots":                       testBriefThreads,
		"have whole stacks or cut ones":                   testDeepThreads,
		"have kernel frames":                              testKernelFrames,
		"that are stopped say so":                         testStopped,
		"keep their names after an exit":                  testExit,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command(exe, loaded)
			// Each is pid 1 where it lives, so only the namespace tells them apart.
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
			test(t, fixture.StartCommand(t, cmd))
		})
	}
}

// waitsIn returns the waits under a function, added up.
func waitsIn(p *callgraph.Profile, function string) (sum callgraph.Wait) {
	for _, w := range p.Waits {
		if slices.Contains(names(p, w.Stack), function) {
			w.Goroutines += sum.Goroutines
			sum = w
		}
	}
	return sum
}

// threadsIn returns the mean number of threads under a function.
func threadsIn(p *callgraph.Profile, function string) float64 {
	return p.Breakdown(func(f string) bool { return f == function }).Total.Wall.Duration().Seconds() / p.Measured.Seconds()
}

// settled waits until all of a process's threads are blocked.
func settled(t *testing.T, pid int) {
	fixture.Eventually(t, "all threads are blocked", func() bool {
		return !slices.ContainsFunc(must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))), func(task os.DirEntry) bool {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/stat", pid, task.Name()))
			return strings.Contains(string(stat), ") R ")
		})
	})
}

func testOldWaits(t *testing.T, target *fixture.Program) {
	want := map[string]callgraph.State{
		"in_sleep": callgraph.Sleep, "in_deadlock": callgraph.Mutex, "in_condition": callgraph.Cond, "in_socket": callgraph.Network,
		"in_pipe": callgraph.Pipe, "in_epoll": callgraph.Poll, "in_join": threadJoin, "main": callgraph.Pipe,
	}
	if target.Greeting == "ready" {
		want["in_fault"] = pageFault
	}
	settled(t, target.PID)
	// These are the daemon's rates.
	p := gather(t, start(t, target.PID, 19, 9), func(p *callgraph.Profile) bool { return p.Measured > 2500*time.Millisecond })
	for function, state := range want {
		threads := 1
		if function == "in_deadlock" || function == "in_sleep" {
			threads = 2
		}
		w := waitsIn(p, function)
		// glibc's pthread_join jumps to a function that only its debug file names.
		if state == threadJoin && !slices.ContainsFunc(names(p, w.Stack), func(f string) bool { return strings.Contains(f, "pthread_") }) {
			state = futex
		}
		if w.State != state || w.Goroutines != threads || names(p, w.Stack)[0] == callgraph.CutFrame {
			t.Errorf("%s has %+v at %v, want %d in %q", function, w, names(p, w.Stack), threads, state)
		}
		if got := threadsIn(p, function); got < 0.8*float64(threads) || got > 1.02*float64(threads) {
			t.Errorf("%d in %s were counted as %.2f", threads, function, got)
		}
	}
	if w := waitsIn(p, "in_deadlock"); !callgraph.Classify(p, func(string) bool { return true }).Stuck(w) {
		t.Errorf("the deadlock %+v is not stuck", w)
	}
}

func testManyThreads(t *testing.T, target *fixture.Program) {
	const each = 1500
	target.Ask(t, fmt.Sprint("idle ", each), nil)
	s := start(t, target.PID, DefaultCPUHz, 199)
	target.Ask(t, fmt.Sprint("idle ", each), nil)
	gather(t, s, func(p *callgraph.Profile) bool {
		return waitsIn(p, "idle").Goroutines == 2*each && waitsIn(p, "in_deadlock").Goroutines == 2
	})
	p := gather(t, s, atLeast(20*threadsPerPass, callgraph.Wall, "idle"))
	if got := threadsIn(p, "idle"); math.Abs(got/(2*each)-1) > 0.05 {
		t.Errorf("%d threads were counted as %.0f", 2*each, got)
	}
	// Passes come at least half a period apart, but for one that makes up for a delay.
	if looks, passes := count(p, callgraph.Wall), 2*199*p.Measured.Seconds()+2; float64(looks) > threadsPerPass*passes {
		t.Errorf("%d observations in at most %.0f passes", looks, passes)
	}
}

func testBriefThreads(t *testing.T, target *fixture.Program) {
	s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
	target.Ask(t, "brief 100", nil)
	p := gather(t, s, func(*callgraph.Profile) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.threads.known) == len(must(os.ReadDir(fmt.Sprintf("/proc/%d/task", target.PID))))
	})
	if slept := threadsIn(p, "brief") * p.Measured.Seconds(); slept < 0.08 {
		t.Errorf("100 threads that sleep for 2 ms each were seen for %.3f s", slept)
	}
}

func testDeepThreads(t *testing.T, target *fixture.Program) {
	target.Ask(t, "deep 500", nil)
	target.Ask(t, "deep 2000", nil)
	target.Ask(t, "deep 5000", nil)
	type class struct {
		state       callgraph.State
		cut, begins bool
	}
	gather(t, start(t, target.PID, DefaultCPUHz, DefaultWallHz), func(p *callgraph.Profile) bool {
		seen := map[class]bool{}
		for _, s := range p.Samples {
			stack := names(p, s.Stack)
			if !slices.Contains(stack, "bottom") {
				continue
			}
			cut, begins := slices.Contains(stack, callgraph.CutFrame), slices.Contains(stack, "deep")
			depth := len(slices.DeleteFunc(slices.Clone(stack), func(f string) bool { return f != "descend" }))
			if begins == (stack[0] == callgraph.CutFrame) || !cut && depth != 500 || cut && (depth <= 500 || depth > unwind.KeptFrames) {
				t.Fatalf("%d frames of descend in state %q, cut: %v", depth, s.State, cut)
			}
			seen[class{s.State, cut, begins}] = true
		}
		// The first is whole, the second loses its middle, and the third does not fit in a copy.
		return !slices.ContainsFunc([]callgraph.State{callgraph.Running, callgraph.Sleep}, func(state callgraph.State) bool {
			return !seen[class{state, false, true}] || !seen[class{state, true, true}] || !seen[class{state, true, false}]
		})
	})
}

func testKernelFrames(t *testing.T, target *fixture.Program) {
	target.Ask(t, "kernel 0", nil)
	p := gather(t, start(t, target.PID, 997, DefaultWallHz), func(p *callgraph.Profile) bool {
		return slices.ContainsFunc(p.Frames, func(f callgraph.Frame) bool { return strings.HasSuffix(f.Function, "sys_getppid") })
	})
	for id, stack := range p.Stacks {
		all := names(p, int32(id))
		call := slices.IndexFunc(all, func(f string) bool { return strings.HasSuffix(f, "sys_getppid") })
		if call >= 0 && (p.Frames[stack[call]].Module != callgraph.KernelModule || !slices.Contains(all, "asks_kernel") ||
			!slices.ContainsFunc(stack[call-2:call], func(id int32) bool { return p.Frames[id].Module != callgraph.KernelModule })) {
			t.Errorf("the system call is not right under its caller in %v", all)
		}
	}
}

func testStopped(t *testing.T, target *fixture.Program) {
	s := start(t, target.PID, DefaultCPUHz, DefaultWallHz)
	if err := syscall.Kill(target.PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	gather(t, s, func(p *callgraph.Profile) bool { return waitsIn(p, "in_pipe").State == callgraph.Stopped })
}

func testExit(t *testing.T, target *fixture.Program) {
	s := start(t, target.PID, 997, DefaultWallHz)
	target.Ask(t, "load 150", nil)
	// Names are looked up only at the flush, when there is no process to ask.
	loaded := time.Now()
	fixture.Eventually(t, "the samples are collected", func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.drained.After(loaded)
	})
	target.Kill()
	<-s.Done()
	p := must(s.Flush())
	named, nameless := count(p, callgraph.CPU, "main", "compute_in", "loaded"), count(p, callgraph.CPU, "[unknown]")+count(p, callgraph.CPU, "[shareslib]")
	if named < 10 || nameless > 0 {
		logStacks(t, p, callgraph.CPU)
		t.Errorf("the library has its name in %d samples, and %d have none", named, nameless)
	}
}

func TestRedisStacksReachTheirFirstFrames(t *testing.T) {
	fixture.NeedKernel(t)
	p := collect(t, fixture.StartRedis(t).PID, func(p *callgraph.Profile) bool { return count(p, callgraph.CPU) >= 1000 })
	// Without their names, a thread's first frames are told by their neighbour or their file.
	for _, kind := range []callgraph.Kind{callgraph.CPU, callgraph.Wall} {
		var all, whole int64
		for _, s := range p.Samples {
			if stack := names(p, s.Stack); s.Kind == kind {
				all += s.Count
				first, second := p.Frames[p.Stacks[s.Stack][0]], stack[min(1, len(stack)-1)]
				if first.Function != callgraph.CutFrame && (strings.HasPrefix(second, "__libc_start_main") || strings.Contains(first.Module, "libc.so")) {
					whole += s.Count
				} else {
					t.Logf("%d %s %.300s", s.Count, s.State, strings.Join(stack, ";"))
				}
			}
		}
		if t.Logf("%v: %d of %d stacks are whole", kind, whole, all); whole*100 < all*99 {
			t.Fail()
		}
	}
	if n := count(p, callgraph.CPU, "main", "aeMain", "processCommand", "zaddGenericCommand"); n < 20 {
		t.Errorf("%d samples are in the command that it is sent", n)
	}
}

func TestJITCodeIsNamedBetweenNativeFrames(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	// A perf map does not tell of functions that were inlined.
	cmd := exec.Command(fixture.Tool(t, "node"), "--perf-basic-prof", "--no-turbo-inlining", fixture.Dir("jit")+"/main.js")
	cmd.Dir = t.TempDir() // for V8's log
	target := fixture.StartCommand(t, cmd)
	t.Cleanup(func() { _ = os.Remove(fmt.Sprintf("/tmp/perf-%d.map", target.PID)) })
	var all, whole int64
	gather(t, start(t, target.PID, 997, DefaultWallHz), func(p *callgraph.Profile) bool {
		all, whole = 0, 0
		for _, s := range p.Samples {
			if s.Kind == callgraph.CPU && slices.ContainsFunc(p.Stacks[s.Stack], func(id int32) bool {
				return p.Frames[id].Module == callgraph.JITModule && strings.Contains(p.Frames[id].Function, "scramble")
			}) {
				all += s.Count
				if stack := names(p, s.Stack); stack[0] != callgraph.CutFrame && slices.Contains(stack, "uv_run") {
					whole += s.Count
				}
			}
		}
		return all >= 200
	})
	if whole < all*95/100 {
		t.Errorf("%d of %d samples in the script's function reach node's event loop", whole, all)
	}
}
