package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/launch"
)

// briefRun is a run that does as little as it can besides running a command.
func briefRun(command ...string) []string {
	return append([]string{"run", "--no-source", "--no-uprobes"}, command...)
}

func TestRunExitsAsItsProgramDoes(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	for script, status := range map[string]int{"exit 0": 0, "exit 3": 3, "kill -KILL $$": 137, "kill -TERM $$": 143} {
		// A duration that has not passed excuses nothing.
		j := sh.start(t, nil, briefRun("--json", "--duration", "1 hour", "sh", "-c", script)...).exits(t, status)
		if r := decode[launch.Reply](t, j); r.ExitStatus == nil || *r.ExitStatus != status || r.PID == 0 {
			t.Errorf("%s: the report is %+v", script, r)
		}
	}
	contains(t, sh.start(t, nil, briefRun("sh", "-c", "exit 2")...).exits(t, 2).stdout.String(), "cores busy")

	check(t, os.WriteFile(sh.path("plain"), nil, 0o644))
	writeExecutable(t, sh.path("orphan"), []byte("#!/no/such/interpreter\n"))
	writeExecutable(t, sh.path("garbage"), []byte("\x7fELF and no more"))
	sh.refuses(t, 127, briefRun("no-such-command"), "no-such-command", "PATH")
	sh.refuses(t, 127, briefRun("./orphan"), "interpreter")
	sh.refuses(t, 126, briefRun("./plain"), "permission denied")
	sh.refuses(t, 126, briefRun("./garbage"), "format")
	sh.with("PATH="+sh.dir).refuses(t, 126, briefRun("plain"), "not executable")
}

func TestOnlyTheDurationMakesAnEndedProgramASuccess(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	for _, command := range [][]string{{"sleep", "600"}, {"sh", "-c", "trap 'exit 1' TERM; while sleep 0.05; do :; done"}} {
		if r := ask[launch.Reply](t, sh, briefRun(append([]string{"--duration", "300ms"}, command...)...)...); r.ExitStatus != nil {
			t.Errorf("%v has the status %d", command, *r.ExitStatus)
		}
	}
	// A job that is cancelled, as by a CI system's timeout, has not passed.
	j := sh.attached(t, briefRun("--duration", "1h", "sleep", "600")...)
	check(t, j.cmd.Process.Signal(os.Interrupt))
	contains(t, j.exits(t, 143).stdout.String(), "cores busy")
}

func TestRunUnderSudoFindsTheUsersCommand(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sudo, plain := ordinaryUser(t)
	const securePath = "/usr/bin:/bin"
	for dir, mode := range map[string]os.FileMode{"roots": 0o700, "hers": 0o755, "chosen": 0o755} {
		check(t, os.Mkdir(plain.path(dir), mode))
		for _, name := range []string{"tool", "true"} {
			writeExecutable(t, plain.path(dir+"/"+name), []byte("#!/bin/sh\necho \"ran $0 as $(id -u), beside $(command -v tool)\"\n"))
		}
	}
	// Like sudo, this stays as the parent, with the user's PATH, of a child that has another.
	standIn := writeExecutable(t, plain.path("sudo"), []byte("#!/bin/sh\nPATH=$SECURE_PATH \"$@\"\nexit $?\n"))
	hers := sudo.with("PATH="+strings.Join([]string{plain.path("roots"), plain.path("hers"), securePath}, ":"), "SECURE_PATH="+securePath)
	hers.through = []string{standIn}
	ran := func(file, beside string) string {
		return fmt.Sprintf("ran %s as %d, beside %s\n", plain.path(file), plain.user.Uid, plain.path(beside))
	}
	contains(t, hers.run(t, briefRun("tool")...).stdout.String(), ran("hers/tool", "hers/tool"))
	contains(t, hers.run(t, briefRun("true")...).stdout.String(), ran("hers/true", "hers/tool"))
	chosen := hers.with("SECURE_PATH=" + plain.path("chosen") + ":" + securePath)
	contains(t, chosen.run(t, briefRun("tool")...).stdout.String(), ran("chosen/tool", "chosen/tool"))

	// Here the nearest sudo has no PATH to tell.
	lost := sudo.with("SECURE_PATH=" + securePath)
	lost.through = []string{"env", "-u", "PATH", standIn}
	lost.refuses(t, 127, briefRun("tool"), "sudo has replaced PATH", "command -v tool")
}

func TestSudoUsesTheFilesThatTheUsersVariablesName(t *testing.T) {
	t.Parallel()
	sudo, plain := ordinaryUser(t)
	sudo.through = []string{writeExecutable(t, plain.path("sudo"), []byte("#!/bin/sh\nenv -u PROBE_DB -u XDG_DATA_HOME -u XDG_CONFIG_HOME \"$@\"\nexit $?\n"))}
	named := plain.path("named.duckdb")
	sudo.refuses(t, 1, []string{"search", "pay"}, plain.db)
	sudo.with("PROBE_DB="+named).refuses(t, 1, []string{"search", "pay"}, named)
	check(t, os.MkdirAll(plain.path("probe"), 0o755))
	check(t, os.WriteFile(plain.path("probe/config.yaml"), []byte("hers: true\n"), 0o644))
	sudo.refuses(t, 1, []string{"search", "pay"}, `unknown key "hers"`)
}

func TestVersionIsAlsoAFlag(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	for _, format := range []string{"--json", "--json=false"} {
		if got, want := sh.run(t, "--version", format).stdout.String(), sh.run(t, "version", format).stdout.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	contains(t, sh.run(t).stdout.String(), "--version", "attach")
	contains(t, sh.start(t, nil, "atach").exits(t, 2).stderr.String(), "\n  attach\n")
}
