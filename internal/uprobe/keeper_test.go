package uprobe

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// stopHeartbeat does to the keeper what stopping this process would.
func stopHeartbeat(t *testing.T) {
	k := must(liveKeeper())
	fixture.Eventually(t, "the keeper has given up", func() bool {
		k.heartbeat.Stop()
		return k.removed() != nil
	})
}

func signalKeeper(signal syscall.Signal) {
	for _, list := range must(filepath.Glob("/proc/self/task/*/children")) {
		children, _ := os.ReadFile(list) // the thread may have ended
		for pid := range strings.FieldsSeq(string(children)) {
			if name, _ := os.ReadFile(fmt.Sprintf("/proc/%s/cmdline", pid)); string(name) == keeperName+"\x00" {
				_ = syscall.Kill(must(strconv.Atoi(pid)), signal) // an earlier one may be exiting
			}
		}
	}
}

func TestProbesGoWithTheKeeperAndTheirOwnersAreTold(t *testing.T) {
	x := launch(t, buildTimed(t, fixture.Default))
	both := x.functions("main.fib", "main.common")
	hooks := []Hook{must(HookEntry(x.image.Binary, both[1].Bodies[0]))}
	for _, c := range []struct {
		end         func()
		reason      string
		singleLinks bool
	}{
		{func() { stopHeartbeat(t) }, "probe was stopped", false},
		{func() { stopHeartbeat(t) }, "probe was stopped", true},
		{func() { signalKeeper(syscall.SIGKILL) }, "killed", false},
		{func() { signalKeeper(syscall.SIGSTOP) }, "killed", false},
	} {
		s, attacher := x.probe(t, Options{singleLinks: c.singleLinks}, "main.fib"), NewAttacher(x.image, c.singleLinks)
		prog := must(attacher.linker.emptyProgram())
		detach := must(attacher.Attach(prog, hooks))
		own := x.do(t, "fib", 5)
		if removal := attacher.Removed(); removal != nil || x.breakpoints(both[1]) == 0 {
			t.Fatalf("the hook is not in place: %+v", removal)
		}
		began := time.Now()
		c.end()
		fixture.Eventually(t, "the probes are gone", func() bool { return x.breakpoints(both...) == 0 })
		<-s.Done()
		x.do(t, "fib", 5)
		r := must(s.Results())[0]
		if checkCounts(t, r, allTimed(own.Counts["fib"])); r.Stop.Cause != Removed || !strings.Contains(r.Stop.Reason, c.reason) || r.To.Before(began) {
			t.Errorf("stopped at %v: %+v", r.To, r.Stop)
		}
		if removal := attacher.Removed(); removal == nil || !removal.At.Equal(r.To) || attacher.Removed() != nil {
			t.Errorf("the attacher should be told once: %+v", removal)
		}
		detach()
		prog.Close()
	}
}

func TestKeeperPassesOnTheKernelsRefusal(t *testing.T) {
	t.Parallel()
	x := launch(t, buildTimed(t, fixture.Default))
	l := newLinker(false)
	prog := must(l.emptyProgram())
	defer prog.Close()
	k := must(liveKeeper())
	_, err := l.attachTo(k, x.image.Process, placement{x.image.File(), []dwarf.Offset{1 << 40}}, prog, nil)
	if !errors.Is(err, syscall.EINVAL) || k.removed() != nil {
		t.Errorf("a probe past the end of the file: %v", err)
	}
}

func TestOthersDoNotWaitForAStoppedSessionToGiveWay(t *testing.T) {
	x := launch(t, buildTimed(t, fixture.Default))
	stopped := must(claimSlot(x.image.Process))
	defer stopped.release()
	stopped.publish(spending{Rate: 64, Costliest: 64})
	s := x.probe(t, Options{}, "main.endsInCall")
	x.do(t, "hot", 0)
	fixture.Eventually(t, "the budget ends the session", func() bool { return must(s.Progress())[0].Stop.Cause == OverBudget })
}

func BenchmarkAttachAndDetach(b *testing.B) {
	x := launch(b, buildTimed(b, fixture.Default))
	attacher, hooks := NewAttacher(x.image, false), []Hook{must(HookEntry(x.image.Binary, x.functions("main.fib")[0].Bodies[0]))}
	prog := must(attacher.linker.emptyProgram())
	defer prog.Close()
	must(attacher.Attach(prog, hooks))()
	var attaching time.Duration
	for b.Loop() {
		began := time.Now()
		detach := must(attacher.Attach(prog, hooks))
		attaching += time.Since(began)
		detach()
	}
	b.ReportMetric(float64(attaching.Microseconds())/float64(b.N), "µs/attach")
}
