package sampler

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

// A stopper stops a process, and returns what lets it go on.
type stopper func(t *testing.T, pid int) (resume func())

func bySignal(_ *testing.T, pid int) func() {
	_ = syscall.Kill(pid, syscall.SIGSTOP)
	return func() { _ = syscall.Kill(pid, syscall.SIGCONT) }
}

func byDebugger(t *testing.T, pid int) func() {
	runtime.LockOSThread() // only the thread that attached may detach
	held := map[int]bool{}
	for before := -1; before < len(held); {
		before = len(held)
		for _, thread := range must(os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))) {
			if tid := must(strconv.Atoi(thread.Name())); !held[tid] {
				const seize, interrupt = 0x4206, 0x4207
				for _, request := range []uintptr{seize, interrupt} {
					if _, _, errno := syscall.RawSyscall6(syscall.SYS_PTRACE, request, uintptr(tid), 0, 0, 0, 0); errno != 0 {
						t.Fatal(errno)
					}
				}
				must(syscall.Wait4(tid, nil, syscall.WALL, nil))
				held[tid] = true
			}
		}
	}
	return func() {
		for tid := range held {
			_ = syscall.PtraceDetach(tid)
		}
		runtime.UnlockOSThread()
	}
}

// byFreezer uses the first of some hierarchies that the machine has.
func byFreezer(file, frozen, thawed string, mounts ...string) stopper {
	return func(t *testing.T, pid int) func() {
		for _, mount := range mounts {
			if _, err := os.Stat(filepath.Join(mount, "cgroup.procs")); err != nil {
				continue
			}
			name := "probe-test-" + strconv.Itoa(pid)
			fixture.Cgroup(t, mount, name)
			write := func(file, text string) {
				if err := os.WriteFile(filepath.Join(mount, name, file), []byte(text), 0); err != nil {
					t.Error(err)
				}
			}
			write("cgroup.procs", strconv.Itoa(pid))
			write(file, frozen)
			return func() { write(file, thawed) }
		}
		t.Skipf("no cgroups at %v", mounts)
		return nil
	}
}

// allStopped returns how many wall samples are under a function, if they all say
// that it is stopped or all say that it is not, as wanted.
func allStopped(p *callgraph.Profile, function string, want bool) int64 {
	others := p.Filter(func(s *callgraph.Sample) bool { return (s.State == callgraph.Stopped) != want })
	if count(others, callgraph.Wall) > 0 {
		return 0
	}
	return count(p, callgraph.Wall, function)
}

func TestAStoppedProcessIsSaidToBeStopped(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	inGo, inC := fixture.Build(t, "stacks", fixture.Stripped), fixture.BuildNative(t, "waitsc")
	for how, stop := range map[string]stopper{
		"signal": bySignal, "debugger": byDebugger,
		"cgroup v1": byFreezer("freezer.state", "FROZEN", "THAWED", "/sys/fs/cgroup/freezer"),
		"cgroup v2": byFreezer("cgroup.freeze", "1", "0", "/sys/fs/cgroup/unified", "/sys/fs/cgroup"),
	} {
		t.Run(how, func(t *testing.T) {
			for function, command := range map[string][]string{
				"main.callsLeaves": {inGo, "leaf"}, "main.readsClock": {inGo, "clock"}, "main.park": {inGo, "deepwait"}, "in_sleep": {inC},
			} {
				t.Run(function, func(t *testing.T) {
					target := fixture.Start(t, command[0], command[1:]...)
					await := func(s *Sampler, stopped bool) {
						fixture.Eventually(t, fmt.Sprint("a whole flush says stopped: ", stopped), func() bool {
							return allStopped(must(s.Flush()), function, stopped) > 0
						})
					}
					before := start(t, target.PID, DefaultCPUHz, 199)
					await(before, false)
					func() {
						defer stop(t, target.PID)()
						await(before, true)
						// No CPU sample has shown this one the threads.
						await(start(t, target.PID, DefaultCPUHz, 199), true)
					}()
					await(before, false)
				})
			}
		})
	}
}

func TestAProgramThatIsHeldBeforeItsStartHasNoSamples(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	runtime.LockOSThread() // it is this thread that traces the program
	defer runtime.UnlockOSThread()
	cmd := exec.Command(fixture.BuildNative(t, "spinc"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	fixture.Background(t, cmd)
	must(syscall.Wait4(cmd.Process.Pid, nil, 0, nil))
	p := gather(t, start(t, cmd.Process.Pid, DefaultCPUHz, 199), func(p *callgraph.Profile) bool { return p.Measured > 300*time.Millisecond })
	if len(p.Samples) > 0 {
		logStacks(t, p, callgraph.Wall)
		t.Error("the time until probe lets it start is counted as its own")
	}
}

func TestSamplingOutlastsTheFirstThread(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	target := fixture.Start(t, fixture.BuildNative(t, "leaderless"), "later")
	before := start(t, target.PID, DefaultCPUHz, 199)
	target.Ask(t, "", nil)
	for _, s := range []*Sampler{before, start(t, target.PID, DefaultCPUHz, 199)} {
		target.Ask(t, "", nil)
		gather(t, s, func(p *callgraph.Profile) bool { return count(p, callgraph.Wall, "carry_on", "await_line") >= 20 })
	}
}
