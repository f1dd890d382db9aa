package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// leastToMeasure is enough for a process of root's on a kernel with the upstream defaults.
var leastToMeasure = []int{unix.CAP_BPF, unix.CAP_PERFMON, unix.CAP_SYS_PTRACE}

// confined returns a shell of root's that has only some capabilities.
func confined(t *testing.T, capabilities []int, more ...int) shell {
	t.Helper()
	var bits uint64
	for _, c := range slices.Concat(capabilities, more) {
		bits |= 1 << c
	}
	sh := newShell(t)
	sh.through = []string{built(t, "confine", fixture.Default), fmt.Sprint(bits)}
	return sh
}

// after makes a shell run a script first, in a mount namespace of its own.
func (s shell) after(t *testing.T, script string) shell {
	t.Helper()
	s.through = slices.Concat([]string{fixture.Tool(t, "unshare"), "-m", "sh", "-ec", script + `; exec "$@"`, "sh"}, s.through)
	return s
}

func doctorCheck(t *testing.T, sh shell, name string) api.Check {
	t.Helper()
	checks := ask[api.DoctorReply](t, sh, "doctor").Checks
	i := slices.IndexFunc(checks, func(c api.Check) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("%s is not among %+v", name, checks)
	}
	return checks[i]
}

func sysctl(t *testing.T, name string) int {
	t.Helper()
	n, err := strconv.Atoi(strings.TrimSpace(string(readFile(t, "/proc/sys/kernel/"+name))))
	check(t, err)
	return n
}

// forSampling is leastToMeasure, and what this kernel's settings ask besides.
func forSampling(t *testing.T) []int {
	t.Helper()
	if sysctl(t, "perf_event_paranoid") > 2 {
		return append([]int{unix.CAP_SYS_ADMIN}, leastToMeasure...)
	}
	return leastToMeasure
}

func briefly(pid string) []string {
	return []string{"attach", pid, "--duration", "1s", "--no-source", "--no-uprobes"}
}

// Only reading the desk's goroutines shows a callee that sleeps.
func checkSleepWasSeen(t *testing.T, sh shell) {
	t.Helper()
	between(t, "lookUp's share", calleeNamed(t, ask[api.ContextReply](t, sh, "context", "main.serve").Calls, "main.lookUp").ContributionPct, 1, 100)
}

func TestEachMissingCapabilityIsNamed(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	for i, name := range []string{"CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE"} {
		confined(t, slices.Delete(slices.Clone(leastToMeasure), i, i+1)).refuses(t, 1, briefly(pid), name)
	}
	_, hers := startAs(t, aliceUID, built(t, "desk", fixture.Default), "doze")
	confined(t, leastToMeasure).refuses(t, 1, briefly(hers), "CAP_DAC_READ_SEARCH")
}

func TestLeastCapabilitiesAreEnough(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	_, pid := startAs(t, aliceUID, built(t, "desk", fixture.Default), "doze")
	// This also lifts the memlock limit that probe inherits, where one applies.
	check(t, bpf.CheckPrivileges())
	least := append([]int{unix.CAP_DAC_READ_SEARCH}, leastToMeasure...)
	sh := confined(t, least)
	if sysctl(t, "perf_event_paranoid") > 2 {
		sh.refuses(t, 1, briefly(pid), "perf_event_paranoid", "CAP_SYS_ADMIN")
		sh = confined(t, least, unix.CAP_SYS_ADMIN)
	}
	sh.run(t, briefly(pid)...)
	checkSleepWasSeen(t, sh)

	// Whether single links need CAP_SYS_ADMIN depends on the release; doctor must know.
	trace := []string{"trace", pid, "main.serve", "--duration", "1s", "--json"}
	if !doctorCheck(t, sh, "uprobes").OK && bpf.Features().ProcessFilter.Err() != nil {
		sh.refuses(t, 1, trace, "CAP_SYS_ADMIN")
		sh = confined(t, least, unix.CAP_SYS_ADMIN)
	}
	between(t, "the p50", decode[api.TraceReply](t, sh.run(t, trace...)).Results[0].Statistics.P50LatencyMs, 11, 1e5)
}

func TestKernelSymbolsNeedCapSyslog(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	restrict := sysctl(t, "kptr_restrict")
	public := restrict == 0 && sysctl(t, "perf_event_paranoid") < 2
	if c := doctorCheck(t, confined(t, leastToMeasure), "kernel symbols"); c.OK != public || !c.OK && !strings.Contains(c.Detail, "CAP_SYSLOG") {
		t.Errorf("without it: %+v", c)
	}
	if c := doctorCheck(t, confined(t, leastToMeasure, unix.CAP_SYSLOG), "kernel symbols"); c.OK != (restrict < 2) {
		t.Errorf("with it: %+v", c)
	}
}

func TestOnlyADeletedLibraryNeedsCapCheckpointRestore(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	least := forSampling(t)
	library, exe := fixture.BuildNative(t, "deskc", "-shared", "-fPIC"), newShell(t).path("app")
	if output, err := exec.Command(fixture.Tool(t, "gcc"), "-o", exe, library).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	pid := strconv.Itoa(fixture.Start(t, exe).PID)
	named := func(more ...int) bool {
		sh := confined(t, least, more...)
		sh.run(t, briefly(pid)...)
		return strings.Contains(sh.run(t, "export", "--format", "folded", "--type", "cpu").stdout.String(), "grind")
	}
	if !named() {
		t.Error("a library that is in its place is not read")
	}
	check(t, os.Remove(library))
	if without, with := named(), named(unix.CAP_CHECKPOINT_RESTORE); without != slices.Contains(least, unix.CAP_SYS_ADMIN) || !with {
		t.Errorf("a deleted library is read without the capability: %v, and with it: %v", without, with)
	}
}

func TestKernelWithoutBTFIsNamed(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	newShell(t).after(t, "mount -t tmpfs none /sys/kernel/btf").refuses(t, 1, briefly(pid), "CONFIG_DEBUG_INFO_BTF")
}

func TestLowMemlockLimitIsHarmlessOrNamed(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	sh := confined(t, []int{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE}).after(t, "ulimit -l 64")
	if doctorCheck(t, sh, "locked memory").OK {
		sh.run(t, briefly(pid)...)
		return
	}
	sh.refuses(t, 1, briefly(pid), "memlock", "64 KiB", "CAP_SYS_RESOURCE")
	confined(t, []int{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SYS_RESOURCE}).after(t, "ulimit -l 64").run(t, briefly(pid)...)
}

func TestDaemonForRootAloneNeedsNoMoreCapabilities(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	d := confined(t, forSampling(t)).serves(t, "--watch", pid)
	root := d.as(t, 0)
	fixture.Eventually(t, "it is watched", func() bool { return isWatched(t, root) })
	root.run(t, briefly(pid)...)
	checkSleepWasSeen(t, root)
}

func TestALackOfDescriptorsIsNamedWhereverItStrikes(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	for _, limit := range []string{"12", "20", "32"} {
		j := newShell(t).after(t, "ulimit -n "+limit).start(t, nil, briefly(pid)...).exits(t, 1)
		contains(t, j.stderr.String(), "too many open files: probe may have "+limit+"; raise the limit")
		if strings.Count(j.stderr.String(), "raise the limit") != 1 {
			t.Errorf("want the remedy once: %s", j)
		}
	}
}
