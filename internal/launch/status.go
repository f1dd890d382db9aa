package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/access"
)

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
