package main

import (
	"database/sql"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// holdStore opens a store as DuckDB's shell would, without probe's own locks.
func holdStore(t *testing.T, path string) (release func()) {
	t.Helper()
	var db *sql.DB
	fixture.Eventually(t, "the store is held", func() bool {
		var err error
		db, err = sql.Open("duckdb", path)
		return err == nil
	})
	t.Cleanup(func() { _ = db.Close() })
	return func() { check(t, db.Close()) }
}

func TestAttachReportsWhileAnotherProgramHoldsTheStore(t *testing.T) {
	t.Parallel()
	for _, fromTheStart := range []bool{false, true} {
		t.Run(map[bool]string{false: "at the end", true: "throughout"}[fromTheStart], func(t *testing.T) {
			t.Parallel()
			sudo, plain := ordinaryUser(t)
			_, pid := startDesk(t, fixture.Default, "serve")
			var release func()
			if fromTheStart {
				plain.run(t, "index", built(t, "hot", fixture.Default), "--no-source")
				release = holdStore(t, plain.db)
			}
			attach := sudo.start(t, nil, "attach", pid, "--duration", "0", "--no-source", "--json")
			if fromTheStart {
				fixture.Eventually(t, "something is spooled", func() bool { return len(spooled(t, plain.db)) > 0 })
			} else {
				fixture.Eventually(t, "the store exists", func() bool { _, err := os.Stat(plain.db); return err == nil })
				plain.run(t, "context", "main.serve")
				release = holdStore(t, plain.db)
			}
			report := decode[api.AttachReply](t, attach.interrupt(t))
			contains(t, attach.String(), "the next command stores it")
			for _, file := range spooled(t, plain.db) {
				info, err := os.Stat(file)
				if check(t, err); info.Sys().(*syscall.Stat_t).Uid != plain.user.Uid || info.Mode().Perm() != 0o600 {
					t.Errorf("%s is not private to the user", file)
				}
			}
			release()

			for range 2 {
				if stored := plain.number(t, "SELECT sum(samples) FROM stack_samples"); stored == 0 || int64(stored) != report.CPUSamples+report.WallSamples {
					t.Errorf("%v samples are stored of %d", stored, report.CPUSamples+report.WallSamples)
				}
			}
			contains(t, plain.run(t, "context", "--service", "desk", "main.serve").stdout.String(), "main.lookUp")
			if left := spooled(t, plain.db); left != nil {
				t.Errorf("%v still wait", left)
			}
		})
	}
}

func spooled(t *testing.T, db string) []string {
	files, err := filepath.Glob(db + ".spool/*.zst")
	check(t, err)
	return files
}

func TestDaemonWatchesWhileAnotherProgramHoldsTheStore(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startDesk(t, fixture.Default, "serve")
	sh.run(t, "index", built(t, "hot", fixture.Default), "--no-source")
	release := holdStore(t, sh.db)
	d := sh.serves(t, "--watch", pid)
	fixture.Eventually(t, "the watch has begun", func() bool { return len(spooled(t, sh.db)) > 0 })
	d.terminate(t)
	release()
	if seconds := sh.number(t, "SELECT sum(time_ms) / 1000 FROM stack_samples WHERE list_contains(stack, 'main.serve')"); seconds < 1 {
		t.Errorf("only %v s are stored", seconds)
	}
}
