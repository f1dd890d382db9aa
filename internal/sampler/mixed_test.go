package sampler

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

func TestCHasItsFramesUnderGoWhetherItRunsOrWaits(t *testing.T) {
	t.Parallel()
	eachMode(t, []fixture.Mode{fixture.External, fixture.External.On("1.19")}, func(t *testing.T, mode fixture.Mode) {
		t.Parallel()
		p := collect(t, fixture.Start(t, fixture.Build(t, "waitscgo", mode)).PID, func(p *callgraph.Profile) bool {
			return count(p, callgraph.Wall, "block_in_c") >= 100 && count(p, callgraph.Wall, "rest_in_c") >= 30 &&
				count(p, callgraph.Wall, "work_in_c") >= 30 && count(p, callgraph.CPU, "work_in_c") >= 100
		})
		for _, c := range []struct {
			kind    callgraph.Kind
			inner   string
			callers []string
		}{
			{callgraph.Wall, "block_in_c", []string{"main.blocks", "runtime.cgocall"}},
			{callgraph.Wall, "rest_in_c", []string{"main.alternates", "alternate_in_c"}},
			{callgraph.Wall, "work_in_c", []string{"main.alternates", "alternate_in_c"}},
			{callgraph.CPU, "work_in_c", []string{"main.alternates", "alternate_in_c"}},
		} {
			if all, whole := count(p, c.kind, c.inner), count(p, c.kind, append(c.callers, c.inner)...); whole < all*98/100 {
				t.Errorf("%d of %d %v samples in %s reach %v", whole, all, c.kind, c.inner, c.callers)
			}
		}
		if n := count(p, callgraph.Wall, "main.blocks", callgraph.CutFrame); n > 0 {
			t.Errorf("%d stacks that are blocked in C have a gap", n)
		}
		if t.Failed() {
			logStacks(t, p, callgraph.Wall)
		}
	})
}

// The thread never runs again, so nothing but a second look can mend the first reading.
func TestAnIncompleteReadingOfCFramesIsNotKept(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	cmd := exec.Command(fixture.Build(t, "waitscgo", fixture.External))
	cmd.Env = append(os.Environ(), "GODEBUG=asyncpreemptoff=1") // a signal would make it return
	pid := fixture.StartCommand(t, cmd).PID
	isWhole := func(p *callgraph.Profile) bool {
		return count(p, callgraph.Wall, "main.blocks", "block_in_c") > count(p, callgraph.Wall, "main.blocks", "block_in_c", callgraph.CutFrame)
	}

	first := start(t, pid, DefaultCPUHz, 199)
	gather(t, first, isWhole)
	if err := first.Stop(); err != nil {
		t.Fatal(err)
	}
	var sp int64
	for _, thread := range first.goroutines.cgo.byM {
		if slices.ContainsFunc(thread.pcs, func(pc process.Addr) bool {
			return slices.Contains(first.goroutines.code.functionsAt(pc), "block_in_c")
		}) {
			sp = int64(must(first.tasks.inspect(thread.task)).Sp)
		}
	}

	// Its return addresses lead nowhere for a while.
	memory := must(os.OpenFile(fmt.Sprintf("/proc/%d/mem", pid), os.O_RDWR, 0))
	defer memory.Close()
	frames := make([]byte, 256)
	must(memory.ReadAt(frames, sp))
	must(memory.WriteAt(bytes.Repeat([]byte{1}, len(frames)), sp))
	s := start(t, pid, DefaultCPUHz, 199)
	if p := gather(t, s, atLeast(1, callgraph.Wall, "main.blocks", callgraph.CutFrame)); isWhole(p) {
		t.Fatal("the damaged stack was read whole")
	}
	must(memory.WriteAt(frames, sp))
	gather(t, s, isWhole)
}

func TestGoHasKernelFramesOnlyInCPUSamplesOfSystemCalls(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	var under int64
	gather(t, start(t, fixture.Start(t, fixture.Build(t, "shares", fixture.Stripped)).PID, 997, 199), func(p *callgraph.Profile) bool {
		under = 0
		for _, s := range p.Samples {
			i := slices.IndexFunc(p.Stacks[s.Stack], func(id int32) bool { return p.Frames[id].Module == callgraph.KernelModule })
			if i < 0 {
				continue
			}
			if stack := names(p, s.Stack); s.Kind != callgraph.CPU || strings.HasPrefix(stack[i-1], "main.") {
				t.Fatalf("a %v sample has the stack %v", s.Kind, stack)
			}
			under += s.Count
		}
		return under >= 10
	})
}

func TestGoWithoutALayoutHasWholeCPUStacksAlone(t *testing.T) {
	t.Parallel()
	eachMode(t, oldAndNew, func(t *testing.T, mode fixture.Mode) {
		t.Parallel()
		image := open(t, fixture.Start(t, fixture.Build(t, "stacks", mode), "deep").PID)
		p := gather(t, startOn(t, image, Options{CPUHz: 997, WallHz: 199}), atLeast(100, callgraph.CPU, "main.burn"))
		var whole int64
		for _, s := range p.Samples {
			stack := names(p, s.Stack)
			if stack[0] != callgraph.CutFrame && len(slices.DeleteFunc(stack, func(f string) bool { return f != "main.descend" })) == 500 {
				whole += s.Count
			}
		}
		if all := count(p, callgraph.CPU, "main.burn"); whole < all*95/100 || p.Has(callgraph.Wall) {
			t.Errorf("%d of %d stacks are whole; wall samples: %v", whole, all, p.Has(callgraph.Wall))
		}
	})
}

func TestBothWaysOfNamingTheKernelAgree(t *testing.T) {
	fixture.NeedKernel(t)
	s := start(t, os.Getpid(), 1, 1)
	found := 0
	for line := range strings.Lines(string(must(os.ReadFile("/proc/kallsyms")))) {
		if fields := strings.Fields(line); fields[2] == "vfs_read" || fields[2] == "schedule" {
			pc := must(strconv.ParseUint(fields[0], 16, 64)) + 8
			if found++; s.kernelFrame(pc) != s.symbols.Kernel(pc) || s.symbols.Kernel(pc).Function != fields[2] {
				t.Errorf("%s is %+v and %+v", fields[2], s.kernelFrame(pc), s.symbols.Kernel(pc))
			}
		}
	}
	if found < 2 {
		t.Errorf("the kernel lists %d of the two functions", found)
	}
}

func TestKernelStacksLoseWhatIsNotTheTargets(t *testing.T) {
	for stack, want := range map[string]string{
		"entry_SYSCALL_64_after_hwframe do_syscall_64 ksys_read vfs_read":               "ksys_read vfs_read",
		"el0t_64_sync el0t_64_sync_handler el0_svc do_el0_svc invoke_syscall ksys_read": "ksys_read",
		"entry_SYSCALL_64_after_hwframe do_syscall_64":                                  "do_syscall_64",
		"asm_exc_page_fault exc_page_fault handle_mm_fault":                             "asm_exc_page_fault exc_page_fault handle_mm_fault",
		"ksys_read asm_sysvec_apic_timer_interrupt irq_exit_rcu":                        "ksys_read",
		"[kernel] [kernel] [kernel]":                                                    "[kernel]",
	} {
		var frames []callgraph.Frame
		for _, f := range strings.Fields(stack) {
			frames = append(frames, callgraph.Frame{Function: f})
		}
		var got []string
		for _, f := range trimKernel(frames) {
			got = append(got, f.Function)
		}
		if diff := cmp.Diff(want, strings.Join(got, " ")); diff != "" {
			t.Errorf("%s:\n%s", stack, diff)
		}
	}
}
