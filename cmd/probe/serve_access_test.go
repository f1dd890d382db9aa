package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func briefTrace(pid, function string, more ...string) []string {
	return append([]string{"trace", pid, function, "--duration", "200ms"}, more...)
}

func (s shell) serviceNames(t *testing.T) (names []string) {
	t.Helper()
	for _, service := range ask[api.ServicesReply](t, s, "services").Services {
		names = append(names, service.ServiceName)
	}
	return names
}

// cannotRead checks that no query shows a user anything of a desk's service.
func (s shell) cannotRead(t *testing.T, service string) {
	t.Helper()
	for _, query := range []string{"search look up", "context main.serve", "path serveAll main.serve", "impact main.serve", "export --format folded"} {
		if j := s.start(t, nil, append(strings.Fields(query), "--service", service)...).exits(t, 1); strings.Contains(j.stdout.String()+j.stderr.String(), "lookUp") {
			t.Errorf("it shows a function: %s", j)
		}
	}
	if names := s.serviceNames(t); slices.Contains(names, service) {
		t.Errorf("%s is among %q", service, names)
	}
}

func TestUsersProbeOnlyWhatIsWhollyTheirOwn(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	alice, program := d.as(t, aliceUID), built(t, "rights", fixture.Stripped)
	own, pid := startAs(t, aliceUID, program, "plain")
	if r := ask[api.TraceReply](t, alice, briefTrace(pid, "main.work")...); r.PID != own.PID || r.ServiceName != "rights" {
		t.Errorf("her own: %+v", r)
	}
	contains(t, alice.run(t, "search", "work").stdout.String(), "main.work")
	counted := decode[api.AttachReply](t, alice.start(t, nil, "run", "--json", "--func", "main.stamp", "--", built(t, "desk", fixture.Default), "count").exits(t, 3))
	if counted.ServiceName != "desk" || d.own.number(t, "SELECT count(*) FROM functions WHERE function_name = 'main.stamp'") != 1 {
		t.Errorf("a program that she runs: %+v", counted)
	}

	setuid := writeExecutable(t, d.own.path("rights"), readFile(t, program))
	check(t, os.Chown(setuid, bobUID, bobUID))
	check(t, os.Chmod(setuid, os.ModeSetuid|0o755))
	others := []struct {
		uid       uint32
		path, job string
	}{{bobUID, program, "plain"}, {0, program, "plain"}, {aliceUID, program, "undumpable"}, {aliceUID, setuid, "dumpable"}, {0, program, "saved"}}
	for _, c := range others {
		target, pid := startAs(t, c.uid, c.path, c.job)
		var euid int
		if target.Ask(t, "", &euid); c.path == setuid && euid != bobUID {
			fixture.Unavailable(t, "needs a temporary directory that honours setuid")
		}
		alice.refuses(t, 1, briefTrace(pid, "main.work"), "permission denied", "pid "+pid)
		alice.refuses(t, 1, []string{"attach", pid, "--service", "rights"}, "permission denied")
		d.leftNothing(t, target)
	}
	denied := d.audited(t, "TraceFunctions", "denied")
	if len(denied) != len(others) || !strings.HasPrefix(denied[0].Identity, "user:") || len(d.audited(t, "TraceFunctions", "attached")) != 1 {
		t.Errorf("the audit log is\n%s", readFile(t, d.own.path("audit.log")))
	}
}

func TestReadingAndProbingAreGrantedApart(t *testing.T) {
	t.Parallel()
	const team = 54400
	d := startServing(t, fmt.Sprintf("access: {own_processes: false, grants: [{users: [%d], read: [desk]}, {groups: [%d], probe: ['d*k']}]}", aliceUID, team))
	reader, prober := d.as(t, aliceUID), d.as(t, bobUID, team)
	desk, pid := startDesk(t, fixture.Default, "doze")
	if r := decode[api.TraceReply](t, d.tracing(t, prober, desk).interrupt(t)); r.Results[0].Statistics.TotalCalls < 4 {
		t.Errorf("got %+v", r)
	}
	d.as(t, 0).run(t, "attach", pid, "--duration", "300ms")
	prober.cannotRead(t, "desk")
	d.as(t, bobUID).refuses(t, 1, briefTrace(pid, "main.serve"), "permission denied")

	contains(t, reader.run(t, "context", "main.serve").stdout.String(), "lookUp")
	reader.refuses(t, 1, briefTrace(pid, "main.serve"), "permission denied")
	reader.refuses(t, 1, []string{"index", built(t, "rights", fixture.Stripped), "--service", "desk"}, "permission denied")

	// A granted name opens no other process, not even the caller's own.
	for _, uid := range []uint32{0, bobUID} {
		other, pid := startAs(t, uid, built(t, "rights", fixture.Stripped), "plain")
		prober.refuses(t, 1, briefTrace(pid, "main.work", "--service", "desk"), "permission denied")
		prober.refuses(t, 1, []string{"attach", pid, "--service", "desk"}, "permission denied")
		d.leftNothing(t, desk, other)
	}
}

