package main

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// newImage returns the only layer of an image, which holds a fixture as /app.
func newImage(t *testing.T, program string) string {
	t.Helper()
	fixture.NeedKernel(t)
	layer := t.TempDir()
	writeExecutable(t, filepath.Join(layer, "app"), readFile(t, built(t, program, fixture.Default)))
	return layer
}

// startContainer does as a runtime does: it runs an image's program under a
// shell, in a cgroup and in pid and mount namespaces of its own, with an overlay
// as its root. It does so from wherever sh runs probe.
func (s shell) startContainer(t *testing.T, layer string, args ...string) (_ *fixture.Program, target string) {
	t.Helper()
	id := fixture.ContainerID()
	hierarchies := fixture.Hierarchies(t)
	script := fixture.Cgroup(t, hierarchies[slices.Max(slices.Collect(maps.Keys(hierarchies)))], "cri-containerd-"+id+".scope") + `
		mount -t tmpfs none "$1"; cd "$1"; shift; mkdir upper work root
		mount -t overlay -o "lowerdir=$0,upperdir=upper,workdir=work" none root
		chroot root /app "$@"; exit`
	argv := slices.Concat(s.through, []string{fixture.Tool(t, "unshare"), "-p", "-m", "-f", "sh", "-ec", script, layer, t.TempDir()}, args)
	return fixture.StartCommand(t, exec.Command(argv[0], argv[1:]...)), "container:" + id[:12]
}

func TestContainerIsMeasuredFromOutsideAndFromAnother(t *testing.T) {
	t.Parallel()
	layer := newImage(t, "desk")
	// The target is two namespaces deep, and the second probe is in the first.
	box := sandbox(t)
	box = box.with("PROBE_DB="+box.db, "PROBE_SOCKET="+box.path("probe.sock"))
	_, target := box.startContainer(t, layer, "serve")
	for _, sh := range []shell{newShell(t), box} {
		// At the default rate, audit has no sample in one run of a hundred.
		sh.run(t, "attach", target, "--duration", "2s", "--hz", "399", "--no-source", "--func", "main.serve", "--service", "desk")
		r := ask[api.ContextReply](t, sh, "context", "main.serve")
		between(t, "the p50", r.Performance.P50LatencyMs, 11, 1e5)
		// It sleeps 12 times as long as audit. What serve computes besides depends on the load.
		audit := calleeNamed(t, r.Calls, "main.audit").ContributionPct
		if between(t, "audit's share", audit, 0.1, 33); audit != nil {
			between(t, "lookUp's share", calleeNamed(t, r.Calls, "main.lookUp").ContributionPct, 2**audit, 100)
		}
	}

	_, outside := newShell(t).startContainer(t, layer, "serve")
	box.refuses(t, 1, []string{"attach", outside}, "no such process", "--pid=host")
}

// Such containers map the same inode, and a uprobe is on an inode.
func TestContainersOfOneImageReportOnlyTheirOwnCalls(t *testing.T) {
	t.Parallel()
	layer := newImage(t, "timed")
	calls := []string{"30", "70"}
	var programs []*fixture.Program
	var traces []*job
	for range calls {
		sh := newShell(t)
		program, target := sh.startContainer(t, layer)
		programs = append(programs, program)
		traces = append(traces, sh.attached(t, "trace", target, "main.sleeper", "--duration", "0", "--json"))
	}
	for i, n := range calls {
		programs[i].Ask(t, "sleep "+n, nil)
	}
	for i, j := range traces {
		if got, err := field(decode[any](t, j.interrupt(t)), "results.0.statistics.total_calls"); fmt.Sprint(got) != calls[i] {
			t.Errorf("%v calls (%v), want %s", got, err, calls[i])
		}
	}
}

func TestDaemonWatchesAContainer(t *testing.T) {
	t.Parallel()
	_, target := newShell(t).startContainer(t, newImage(t, "desk"), "doze")
	root := startServing(t, "", "--watch", target).as(t, 0)
	fixture.Eventually(t, "it is watched", func() bool { return isWatched(t, root) })
}
