package process

import (
	"os"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

func TestOwnerIsOnlyAUserWhoHoldsTheWholeProcess(t *testing.T) {
	fixture.NeedRoot(t)
	const nobody = 65534
	program := fixture.Build(t, "rights", fixture.Stripped)
	as := &syscall.Credential{Uid: nobody, Gid: nobody}
	for name, c := range map[string]struct {
		job  string
		attr syscall.SysProcAttr
		want int
	}{
		"root":             {"plain", syscall.SysProcAttr{}, 0},
		"a user":           {"plain", syscall.SysProcAttr{Credential: as}, nobody},
		"dropped wholly":   {"dropped", syscall.SysProcAttr{}, nobody},
		"not dumpable":     {"undumpable", syscall.SysProcAttr{Credential: as}, NoOwner},
		"a saved uid":      {"saved", syscall.SysProcAttr{}, NoOwner},
		"a saved gid":      {"group", syscall.SysProcAttr{}, NoOwner},
		"a thread of root": {"thread", syscall.SysProcAttr{}, NoOwner},
		"a capability":     {"dumpable", syscall.SysProcAttr{Credential: as, AmbientCaps: []uintptr{unix.CAP_NET_BIND_SERVICE}}, NoOwner},
	} {
		cmd := exec.Command(program, c.job)
		cmd.SysProcAttr = &c.attr
		target := fixture.StartCommand(t, cmd)
		p := open(t, target.PID)
		if got := p.Owner(); got != c.want {
			t.Errorf("%s: the owner is %d, want %d", name, got, c.want)
		}
		if all := All(); !slices.Contains(all, target.PID) || !slices.Contains(all, os.Getpid()) || !slices.IsSorted(all) {
			t.Errorf("%s: All() = %v", name, all)
		}
		target.Kill()
		fixture.Eventually(t, "it has ended", func() bool { return !p.Alive() })
		if got := p.Owner(); got != NoOwner {
			t.Errorf("%s: once it has ended the owner is %d", name, got)
		}
	}
}
