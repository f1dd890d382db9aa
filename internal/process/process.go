// Package process looks at a live process from outside: its executable,
// mappings, namespaces and memory. Nothing here stops or changes the process.
package process

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/advice"
)

// Addr is an address in a running process.
type Addr uint64

var (
	// ErrNotFound means that no process matches.
	ErrNotFound = advice.UnknownProcess.Errorf("no such process")
	// ErrGone means that the process has exited, or now runs another program.
	ErrGone = errors.New("the process has ended")
)

// Process is a handle on one run of one program. It keeps its meaning when
// the pid is reused.
type Process struct {
	PID       int
	Path      string // of the executable when it was started, in the process's own mount namespace
	StartTime uint64 // in clock ticks since boot; with PID it names the process for good

	pidfd int
	exe   fs.FileInfo
	// maps is /proc/PID/maps, which the kernel ties to the address space that the
	// process had when it was opened. An exec ends that, even of the same file.
	maps *os.File
	// leaderExited says that the first thread had exited by Open.
	leaderExited bool
	reader       atomic.Int64 // the thread through which memory is read
}

// pfKthread is PF_KTHREAD in the flags field of /proc/PID/stat.
const pfKthread = 0x00200000

// Open returns the process with the given pid. A thread's id stands for its process.
func Open(pid int) (*Process, error) {
	status, err := readStatus(procFile(pid, "status"))
	if err != nil {
		return nil, describe(pid, err)
	}
	if tgid, err := strconv.Atoi(status["Tgid"]); err == nil {
		pid = tgid
	}
	pidfd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, describe(pid, err)
	}
	p := &Process{PID: pid, pidfd: pidfd}
	if err := p.identify(status["Name"]); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Process) identify(name string) error {
	fields, err := readStat(p.PID)
	if err != nil {
		return err
	}
	if bits, _ := strconv.ParseUint(fields[statFlags], 10, 64); bits&pfKthread != 0 {
		return fmt.Errorf("pid %d is the kernel thread [%s], which runs no program; give the pid of a service", p.PID, name)
	}
	thread := p.Thread()
	p.reader.Store(int64(thread))
	p.leaderExited = thread != p.PID
	if fields[statState] == "Z" && !p.leaderExited {
		return fmt.Errorf("pid %d (%s) is a zombie: %w; give the pid of a running service", p.PID, name, ErrGone)
	}
	p.StartTime, _ = strconv.ParseUint(fields[statStartTime], 10, 64)
	if p.maps, err = os.Open(p.file("maps")); err != nil {
		return describe(p.PID, err)
	}
	if p.Path, err = executablePath(p.PID); err != nil {
		return describe(p.PID, err)
	}
	if p.exe, err = os.Stat(p.file("exe")); err != nil {
		return describe(p.PID, err)
	}
	return nil
}

// Close releases the handle.
func (p *Process) Close() {
	_ = unix.Close(p.pidfd)
	_ = p.maps.Close()
}

// Alive reports whether the process still runs the program that it ran at Open.
func (p *Process) Alive() bool { return !p.exited() && p.hasSameAddressSpace() }

// Replaced reports whether the process lives on, but has executed a program.
func (p *Process) Replaced() bool {
	if p.hasSameAddressSpace() {
		return false
	}
	// A process that is exiting has lost its address space too, but has no other.
	_, err := os.Stat(p.file("exe"))
	return err == nil && !p.exited()
}

// exitTimeout is how long the other threads of a dying process may outlast its memory.
const exitTimeout = 5 * time.Second

// AwaitEnd is for a caller whose read has failed with ErrGone. Reads fail once the
// threads have let go of the process's memory, but Alive can stay true for a moment
// longer. AwaitEnd waits until it is false and returns ErrGone, or else times out.
func (p *Process) AwaitEnd() error {
	for deadline := time.Now().Add(exitTimeout); p.Alive(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("pid %d has not ended, but its memory can no longer be read", p.PID)
		}
	}
	return fmt.Errorf("pid %d: %w", p.PID, ErrGone)
}

func (p *Process) exited() bool {
	n, err := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0)
	return err == nil && n > 0
}

