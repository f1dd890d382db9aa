package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func TestFailedWriteLeavesAnExistingFileAsItWas(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	sh.run(t, "index", built(t, "desk", fixture.Default), "--no-source")
	before, export := bytes.Repeat([]byte("old\n"), 200), []string{"export", "-o", "graph.json"}
	check(t, os.WriteFile(sh.path("graph.json"), before, 0o600))

	limited := sh
	limited.through = []string{"sh", "-ec", `ulimit -f 1; exec "$@"`, "sh"}
	limited.refuses(t, 1, export, "cannot write graph.json", "too large")
	if got := readFile(t, sh.path("graph.json")); !bytes.Equal(got, before) {
		t.Errorf("the file became %.40q", got)
	}
	if left, _ := filepath.Glob(sh.path(".*")); left != nil {
		t.Errorf("%v was left behind", left)
	}
}

func TestOverwritingKeepsAFilesModeAndLinks(t *testing.T) {
	for name, link := range map[string]func(old, name string) error{"alone": nil, "hard link": os.Link, "symbolic link": os.Symlink} {
		path := filepath.Join(t.TempDir(), "flame.svg")
		check(t, os.WriteFile(path, []byte("a longer profile"), 0o600))
		check(t, os.Chmod(path, 0o646))
		written := path
		if link != nil {
			written += ".link"
			check(t, link(path, written))
		}
		check(t, new(app).writeFile(written, []byte("new")))
		info, err := os.Stat(path)
		check(t, err)
		if got := readFile(t, path); string(got) != "new" || info.Mode() != 0o646 {
			t.Errorf("%s: the file holds %q, and has the mode %v", name, got, info.Mode())
		}
	}
}
