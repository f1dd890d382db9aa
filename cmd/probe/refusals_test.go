package main

import (
	"bytes"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

func TestWrongCallsExitWith2(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	// PID stands for one that no process can have.
	for call, want := range map[string]string{
		"frobnicate":                                   "unknown command",
		"attach":                                       "attach TARGET",
		"attach PID PID":                               "attach TARGET",
		"attach PID --frobnicate":                      "--frobnicate",
		"attach PID --duration soon":                   "--duration",
		"attach PID --duration -1s":                    "negative",
		"attach PID --hz 0":                            "Hz",
		"attach PID --hz 1000000":                      "Hz",
		"attach PID --func f --no-uprobes":             "--no-uprobes",
		"attach PID --source . --no-source":            "--no-source",
		"attach PID -o flame.png":                      ".svg",
		"attach PID -o -":                              "probe export",
		"run":                                          "COMMAND",
		"trace PID":                                    "FUNCTION",
		"trace PID f --duration 601s":                  "600 s",
		"trace PID" + strings.Repeat(" f", 51):         "50",
		"trace PID f --sample-rate 0":                  "--sample-rate",
		"trace PID f --min-duration -1s":               "negative",
		"attach PID" + strings.Repeat(" --func f", 51): "50",
		"search":                      "QUERY",
		"search pay --limit 0":        "limit",
		"context f --since Christmas": "15m",
		"export --format png":         "svg",
		"export --type heap":          "wall or cpu",
		"export --json":               "-o flame.svg",
		"completion bsh":              "bsh",
		"services shop":               "probe services",
	} {
		sh.refuses(t, 2, strings.Fields(strings.ReplaceAll(call, "PID", noSuchPID)), want)
	}
	if _, err := os.Stat(sh.db); err == nil {
		t.Error("a wrong call made a store")
	}
}

// noSuchPID is above the kernel's PID_MAX_LIMIT.
const noSuchPID = "4194305"

func TestUnfitTargetsGetOneClearMessage(t *testing.T) {
	t.Parallel()
	sh, desk := indexed(t, "desk", fixture.Default), built(t, "desk", fixture.Default)
	before := readFile(t, sh.db)

	script := writeExecutable(t, sh.path("start.sh"), []byte("#!/bin/sh\necho ready\nread line\n"))
	truncated := writeExecutable(t, sh.path("truncated"), readFile(t, desk)[:300_000])
	sh.refuses(t, 1, []string{"attach", noSuchPID}, "no such process", "ps -e")
	sh.refuses(t, 1, []string{"trace", sh.path("not-running"), "f"}, "no such process")
	sh.refuses(t, 1, []string{"attach", noSuchPID, "-o", "nowhere/flame.svg"}, "cannot write nowhere/flame.svg")
	sh.refuses(t, 1, []string{"index", script}, "script", "/bin/sh")
	sh.refuses(t, 1, []string{"index", truncated}, "truncated", "copy it again")
	sh.refuses(t, 1, []string{"index", sh.dir}, "not a regular file")
	sh.refuses(t, 1, []string{"index", "missing"}, "missing", "no such file")
	sh.refuses(t, 1, []string{"index", desk, "--source", "nowhere"}, "nowhere")
	t.Run("kernel thread", func(t *testing.T) {
		if name, _ := os.ReadFile("/proc/2/comm"); string(name) != "kthreadd\n" {
			t.Skip("this pid namespace shows no kernel thread")
		}
		sh.refuses(t, 1, []string{"attach", "2"}, "kernel thread", "pid of a service")
	})
	if !bytes.Equal(readFile(t, sh.db), before) {
		t.Error("a refused command changed the store")
	}
}

func TestMissingPrivilegesAskForSudo(t *testing.T) {
	t.Parallel()
	_, user := ordinaryUser(t)
	desk := built(t, "desk", fixture.Default)
	own := exec.Command(desk, "serve")
	own.SysProcAttr = &unix.SysProcAttr{Credential: user.user}
	for _, target := range []*fixture.Program{fixture.StartCommand(t, own), fixture.Start(t, desk, "serve")} {
		user.refuses(t, 1, []string{"attach", strconv.Itoa(target.PID)}, "sudo")
		user.refuses(t, 1, []string{"trace", strconv.Itoa(target.PID), "main.serve"}, "sudo")
	}
	user.refuses(t, 1, []string{"run", "--", desk, "count"}, "sudo")
}

func TestUnfitStoresAreLeftAlone(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	desk := built(t, "desk", fixture.Default)

	notes := newShell(t)
	check(t, os.WriteFile(notes.db, []byte("These are somebody's notes.\n"), 0o600))
	newer := indexed(t, "desk", fixture.Default)
	db, err := sql.Open("duckdb", newer.db)
	check(t, err)
	_, err = db.Exec("UPDATE probe_format SET version = version + 1")
	check(t, errors.Join(err, db.Close()))

	for want, sh := range map[string]shell{"not a probe store": notes, "newer version": newer} {
		before := readFile(t, sh.db)
		for _, args := range [][]string{{"attach", pid}, {"trace", pid, "main.serve"}, {"index", desk}, {"search", "serve"}, {"services"}, {"sql", "SELECT 1"}, {"run", desk, "count"}} {
			sh.refuses(t, 1, args, sh.db, want, "--db")
		}
		if !bytes.Equal(readFile(t, sh.db), before) {
			t.Errorf("the file that is %s was changed", want)
		}
	}
}

func TestFullDiskLosesNothingStored(t *testing.T) {
	t.Parallel()
	_, pid := startDesk(t, fixture.Default, "doze")
	sh, shares := newShell(t), built(t, "shares", fixture.Default)

	// The mount is seen by this thread and what it starts, and ends with the thread.
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		fixture.Unavailable(t, "needs a mount namespace: "+err.Error())
	}
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(t, unix.Mount("tmpfs", sh.dir, "tmpfs", 0, "size=16m"))
	t.Cleanup(func() { check(t, unix.Unmount(sh.dir, unix.MNT_DETACH)) })

	sh.run(t, "attach", pid, "--duration", "500ms", "--no-source", "-o", "flame.svg")
	const stored = "SELECT sum(samples) FROM stack_samples"
	samples := sh.number(t, stored)
	if err := os.WriteFile(sh.path("ballast"), make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	sh.refuses(t, 1, []string{"attach", pid, "--duration", "500ms", "--no-source"}, "no room on the disk", "free some space")
	sh.refuses(t, 1, []string{"index", shares, "--no-source"}, "no room on the disk")
	sh.refuses(t, 1, []string{"export", "-o", "wall.pprof"}, "wall.pprof", "no space left")
	if _, err := os.Stat(sh.path("wall.pprof")); err == nil {
		t.Error("a part of the export was left behind")
	}
	if kept := sh.number(t, stored); kept != samples {
		t.Errorf("%v samples were stored, and %v are now", samples, kept)
	}
	check(t, os.Remove(sh.path("ballast")))
	sh.run(t, "index", shares, "--no-source")

	// A disk that fills meanwhile costs the rest of the samples, but not the report.
	for _, args := range [][]string{{"attach", pid, "--no-source", "-o", "late.svg"}, {"trace", pid, "lookUp"}} {
		j := sh.attached(t, append(args, "--duration", "2s")...)
		if err := os.WriteFile(sh.path("ballast"), make([]byte, 16<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		contains(t, j.exits(t, 1).stdout.String(), "main.lookUp")
		contains(t, j.stderr.String(), "is not stored", "no room on the disk")
		if strings.Contains(j.String(), "measurement is stored") {
			t.Errorf("it claims to have stored: %s", j)
		}
		check(t, os.Remove(sh.path("ballast")))
	}
}