// hasSameAddressSpace reports whether there has been no exec or exit since Open.
func (p *Process) hasSameAddressSpace() bool {
	// p.maps goes empty when the thread that it was opened through exits, so it says
	// nothing once the first has. But a thread that calls exec becomes the first again.
	if p.leaderExited {
		return p.Thread() != p.PID
	}
	var first [1]byte
	n, _ := p.maps.ReadAt(first[:], 0)
	return n > 0
}

// Executable opens the file that the process runs, even if its path has since
// been deleted or given to another file.
func (p *Process) Executable() (*os.File, error) {
	f, err := os.Open(p.file("exe"))
	if err != nil {
		return nil, describe(p.PID, err)
	}
	if info, err := f.Stat(); err != nil || !os.SameFile(info, p.exe) || !p.hasSameAddressSpace() {
		f.Close()
		return nil, fmt.Errorf("pid %d: %w", p.PID, ErrGone)
	}
	return f, nil
}

// Args returns the command line, which the process is free to rewrite.
func (p *Process) Args() []string { return readArgs(p.PID) }

// Namespace is a process's own pid namespace, and its pid there. BPF programs
// recognise a process by these, which hold in whatever namespace probe runs.
type Namespace struct {
	Dev, Ino uint64
	PID      uint32
}

// Namespace returns the process's innermost pid namespace.
func (p *Process) Namespace() (Namespace, error) {
	var st unix.Stat_t
	if err := unix.Stat(p.file("ns/pid"), &st); err != nil {
		return Namespace{}, describe(p.PID, err)
	}
	status, err := readStatus(procFile(p.PID, "status"))
	if err != nil {
		return Namespace{}, describe(p.PID, err)
	}
	// Inside the kernel a device number is the major above 20 bits of minor.
	ns := Namespace{Dev: uint64(unix.Major(st.Dev))<<20 | uint64(unix.Minor(st.Dev)), Ino: st.Ino, PID: uint32(p.PID)}
	if pids := strings.Fields(status["NSpid"]); len(pids) > 0 {
		inner, err := strconv.ParseUint(pids[len(pids)-1], 10, 32)
		if err != nil {
			return Namespace{}, fmt.Errorf("NSpid of pid %d: %w", p.PID, err)
		}
		ns.PID = uint32(inner)
	}
	return ns, nil
}

func (p *Process) file(name string) string { return threadFile(p.PID, name) }

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func executablePath(pid int) (string, error) {
	path, err := os.Readlink(threadFile(pid, "exe"))
	return strings.TrimSuffix(path, " (deleted)"), err
}

func readArgs(pid int) []string {
	data, _ := os.ReadFile(threadFile(pid, "cmdline"))
	return strings.Split(strings.TrimRight(string(data), "\x00"), "\x00")
}

// These index what readStat returns, which starts at field 3 of proc_pid_stat(5).
const statState, statParent, statFlags, statStartTime = 0, 1, 6, 19

func readStat(pid int) ([]string, error) {
	stat, err := os.ReadFile(procFile(pid, "stat"))
	if err != nil {
		return nil, describe(pid, err)
	}
	// The name, in parentheses, may itself hold spaces and parentheses.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= statStartTime {
		return nil, fmt.Errorf("%s has only %d fields", procFile(pid, "stat"), len(fields))
	}
	return fields, nil
}

// readStatus reads the status file of a process or a thread.
func readStatus(path string) (map[string]string, error) {
	data, err := os.ReadFile(path)
	status := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(line, ":")
		status[key] = strings.TrimSpace(value)
	}
	return status, err
}

// describe turns the errno of an operation on a process into advice.
func describe(pid int, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ESRCH):
		return fmt.Errorf("pid %d: %w; `ps -e` lists those that run", pid, ErrNotFound)
	case errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0:
		return advice.Errorf("reading pid %d: %w even to root; probe needs CAP_SYS_PTRACE, and for another user's process CAP_DAC_READ_SEARCH (see %v)", pid, fs.ErrPermission, advice.Doctor)
	case errors.Is(err, fs.ErrPermission):
		return advice.Errorf("reading pid %d: %w; %v", pid, fs.ErrPermission, advice.Privileges)
	}
	return fmt.Errorf("reading pid %d: %w", pid, err)
}
