package sampler

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// The states that only threads have.
const (
	diskIO     callgraph.State = "disk IO"
	pageFault  callgraph.State = "page fault"
	threadJoin callgraph.State = "thread join"
	futex      callgraph.State = "futex" // one that no known library function explains
)

// reasonFor says why a thread is blocked, from the way that it entered the kernel.
func reasonFor(regs *bpf.SamplerSavedRegs, cause bpf.SamplerCause) callgraph.State {
	call := systemCall(regs)
	switch {
	case cause.Stopped != 0:
		return callgraph.Stopped
	case call < 0:
		return pageFault
	}
	return reasonIn(call, cause.FileMode)
}

// reasonIn classifies a system call. mode is that of the file in its first argument, if any.
func reasonIn(call int, mode uint16) callgraph.State {
	switch call {
	case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
		return callgraph.Sleep
	case unix.SYS_FUTEX, unix.SYS_FUTEX_WAITV, unix.SYS_FUTEX_WAIT:
		return futex
	case unix.SYS_PPOLL, unix.SYS_PSELECT6, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2, unix.SYS_IO_URING_ENTER:
		return callgraph.Poll
	case unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_CONNECT, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_RECVMMSG,
		unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		return callgraph.Network
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC, unix.SYS_SYNCFS, unix.SYS_SYNC_FILE_RANGE, unix.SYS_MSYNC,
		unix.SYS_FALLOCATE, unix.SYS_FTRUNCATE, unix.SYS_IO_GETEVENTS, unix.SYS_IO_PGETEVENTS:
		return diskIO
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_PREAD64, unix.SYS_PREADV, unix.SYS_PREADV2, unix.SYS_GETDENTS64,
		unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV, unix.SYS_PWRITEV2, unix.SYS_SENDFILE, unix.SYS_SPLICE:
		switch mode & unix.S_IFMT {
		case unix.S_IFSOCK:
			return callgraph.Network
		case unix.S_IFIFO:
			return callgraph.Pipe
		case unix.S_IFREG, unix.S_IFDIR, unix.S_IFBLK:
			return diskIO
		}
	}
	if reason, ok := legacyCalls[call]; ok {
		return reason
	}
	return callgraph.Syscall
}

// waitingFunctions give a futex's purpose by a part of a caller's name, in lower case. They cover
// the C libraries, C++, Rust and libuv.
var waitingFunctions = []struct {
	state callgraph.State
	parts []string
}{
	{callgraph.Cond, []string{"pthread_cond_", "cnd_wait", "cnd_timedwait", "condition_variable", "condvar", "sem_wait", "sem_timedwait", "sem_clockwait", "barrier", "thread::park", "parker::park", "__atomic_futex", "__atomic_wait"}},
	{callgraph.Mutex, []string{"mutex", "rwlock", "mtx_lock", "lll_lock"}},
	{threadJoin, []string{"pthread_join", "pthread_clockjoin", "pthread_timedjoin", "thrd_join", "thread::join"}},
}

// refineFutex finds a futex's purpose in the innermost frames of b.stack. The innermost match
// decides, so a condition variable that waits for its mutex counts as a mutex.
func (b *profileBuilder) refineFutex(reason callgraph.State) callgraph.State {
	if reason != futex {
		return reason
	}
	const deepest = 6
	frames := b.Profile().Frames
	for _, id := range slices.Backward(b.stack[max(len(b.stack)-deepest, 0):]) {
		// A template's arguments may name any of these.
		name := strings.ToLower(frames[id].Function)
		if i := strings.IndexByte(name, '<'); i > 0 {
			name = name[:i]
		}
		for _, w := range waitingFunctions {
			if slices.ContainsFunc(w.parts, func(part string) bool { return strings.Contains(name, part) }) {
				return w.state
			}
		}
	}
	return reason
}