func TestUsersWithOneProgramKeepTheirOwnServices(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	alice, bob, program := d.as(t, aliceUID), d.as(t, bobUID), built(t, "desk", fixture.Default)
	_, hers := startAs(t, aliceUID, program, "serve")
	_, his := startAs(t, bobUID, writeExecutable(t, bob.path("desk"), readFile(t, program)), "doze")
	alice.run(t, "attach", hers, "--duration", "500ms")
	before := alice.run(t, "services", "--json").stdout.String()
	bob.cannotRead(t, "desk")

	bob.refuses(t, 1, briefTrace(his, "main.serve", "--service", "desk"), "permission denied")
	bob.refuses(t, 1, []string{"index", built(t, "rights", fixture.Stripped), "--service", "desk"}, "permission denied")
	name := ask[api.TraceReply](t, bob, briefTrace(his, "main.serve")...).ServiceName
	if names := bob.serviceNames(t); name == "desk" || !slices.Equal(names, []string{name}) {
		t.Errorf("his is %s, and he sees %q", name, names)
	}
	// Only she has samples of this build.
	bob.refuses(t, 1, []string{"export", "--format", "folded"}, "no samples")
	alice.cannotRead(t, name)
	if after := alice.run(t, "services", "--json").stdout.String(); after != before {
		t.Errorf("her service was\n%s\nand is\n%s", before, after)
	}
}

func TestBorrowedBuildIDDoesNotReachAnotherUsersIndex(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	alice, bob, program := d.as(t, aliceUID), d.as(t, bobUID), built(t, "desk", fixture.Default)
	// This is as a tool that rewrites names would leave it, build ID and all.
	writeExecutable(t, bob.path("edited"), bytes.ReplaceAll(readFile(t, program), []byte("main.lookUp"), []byte("main.lookAt")))
	bob.run(t, "index", "edited")
	alice.run(t, "index", program)
	contains(t, alice.run(t, "search", "look").stdout.String(), "main.lookUp")
	contains(t, bob.run(t, "search", "look").stdout.String(), "main.lookAt")
}

func TestDaemonIndexesOnlyWhatItsCallerCouldRead(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	alice, content := d.as(t, aliceUID), readFile(t, built(t, "desk", fixture.Default))
	private := d.own.path("private")
	check(t, os.Mkdir(private, 0o700))
	hidden := writeExecutable(t, filepath.Join(private, "desk"), content)
	check(t, os.Symlink(hidden, alice.path("link")))
	for _, path := range []string{hidden, "link", filepath.Join(private, "missing")} {
		alice.refuses(t, 1, []string{"index", path}, "permission denied")
	}
	alice.refuses(t, 2, []string{"index", built(t, "desk", fixture.Default), "--source", private}, "source")

	// While it measures the hidden program the daemon has it open, and /proc/self
	// is the daemon's.
	desk := fixture.Start(t, hidden, "serve")
	j := d.tracing(t, d.as(t, 0), desk)
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", d.pid))
	i := slices.IndexFunc(files, func(file string) bool { path, _ := os.Readlink(file); return path == hidden })
	if i < 0 {
		t.Fatal("the daemon does not have the program open")
	}
	check(t, os.Symlink("/proc/self/fd/"+filepath.Base(files[i]), alice.path("descriptor")))
	leak := alice.start(t, nil, "index", "descriptor")
	if <-leak.done; leak.cmd.ProcessState.Success() {
		t.Errorf("she has indexed a file that she cannot read: %s", leak)
	}
	j.interrupt(t)

	writeExecutable(t, alice.path("mine"), content)
	contains(t, alice.run(t, "index", "mine").stdout.String(), "mine")
	elsewhere := d.as(t, 0)
	elsewhere.through = []string{fixture.Tool(t, "unshare"), "--mount"}
	elsewhere.refuses(t, 1, []string{"index", hidden}, "--db")
}

func TestReusedPidIsAnotherProcess(t *testing.T) {
	t.Parallel()
	box := sandbox(t)
	box = box.with("PROBE_DB="+box.db, "PROBE_SOCKET="+box.path("probe.sock"))
	const pid = "5000"
	startWithPid := func(uid int) *fixture.Program {
		p := fixture.StartCommand(t, box.command("sh", "-ec",
			`echo $(($0 - 1)) >/proc/sys/kernel/ns_last_pid; setpriv --reuid=$1 --regid=$1 --clear-groups "$2" serve || :`,
			pid, strconv.Itoa(uid), built(t, "desk", fixture.Default)))
		p.PID = lastDescendant(t, p.PID)
		contains(t, string(readFile(t, fmt.Sprintf("/proc/%d/status", p.PID))), fmt.Sprintf("NSpid:\t%d\t%s\n", p.PID, pid))
		return p
	}
	hers := startWithPid(aliceUID)
	d := box.serves(t, "--watch", pid)
	alice := d.as(t, aliceUID)
	j := alice.attached(t, "trace", pid, "main.serve", "--duration", "0", "--json")
	fixture.Eventually(t, "it is watched", func() bool { return isWatched(t, alice) })

	// The daemon sleeps through the change, and so starts no thread that takes the pid.
	check(t, syscall.Kill(d.pid, syscall.SIGSTOP))
	hers.Kill()
	fixture.Eventually(t, "the pid is free", func() bool { return syscall.Kill(hers.PID, 0) != nil })
	his := startWithPid(bobUID)
	awaitCustomers(t, his, 3)
	if patched(t, his.PID) {
		t.Error("her probes are in his process")
	}
	check(t, syscall.Kill(d.pid, syscall.SIGCONT))
	check(t, d.cmd.Process.Signal(syscall.SIGCONT))

	if r := decode[api.TraceReply](t, j.exits(t, 0)).Results[0]; r.Status != "stopped" {
		t.Errorf("her trace is %+v", r)
	}
	alice.refuses(t, 1, briefTrace(pid, "main.serve"), "permission denied")
	alice.start(t, nil, briefTrace("desk", "main.serve")...).exits(t, 1)
	fixture.Eventually(t, "the watch waits", func() bool { return strings.Contains(d.stderr.String(), "waiting for "+pid) })
	d.leftNothing(t, his)
}
