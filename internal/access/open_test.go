package access

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

func TestCallerDoesNotReachWhatTheProcessHasOpen(t *testing.T) {
	fixture.NeedRoot(t)
	dir := fixture.PublicDir(t)
	at := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(
		os.Mkdir(at("private"), 0o700), os.WriteFile(at("private/hidden"), nil, 0o644), os.WriteFile(at("unreadable"), nil, 0o600),
		os.WriteFile(at("public"), nil, 0o644), os.Symlink("public", at("link")), syscall.Mkfifo(at("fifo"), 0o666),
	); err != nil {
		t.Fatal(err)
	}
	hidden, err := os.Open(at("private/hidden"))
	if err != nil {
		t.Fatal(err)
	}
	defer hidden.Close()
	caller := User{Credential: &syscall.Credential{Uid: 54321, Gid: 54321}, remote: true}
	for path, want := range map[string]string{
		at("public"): "<nil>", at("link"): "<nil>", at("fifo"): "not a regular file",
		at("private/hidden"): "permission denied", at("unreadable"): "permission denied",
		fmt.Sprint("/proc/self/fd/", hidden.Fd()): "own path",
	} {
		err := caller.Do(func() error {
			f, err := OpenForCaller(path)
			if err == nil {
				f.Close()
			}
			return err
		})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v, want %s", path, err, want)
		}
	}
}
