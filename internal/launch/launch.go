// Package launch starts a program as the user, and has a backend measure it from its first
// instruction.
package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/process"
)

// stopGrace is how long a program has to exit after SIGTERM.
const stopGrace = 10 * time.Second

// Request asks to start a program and measure it from its first instruction.
type Request struct {
	api.AttachRequest // without Target
	Command           []string
	Stdin             io.Reader
	Stdout            io.Writer
	Stderr            io.Writer
}

// Reply is the report on a program that has ended.
type Reply struct {
	api.AttachReply
	// ExitStatus is the program's, as a shell gives it. It is null if probe ended
	// the program because the duration had passed, which is no failure.
	ExitStatus *int `json:"exit_status"`
}

// Run is api.AttachProcess for a program that it starts as the user. If the program
// outlives the measurement, Run asks it to exit. An error is a StatusError if the
// program could not be started, or if it failed as well.
func Run(ctx context.Context, b api.Backend, user access.User, req Request) (*Reply, error) {
	if err := req.Check(); err != nil {
		return nil, err
	}
	// What cannot work is refused before the program has done anything.
	if local, ok := b.(interface{ CheckReady(context.Context) error }); ok {
		if err := local.CheckReady(ctx); err != nil {
			return nil, err
		}
	}
	name := req.Command[0]
	cmd, err := req.commandAs(user)
	if err != nil {
		return nil, cannotStart(name, err)
	}
	release, err := startHeld(cmd)
	if errors.Is(err, fs.ErrNotExist) && user.Do(func() error { return syscall.Access(cmd.Path, 0) }) == nil {
		err = fmt.Errorf("the interpreter or loader that it names is missing: %w", WithoutPath(err))
	}
	if err != nil {
		return nil, cannotStart(name, err)
	}

	released := false
	// Time for which the program is held would count against its rates.
	observer := api.ObserverOf(ctx)
	observer.Running = func() {
		released = true
		release()
	}
	began := time.Now()
	report, err := attachThroughExecs(api.WithObserver(ctx, observer), b, cmd.Process.Pid, req.AttachRequest)
	if !released {
		_ = cmd.Process.Kill() // it has not run yet
		release()
	}
	outlived := !hasExited(cmd.Process.Pid)
	expired := outlived && req.Duration > 0 && time.Since(began) >= req.Duration && ctx.Err() == nil

	_ = cmd.Process.Signal(syscall.SIGTERM)
	kill := time.AfterFunc(stopGrace, func() { _ = cmd.Process.Kill() })
	defer kill.Stop()
	if waitErr := cmd.Wait(); cmd.ProcessState == nil {
		return nil, errors.Join(err, waitErr)
	}
	status, how := exitStatus(cmd.ProcessState)
	switch {
	case err != nil && (status == 0 || outlived || !released):
		return nil, err
	case err != nil:
		return nil, &StatusError{status, fmt.Errorf("%s %s, and measuring it failed: %w", name, how, err)}
	}
	reply := &Reply{AttachReply: *report}
	if !expired {
		reply.ExitStatus = &status
	}
	if askedFor := expired && status == statusSignalled+int(syscall.SIGTERM); status != 0 && !askedFor {
		reply.Warn("%s %s", name, how)
	}
	return reply, nil
}

// commandAs finds the program as the user would, and prepares it to run as the user.
func (req *Request) commandAs(user access.User) (*exec.Cmd, error) {
	path, usersOwn := user.SearchPath()
	file, err := user.LookPath(req.Command[0], path)
	switch {
	case errors.Is(err, access.ErrNotOnPath) && !usersOwn:
		return nil, fmt.Errorf(`%w, but sudo has replaced PATH with %s; give its whole path, as in "$(command -v %s)"`, err, path, advice.Quote(req.Command[0]))
	case errors.Is(err, access.ErrNotOnPath):
		return nil, fmt.Errorf("%w; check its name, or give its path, as in ./%s", err, req.Command[0])
	case err != nil:
		return nil, err
	}
	cmd := &exec.Cmd{Path: file, Args: req.Command, Stdin: req.Stdin, Stdout: req.Stdout, Stderr: req.Stderr}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user.Credential}
	if user.Credential != nil {
		cmd.Env = append(os.Environ(), "HOME="+user.Home, "USER="+user.Name, "LOGNAME="+user.Name, "PATH="+path)
	}
	return cmd, nil
}

// attachThroughExecs goes on with the program that a process turns into, as env
// and launch scripts do. It returns the report on the last.
func attachThroughExecs(ctx context.Context, b api.Backend, pid int, req api.AttachRequest) (reply *api.AttachReply, err error) {
	const maxExecs = 8
	req.Target = strconv.Itoa(pid)
	for execs := 0; ; execs++ {
		p, openErr := process.Open(pid)
		if openErr != nil && execs > 0 {
			return reply, err
		}
		reply, err = api.AttachProcess.On(ctx, b, req)
		if openErr != nil {
			return reply, err
		}
		replaced := p.Replaced()
		p.Close()
		if !replaced || ctx.Err() != nil || execs == maxExecs {
			if err == nil && execs > 0 {
				reply.Warn("the command turned into this program, whose start was missed; run it directly to measure that too")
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
		started <- err
		if err == nil {
			<-proceed
			_ = syscall.PtraceDetach(cmd.Process.Pid)
		}
	}()
	return sync.OnceFunc(func() {
		close(proceed)
		<-detached
	}), <-started
}

// The statuses that a shell gives for a command that did not exit by itself.
const (
	statusCannotRun = 126
	statusNotFound  = 127
	statusSignalled = 128 // plus the signal's number
)

// StatusError is a failure of Run for which probe exits with a status of the program's.
type StatusError struct {
	Status int
	Err    error
}

func (e *StatusError) Error() string { return e.Err.Error() }

func (e *StatusError) Unwrap() error { return e.Err }

// cannotStart gives a command that could not be started a shell's status for that.
// A failure that is not the command's, such as one of fork, stays probe's.
func cannotStart(name string, err error) error {
	err = fmt.Errorf("starting %s: %w", name, WithoutPath(err))
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, access.ErrNotOnPath), errno == unix.ENOENT, errno == unix.ENOTDIR:
		return &StatusError{statusNotFound, err}
	case errno == unix.EPERM: // which is how ptrace is refused
		return err
	case errors.Is(err, fs.ErrPermission), errno == unix.ENOEXEC, errno == unix.ETXTBSY, errno == unix.ELOOP, errno == unix.E2BIG, errno == unix.ENAMETOOLONG:
		return &StatusError{statusCannotRun, err}
	}
	return err
}

// exitStatus returns the status that a shell would give a program, and how the
// program ended in words.
func exitStatus(state *os.ProcessState) (status int, how string) {
	if wait, ok := state.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		return statusSignalled + int(wait.Signal()), fmt.Sprintf("was ended by signal %d (%v)", wait.Signal(), wait.Signal())
	}
	return state.ExitCode(), fmt.Sprintf("exited with status %d", state.ExitCode())
}

// hasExited reports whether a child has ended, and leaves it to be waited for.
func hasExited(pid int) bool {
	var info unix.Siginfo
	return unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil || info.Signo != 0
}

// WithoutPath returns the cause of an error whose message names the path already.
func WithoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
