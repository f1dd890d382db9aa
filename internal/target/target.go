// Package target finds the process that a request names, checks the caller's right over
// it, and opens it. It also lists the processes that a daemon watches.
package target

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// Target is a live process whose executable has been read.
type Target struct {
	*process.Image
	Owner int
	// Service is the name that it was found by or goes by, if that is not its executable's.
	Service string
	// Layout is that of its Go runtime. NoLayout says why a Go program has none. Both are
	// nil for other programs, and until ReadLayout.
	Layout   *goruntime.Layout
	NoLayout error
}

// Open finds a process that the permit's right reaches, and reads its executable.
func (f *Finder) Open(ctx context.Context, permit access.Permit, locate Locator, name string) (_ *Target, err error) {
	p, service, err := locate(ctx, permit, name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	t, usual := &Target{Service: service, Owner: p.Owner()}, f.usualName(p)
	switch allowed := permit.Allows(usual, t.Owner); {
	case !allowed && t.Owner == access.Nobody:
		return nil, permit.Refuse("%s pid %d, which is not dumpable or runs with more than one user's rights", permit.Right, p.PID)
	case !allowed:
		return nil, permit.Refuse("%s pid %d, which belongs to uid %d", permit.Right, p.PID, t.Owner)
	case p.PID == os.Getpid():
		return nil, fmt.Errorf("pid %d is this command itself; give the pid of a service", p.PID)
	}
	if service == "" && usual != p.Name() {
		t.Service = usual
	}
	if permit.Right == access.Probe {
		if err := bpf.CheckPrivileges(); err != nil {
			return nil, err
		}
	}
	if t.Image, err = p.Image(); err != nil {
		return nil, err
	}
	// A service's process is found again by this path, so it is not the one inside a chroot.
	t.Path = p.Path
	return t, nil
}

// ReadLayout prepares the target for measuring. It fails only if nothing can be measured.
func (t *Target) ReadLayout() error {
	if t.Arch != runtime.GOARCH {
		return fmt.Errorf("%s is built for %s and runs under an emulator here, which hides its code", t.Process.Path, t.Arch)
	}
	if t.Go != nil {
		t.NoLayout = t.Guard(func() (err error) {
			t.Layout, err = goruntime.ReadLayout(t.Binary)
			return err
		})
	}
	return nil
}

// Release closes the process and its files.
func (t *Target) Release() {
	_ = t.Close()
	t.Process.Close()
}

// StartedAt returns when the process started, or zero if the clock cannot tell.
func (t *Target) StartedAt() time.Time {
	const tick = 10 * time.Millisecond // USER_HZ is 100 on every supported architecture
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return time.Time{}
	}
	started := time.Now().Add(time.Duration(t.Process.StartTime)*tick - time.Duration(uptime.Nano())).Round(0)
	if started.Unix() <= 0 {
		return time.Time{}
	}
	return started
}
