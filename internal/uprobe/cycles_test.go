package uprobe

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// kernelObjects names a session's program and one of its maps. A link holds the
// program, which holds every map, so when these are gone all are.
type kernelObjects struct {
	Program ebpf.ProgramID
	Map     ebpf.MapID
}

func objectsOf(s *Session) (o kernelObjects) {
	o.Program, _ = must(s.objects.OnHit.Info()).ID()
	o.Map, _ = must(s.objects.Calls.Info()).ID()
	return o
}

func (o kernelObjects) gone() bool {
	program, programErr := ebpf.NewProgramFromID(o.Program)
	if programErr == nil {
		program.Close()
	}
	m, mapErr := ebpf.NewMapFromID(o.Map)
	if mapErr == nil {
		m.Close()
	}
	return errors.Is(programErr, os.ErrNotExist) && errors.Is(mapErr, os.ErrNotExist)
}

// pick draws functions that can be timed from those with a prefix.
func (x *target) pick(prefix string, n int, seed uint64) (picked []Function) {
	funcs := x.image.Funcs()
	for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(funcs)) {
		if f := &funcs[i]; len(picked) < n && strings.HasPrefix(f.Name, prefix) {
			if p, err := planSites(x.image.Binary, f, needs{callees: true}); err == nil && len(p.sites) <= maxSites/n {
				picked = append(picked, Function{Name: f.Name, Bodies: []*dwarf.Func{f}})
			}
		}
	}
	return picked
}

// TestMain also plays the probe process that killVictim kills.
func TestMain(m *testing.M) {
	var pid int
	var prefix string
	var seed uint64
	if _, err := fmt.Sscan(os.Getenv("PROBE_TEST_VICTIM"), &pid, &prefix, &seed); err != nil {
		// The parallel tests mostly wait for the kernel, so more of them run than there are
		// cores. Those that compare times, or that disturb the keeper, are not parallel.
		if os.Getenv(fixture.GuestVariable) == "" {
			_ = flag.Set("test.parallel", fmt.Sprint(max(6, runtime.GOMAXPROCS(0)))) // the command line overrides this
		}
		os.Exit(m.Run())
	}
	x := openPID(pid)
	fmt.Println("ready")
	s := must(x.try(Options{Callees: true, Budget: unlimited}, x.pick(prefix, 20, seed)...))
	_ = json.NewEncoder(os.Stdout).Encode(objectsOf(s))
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func descriptors() int { return len(must(os.ReadDir("/proc/self/fd"))) }

// survive attaches to and detaches from random functions. Every fifth time it
// does so from another process, and kills that: in the middle of attaching, or
// once it has. It returns the number of calls that it saw. The budget is lifted, so that
// probes are still being hit when they are removed.
func (x *target) survive(t *testing.T, prefix string, cycles int) (calls int64) {
	must(x.try(Options{}, x.pick(prefix, 1, 0)...)).Close() // opens what stays open
	before := descriptors()
	var objects []kernelObjects
	for cycle := range uint64(cycles) {
		functions := x.pick(prefix, 20, cycle)
		if cycle%5 == 4 {
			objects = append(objects, x.killVictim(t, prefix, cycle)...)
		} else {
			s := must(x.try(Options{Callees: cycle%2 == 0, Args: cycle%3 == 0, singleLinks: cycle%10 == 1, Budget: unlimited}, functions...))
			objects = append(objects, objectsOf(s))
			time.Sleep(40 * time.Millisecond) // not a condition, since the functions may never be called
			for _, r := range finish(s) {
				calls += r.Calls
			}
			s.Close()
		}
		fixture.Eventually(t, "the target's code is as it was", func() bool { return x.breakpoints(functions...) == 0 })
	}
	for _, o := range objects {
		fixture.Eventually(t, "the kernel has freed every session", o.gone)
	}
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are open, and were %d", after, before)
	}
	return calls
}

func (x *target) killVictim(t *testing.T, prefix string, seed uint64) (objects []kernelObjects) {
	victim := exec.Command(must(os.Executable()))
	victim.Env = append(os.Environ(), fmt.Sprint("PROBE_TEST_VICTIM=", x.image.Process.PID, " ", prefix, " ", seed))
	must(victim.StdinPipe())
	output := must(victim.StdoutPipe())
	if err := victim.Start(); err != nil {
		t.Fatal(err)
	}
	var ready string
	must(fmt.Fscanln(output, &ready))
	if seed%10 == 4 {
		objects = make([]kernelObjects, 1)
		if err := json.NewDecoder(output).Decode(&objects[0]); err != nil {
			t.Fatal(err)
		}
	}
	time.Sleep(rand.N(150 * time.Millisecond))
	_ = victim.Process.Kill()
	_ = victim.Wait()
	return objects
}

func TestRecursingGCHeavyTargetSurvives(t *testing.T) {
	eachMode(t, oldAndNew, func(t *testing.T, exe string) {
		t.Setenv("GOGC", "1")
		x := launch(t, exe)
		x.do(t, "churn", 2)
		calls := x.survive(t, "main.build", 10)
		before := x.do(t, "churned", 0).Counts["rounds"]
		fixture.Eventually(t, "the target works on", func() bool { return x.do(t, "churned", 0).Counts["rounds"] > before })
		if calls == 0 {
			t.Error("no probe was hit")
		}
	})
}

// PROBE_TEST_CYCLES raises the number of cycles, as `make soak` does.
func TestPrometheusSurvivesAttachCycles(t *testing.T) {
	fixture.NeedKernel(t)
	server := fixture.StartPrometheus(t, "GOGC=1")
	cycles := must(strconv.Atoi(cmp.Or(os.Getenv("PROBE_TEST_CYCLES"), "20")))
	calls := open(t, server.PID).survive(t, "github.com/prometheus/prometheus/promql", cycles)
	server.CheckHealthy(t)
	if t.Logf("%d cycles saw %d calls, beside %d queries", cycles, calls, server.Answered()); calls == 0 {
		t.Error("no probe was hit")
	}
}
