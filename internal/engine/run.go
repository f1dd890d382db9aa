package engine

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// stopGrace is how long a program has to exit after SIGTERM.
const stopGrace = 10 * time.Second

// RunRequest asks to start a program and measure it from its first instruction.
type RunRequest struct {
	AttachRequest // without Target
	Command       []string
	Stdin         io.Reader
	Stdout        io.Writer
	Stderr        io.Writer
}

// Run is Attach for a program that it starts as the user. If the program
// outlives the measurement, Run asks it to exit.
func Run(ctx context.Context, b Backend, user access.User, req RunRequest) (*AttachReply, error) {
	if err := req.check(); err != nil {
		return nil, err
	}
	// What cannot work is refused before the program has done anything.
	if e, local := b.(*Engine); local {
		if err := bpf.CheckPrivileges(); err != nil {
			return nil, err
		}
		if err := e.store.Write(ctx, func(store.Writer) error { return nil }); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(req.Command[0], req.Command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = req.Stdin, req.Stdout, req.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user.Credential}
	if user.Credential != nil {
		cmd.Env = append(os.Environ(), "HOME="+user.Home, "USER="+user.Name, "LOGNAME="+user.Name)
	}
	release, err := startHeld(cmd)
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", req.Command[0], WithoutPath(err))
	}

	released := false
	// Time for which the program is held would count against its rates.
	observer := ObserverOf(ctx)
	observer.Running = func() {
		released = true
		release()
	}
	reply, err := attachThroughExecs(WithObserver(ctx, observer), b, cmd.Process.Pid, req.AttachRequest)
	if !released {
		_ = cmd.Process.Kill() // it has not run yet
		release()
	}

	_ = cmd.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	defer kill.Stop()
	_ = cmd.Wait()
	if code := cmd.ProcessState.ExitCode(); code > 0 && reply != nil {
		reply.warn("%s exited with status %d", req.Command[0], code)
	}
	return reply, err
}

// attachThroughExecs goes on with the program that a process turns into, as env
// and launch scripts do. It returns the report on the last.
func attachThroughExecs(ctx context.Context, b Backend, pid int, req AttachRequest) (reply *AttachReply, err error) {
	const maxExecs = 8
	req.Target = strconv.Itoa(pid)
	for execs := 0; ; execs++ {
		p, openErr := process.Open(pid)
		if openErr != nil && execs > 0 {
			return reply, err
		}
		reply, err = AttachProcess.On(ctx, b, req)
		if openErr != nil {
			return reply, err
		}
		replaced := p.Replaced()
		if p.Close(); !replaced || ctx.Err() != nil || execs == maxExecs {
			if err == nil && execs > 0 {
				reply.warn("the command turned into this program, whose start was missed; run it directly to measure that too")
			}
			return reply, err
		}
	}
}

// startHeld starts a command and holds it before its first instruction, until
// release. A traced child stops at its exec, and is traced no longer than that.
func startHeld(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Ptrace = true
	started, proceed, detached := make(chan error), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(detached)
		// Only the thread that started the child may detach from it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		for err == nil {
			if _, err = syscall.Wait4(cmd.Process.Pid, nil, 0, nil); err != syscall.EINTR { //nolint:errorlint // a bare errno
				break
			}
			err = nil
		}
		if started <- err; err == nil {
			<-proceed
			_ = syscall.PtraceDetach(cmd.Process.Pid)
		}
	}()
	return sync.OnceFunc(func() {
		close(proceed)
		<-detached
	}), <-started
}
