package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// suspension is a way to keep probe from running.
type suspension struct {
	through []string // the command under which probe must start
	set     func(pid int, suspended bool) error
}

func signalGroup(t *testing.T) suspension {
	return suspension{[]string{fixture.Tool(t, "setsid")}, func(pid int, suspended bool) error {
		return syscall.Kill(-pid, map[bool]syscall.Signal{true: syscall.SIGSTOP, false: syscall.SIGCONT}[suspended])
	}}
}

func freezeCgroup(t *testing.T) suspension {
	parent, name := fixture.Hierarchies(t)["v2"], "probe-test-"+fixture.ContainerID()[:12]
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.freeze"); parent == "" || err == nil {
		t.Skip("the root of the cgroups, which has no such file, is out of reach")
	}
	join := fixture.Cgroup(t, parent, name)
	return suspension{[]string{"sh", "-c", join + `exec "$@"`, "sh"}, func(_ int, suspended bool) error {
		return os.WriteFile(filepath.Join(parent, name, "cgroup.freeze"), []byte(map[bool]string{true: "1", false: "0"}[suspended]), 0)
	}}
}

func TestSuspendedProbeLosesItsProbesAndSaysSo(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*testing.T) suspension{"stopped group": signalGroup, "frozen cgroup": freezeCgroup} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			desk, pid := startDesk(t, fixture.Default, "doze")
			sh, how := newShell(t), prepare(t)
			sh.through = how.through
			var first, atRemoval int64
			desk.Ask(t, "", &first)
			j := sh.attached(t, "trace", pid, "main.serve", "--duration", "5m", "--json")
			awaitCustomers(t, desk, 10)
			check(t, how.set(j.cmd.Process.Pid, true))
			defer func() { _ = how.set(j.cmd.Process.Pid, false) }() // so that it can be killed
			suspended := time.Now()
			fixture.Eventually(t, "the probes are gone", func() bool { return !patched(t, desk.PID) })
			removed := time.Now()
			t.Logf("they were gone after %v", removed.Sub(suspended))
			desk.Ask(t, "", &atRemoval)
			awaitCustomers(t, desk, 50)
			check(t, how.set(j.cmd.Process.Pid, false))

			r := decode[api.TraceReply](t, j.exits(t, 0)).Results[0]
			if s := r.Statistics; r.Status != "stopped" || !strings.Contains(r.StopReason, "probe was stopped or frozen") ||
				s.TotalCalls < 10 || s.TotalCalls > atRemoval-first+1 || s.UnfinishedCalls > 0 {
				t.Errorf("got %+v", r)
			}
			// A rate is over the time up to this, which must not include any without probes.
			sh.through = nil
			end := time.UnixMicro(int64(sh.number(t, `SELECT epoch_us("timestamp") FROM function_metrics`)))
			if end.Before(suspended) || end.After(removed) {
				t.Errorf("timing ended at %v, for a suspension at %v and a removal by %v", end, suspended, removed)
			}
		})
	}
}

func TestWatchTimesAgainAfterItsDaemonWasStopped(t *testing.T) {
	t.Parallel()
	desk, pid := startDesk(t, fixture.Default, "doze")
	d := startServing(t, "serve: {flush_interval: 500ms}", "--watch", pid)
	fixture.Eventually(t, "the watch times functions", func() bool { return patched(t, desk.PID) })
	awaitCustomers(t, desk, 10)
	check(t, d.cmd.Process.Signal(syscall.SIGSTOP))
	fixture.Eventually(t, "the probes are gone", func() bool { return !patched(t, desk.PID) })
	check(t, d.cmd.Process.Signal(syscall.SIGCONT))
	fixture.Eventually(t, "the daemon says so, and times again", func() bool {
		return strings.Contains(d.stderr.String(), "probe was stopped or frozen") && patched(t, desk.PID)
	})
	d.terminate(t)
	d.leftNothing(t, desk)
}
