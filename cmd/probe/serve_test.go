package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestCommandsGiveTheSameThroughTheDaemon(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	root := d.as(t, 0)
	desk, pid := startDesk(t, fixture.Default, "doze")
	j := root.attached(t, "attach", pid, "--duration", "0", "--no-source", "--func", "main.serve", "-o", "flame.svg")
	awaitCustomers(t, desk, 20)
	contains(t, j.interrupt(t).stdout.String(), "lookUp")
	contains(t, string(readFile(t, root.path("flame.svg"))), "<svg", "lookUp")
	d.leftNothing(t, desk)

	for _, args := range [][]string{
		{"search", "look", "up"}, {"context", "main.serve"}, {"path", "serveAll", "lookUp"}, {"impact", "lookUp"},
		{"services"}, {"export", "--format", "folded"}, {"sql", "SELECT count(*) FROM functions"},
	} {
		if through, alone := root.run(t, args...).stdout.String(), d.own.run(t, args...).stdout.String(); through != alone || alone == "" {
			t.Errorf("%q through the daemon:\n%s\nalone:\n%s", args, through, alone)
		}
	}
	root.refuses(t, 2, []string{"attach", pid, "--hz", "1000000"}, "Hz")
	root.refuses(t, 1, []string{"attach", noSuchPID}, "no such process")
	root.refuses(t, 2, []string{"export", "--format", "svg", "-o", d.own.db}, "the store itself")
	if _, err := os.Stat(root.path("probe")); err == nil {
		t.Error("the client made a store of its own")
	}
}

func TestVanishedClientAndEndedTargetLeaveNoProbe(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	alice := d.as(t, aliceUID)
	desk, _ := startAs(t, aliceUID, built(t, "desk", fixture.Default), "doze")
	j := d.tracing(t, alice, desk)
	if begun := d.audited(t, "TraceFunctions", "attached"); len(begun) != 1 || begun[0].PID != desk.PID || begun[0].CallerPID != j.cmd.Process.Pid || begun[0].Service == "" {
		t.Errorf("while it runs, the audit log has %+v", begun)
	}
	check(t, j.cmd.Process.Kill())
	d.leftNothing(t, desk)
	fixture.Eventually(t, "the call has ended", func() bool { return len(d.audited(t, "TraceFunctions", "ok")) == 1 })
	between(t, "the stored p50 of a 12 ms sleep", ask[api.ContextReply](t, alice, "context", "main.serve").Performance.P50LatencyMs, 11, 1e5)

	j = d.tracing(t, alice, desk)
	desk.Kill()
	if r := decode[api.TraceReply](t, j.exits(t, 0)).Results[0]; r.Status != "stopped" || r.Statistics.TotalCalls < 4 {
		t.Errorf("when the target ends: %+v", r)
	}
	d.leftNothing(t)
}

func TestDaemonEndsInOrderOrByForce(t *testing.T) {
	t.Parallel()
	d := startServing(t, "")
	root := d.as(t, 0)
	desk, _ := startDesk(t, fixture.Default, "doze")
	if info, err := os.Lstat(d.socket); err != nil || info.Mode() != fs.ModeSocket|0o666 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	again := []string{"serve", "--config", "daemon.yaml"}
	d.own.refuses(t, 1, again, "already serving", d.socket)

	j := d.tracing(t, root, desk)
	check(t, d.cmd.Process.Kill())
	contains(t, j.exits(t, 1).stderr.String(), "went away")
	d.leftNothing(t, desk)
	root.refuses(t, 1, []string{"services", "--server", d.socket}, "no daemon answers", "probe serve")
	if store := ask[api.DoctorReply](t, root, "doctor").Store; store != root.path("probe/probe.duckdb") {
		t.Errorf("with a stale socket the store is %s", store)
	}

	d = d.own.serves(t, again[1:]...)
	j = d.tracing(t, root, desk)
	d.terminate(t)
	if r := decode[api.TraceReply](t, j.exits(t, 0)).Results[0]; r.Statistics.TotalCalls < 4 {
		t.Errorf("when the daemon stops: %+v", r)
	}
	between(t, "the stored p50", ask[api.ContextReply](t, d.own, "context", "main.serve").Performance.P50LatencyMs, 11, 1e5)
	d.leftNothing(t, desk)
	if _, err := os.Lstat(d.socket); err == nil {
		t.Error("the socket is still there")
	}
}

func TestServeRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	check(t, os.WriteFile(sh.path("empty.yaml"), nil, 0o600))
	check(t, os.WriteFile(sh.path("token.yaml"), []byte(tokenSettings), 0o600))
	notes := []byte("some notes")
	check(t, os.WriteFile(sh.path("notes"), notes, 0o600))
	serve := func(args ...string) []string { return append([]string{"serve", "--config", "empty.yaml"}, args...) }
	sh.refuses(t, 2, serve("--service", "shop"), "one --watch")
	sh.refuses(t, 2, serve("--server", "probe.sock"), "--socket")
	sh.refuses(t, 2, []string{"help", "nonsense"}, `"nonsense"`)
	sh.refuses(t, 1, serve("--socket", "notes"), "not a socket")
	sh.refuses(t, 1, serve("--socket", fmt.Sprintf("%0108d", 0)), "107 bytes")
	sh.refuses(t, 1, serve("--db", "notes"), "not a probe store")
	sh.refuses(t, 1, serve("--listen", "127.0.0.1:0"), "token", "access.tokens")
	sh.refuses(t, 1, serve("--listen", "7070"), "127.0.0.1:7070")
	sh.refuses(t, 1, serve("--listen", "192.0.2.1:0", "--config", "token.yaml"), "serve.tls")
	if _, err := os.Lstat(sh.path("probe.sock")); err == nil || !bytes.Equal(readFile(t, sh.path("notes")), notes) {
		t.Error("a refusal left a socket, or changed a file")
	}
	contains(t, sh.run(t, "help", "serve").stdout.String(), "--watch")
}

func TestSudoGainsNothingThroughTheDaemon(t *testing.T) {
	t.Parallel()
	sudo, plain := ordinaryUser(t)
	root := indexed(t, "desk", fixture.Default)
	check(t, os.WriteFile(root.path("secret"), []byte("hunter2hunter2hunter2: 1\n"), 0o600))
	for name, settings := range map[string]string{
		"empty.yaml":  "",
		"token.yaml":  "access: {tokens: [{name: a, file: " + root.path("secret") + "}]}",
		"audit.yaml":  "access: {audit_log: " + root.path("secret") + "}",
		"socket.yaml": "serve: {socket: " + root.path("new.sock") + "}",
	} {
		check(t, os.WriteFile(plain.path(name), []byte(settings), 0o644))
	}
	sudo = sudo.with("PROBE_DB=" + plain.db)
	for _, args := range [][]string{{root.path("secret")}, {"token.yaml"}, {"audit.yaml"}, {"empty.yaml", "--db", root.db}} {
		sudo.refuses(t, 1, append([]string{"serve", "--config"}, args...), "permission")
	}
	sudo.with("PROBE_SOCKET=").refuses(t, 1, []string{"serve", "--config", "socket.yaml"}, "permission", "SUDO_UID")

	d := startServing(t, "")
	program := writeExecutable(t, root.path("program"), readFile(t, built(t, "desk", fixture.Default)))
	check(t, os.Chmod(program, 0o700))
	sudo.refuses(t, 1, []string{"--server", d.socket, "index", program}, "permission")
}

func TestDaemonIsFoundOnTheDefaultSocket(t *testing.T) {
	t.Parallel()
	sh := sandbox(t)
	check(t, os.Chmod(sh.dir, 0o777))
	alice, bob := sh.inside(aliceUID), sh.inside(bobUID)
	usesStore := func(s shell, want string, args ...string) *job {
		t.Helper()
		j := s.run(t, append(args, "doctor", "--json")...)
		if got := decode[api.DoctorReply](t, j).Store; got != want {
			t.Errorf("%q uses %s, want %s", args, got, want)
		}
		return j
	}
	own := sh.path("probe/probe.duckdb")
	usesStore(alice, own)

	// Bob got there first.
	check(t, sh.command("install", "-d", "-m", "777", "/run/probe").Run())
	bobs := bob.serves(t, "--db", "bob/bob.duckdb")
	usesStore(bob, sh.path("bob/bob.duckdb"))
	contains(t, usesStore(alice, own).stderr.String(), "not trusted", strconv.Itoa(bobUID))
	contains(t, bobs.stderr.String(), "nothing can be measured")
	check(t, sh.command("rm", "-r", "/run/probe").Run())
	alice.refuses(t, 1, []string{"serve"}, "permission", "sudo")

	sudo := sh.with(fmt.Sprint("SUDO_UID=", aliceUID))
	check(t, os.WriteFile(sh.path("source.yaml"), []byte("serve: {watch: [{target: desk, source: "+sh.dir+"}]}"), 0o644))
	sudo.refuses(t, 1, []string{"serve", "--config", "source.yaml"}, "only source that", daemonConfig)
	contains(t, sudo.serves(t).stderr.String(), "serving "+daemonStore+" on /run/probe/probe.sock")
	usesStore(alice, daemonStore)
	usesStore(alice, "named.duckdb", "--db", "named.duckdb")
	usesStore(alice.with("PROBE_DB=named.duckdb"), daemonStore, "--server", "/run/probe/probe.sock")

	sudo.run(t, "index", built(t, "desk", fixture.Default), "--no-source")
	files, err := sh.command("sh", "-c", "stat -c '%u %a %n' /var/lib/probe /var/lib/probe/*").Output()
	check(t, err)
	contains(t, string(files), "0 700 /var/lib/probe\n", "0 600 "+daemonStore+"\n", "0 600 /var/lib/probe/audit.log\n")
	for _, s := range []shell{alice, sudo} {
		s.refuses(t, 1, []string{"sql", "SELECT 1"}, "never runs SQL", "sudo env -u SUDO_UID")
	}
	if n := sh.number(t, "SELECT count(*) FROM functions WHERE function_name = 'main.lookUp'"); n != 1 {
		t.Errorf("root finds lookUp %v times", n)
	}
}
