package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// sudoByNobody makes the test look as if nobody had started it with sudo.
func sudoByNobody(t *testing.T) (User, *user.User) {
	t.Helper()
	fixture.NeedRoot(t)
	account, err := user.Lookup("nobody")
	if err != nil {
		fixture.Unavailable(t, err.Error())
	}
	t.Setenv("SUDO_UID", account.Uid)
	u, err := Invoker()
	if err != nil {
		t.Fatal(err)
	}
	return u, account
}

// rights returns the kernel's account of the calling thread.
func rights() string {
	// Or the goroutine could leave, and Do take the thread, between open and read.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	status, err := os.ReadFile("/proc/thread-self/status")
	if err != nil {
		return err.Error()
	}
	var words []string
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); slices.Contains([]string{"Uid:", "Gid:", "Groups:", "CapPrm:", "CapEff:"}, fields[0]) {
			words = append(words, fields...)
		}
	}
	return strings.Join(words, " ")
}

func TestDoHasOnlyTheUsersRightsAndOthersStayRoot(t *testing.T) {
	u, account := sudoByNobody(t)
	groups, err := exec.Command(fixture.Tool(t, "id"), "-G", account.Username).Output()
	if err != nil {
		t.Fatal(err)
	}
	root, want := rights(), fmt.Sprintf("Uid: %[1]s %[1]s %[1]s %[1]s Gid: %[2]s %[2]s %[2]s %[2]s Groups: %[3]s CapPrm: %016[4]d CapEff: %016[4]d",
		account.Uid, account.Gid, strings.TrimSpace(string(groups)), 0)
	private := filepath.Join(fixture.PublicDir(t), "private")
	if err := os.WriteFile(private, nil, 0o660); err != nil {
		t.Fatal(err)
	}
	checkRoot := func() {
		if got := rights(); got != root {
			t.Errorf("outside Do: %s", got)
		}
	}
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			for range 20 {
				err := u.Do(func() error {
					var other sync.WaitGroup
					other.Go(checkRoot)
					other.Wait()
					if got := rights(); got != want {
						t.Errorf("in Do: %s, want %s", got, want)
					}
					_, err := os.ReadFile(private)
					return err
				})
				if !errors.Is(err, fs.ErrPermission) {
					t.Errorf("reading root's file: %v", err)
				}
				checkRoot()
			}
		})
	}
	all.Wait()
	fixture.Eventually(t, "every thread is root's", func() bool {
		threads, _ := filepath.Glob("/proc/self/task/*/status")
		return !slices.ContainsFunc(threads, func(path string) bool {
			status, _ := os.ReadFile(path)
			return !strings.Contains(string(status), "Uid:\t0\t0\t0\t0")
		})
	})
}

func TestDoRunsNothingIfItCannotChangeUser(t *testing.T) {
	u := User{Name: "ghost", Credential: &syscall.Credential{Uid: 1, Gid: 1, Groups: []uint32{1<<32 - 1}}}
	if err := u.Do(func() error { t.Error("it ran"); return nil }); err == nil || !strings.Contains(err.Error(), "ghost") {
		t.Errorf("error = %v", err)
	}
}

func TestUnderSudoDirectoriesAreTheUsers(t *testing.T) {
	t.Setenv("HOME", "/root")
	t.Setenv("XDG_DATA_HOME", "relative")
	t.Setenv("XDG_CONFIG_HOME", "/settings")
	if u, account := sudoByNobody(t); u.Name != "nobody" || u.DataDir() != filepath.Join(account.HomeDir, ".local/share") || u.ConfigDir() != "/settings" {
		t.Errorf("%s has %s and %s", u.Name, u.DataDir(), u.ConfigDir())
	}
}

func TestWithoutSudoTheInvokerIsTheProcess(t *testing.T) {
	t.Setenv("HOME", "/home/here")
	for _, id := range []string{"", "0"} {
		t.Setenv("SUDO_UID", id)
		if u, err := Invoker(); err != nil || u.Credential != nil || u.Home != "/home/here" {
			t.Errorf("SUDO_UID=%q: %+v, %v", id, u, err)
		}
	}
}

func TestBadSudoUIDIsAnErrorAndNeverRoot(t *testing.T) {
	fixture.NeedRoot(t)
	for _, id := range []string{"nobody", "-1", " 1", "4294967295", "4294967296", "1987654321"} {
		t.Setenv("SUDO_UID", id)
		if u, err := Invoker(); err == nil || !strings.Contains(err.Error(), "SUDO_UID") || !strings.Contains(err.Error(), id) {
			t.Errorf("SUDO_UID=%q: %+v, %v", id, u, err)
		}
	}
}
