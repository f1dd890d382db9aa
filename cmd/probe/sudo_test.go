package main

import (
	"bytes"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// ordinaryUser returns two shells of the account nobody, on its default store:
// one as sudo would set it up, and a plain one.
func ordinaryUser(t *testing.T) (sudo, plain shell) {
	t.Helper()
	fixture.NeedRoot(t)
	account, err := user.Lookup("nobody")
	if err != nil {
		fixture.Unavailable(t, "needs the account nobody")
	}
	uid, _ := strconv.Atoi(account.Uid)
	gid, _ := strconv.Atoi(account.Gid)
	plain = newShell(t).with("PROBE_DB=")
	plain.db = plain.path("probe/probe.duckdb")
	check(t, os.Chown(plain.dir, uid, gid))
	sudo = plain.with("SUDO_UID=" + account.Uid)
	plain.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return sudo, plain
}

func TestSudoLeavesEveryFileToTheUser(t *testing.T) {
	t.Parallel()
	sudo, plain := ordinaryUser(t)
	_, pid := startDesk(t, fixture.Default, "doze")
	sudo.run(t, "attach", pid, "--duration", "1s", "--no-source", "-o", "flame.svg")
	sudo.run(t, "export", "-o", "wall.pprof")

	var seen string
	check(t, filepath.Walk(plain.dir, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		if owner := info.Sys().(*syscall.Stat_t); owner.Uid != plain.user.Uid || owner.Gid != plain.user.Gid {
			t.Errorf("%s belongs to %d:%d", path, owner.Uid, owner.Gid)
		}
		seen += path + "\n"
		return nil
	}))
	contains(t, seen, plain.db+"\n", "flame.svg", "wall.pprof")
	contains(t, plain.run(t, "search", "look", "up").stdout.String(), "main.lookUp")
	plain.run(t, "export", "-o", "flame.svg")
}

func TestSudoGainsNothingThroughASymlink(t *testing.T) {
	t.Parallel()
	sudo, plain := ordinaryUser(t)
	_, pid := startDesk(t, fixture.Default, "doze")
	desk := built(t, "desk", fixture.Default)
	sudo.run(t, "attach", pid, "--duration", "300ms", "--no-source")

	// Each of root's files is one that probe would accept, if it could open it.
	root := newShell(t)
	for name, c := range map[string]struct {
		content []byte
		args    []string
	}{
		"export.svg":   {[]byte("root's"), []string{"export", "-o"}},
		"attach.svg":   {[]byte("root's"), []string{"attach", pid, "--no-source", "--duration", "300ms", "-o"}},
		"read.duckdb":  {readFile(t, plain.db), []string{"search", "serve", "--db"}},
		"write.duckdb": {readFile(t, plain.db), []string{"index", desk, "--no-source", "--db"}},
		"config.yaml":  {[]byte("own_packages: [main]\n"), []string{"services", "--config"}},
		"program":      {readFile(t, desk), []string{"index", "--no-source"}},
	} {
		check(t, os.WriteFile(root.path(name), c.content, 0o600))
		check(t, os.Symlink(root.path(name), plain.path(name)))
		sudo.refuses(t, 1, append(c.args, name), "permission")
		if !bytes.Equal(readFile(t, root.path(name)), c.content) {
			t.Errorf("root's %s was changed", name)
		}
	}
}
