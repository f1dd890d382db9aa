package bpf

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// Remember is like sync.OnceValues for a question to the kernel, but it caches only a success or
// ebpf.ErrNotSupported. After any other failure, such as a lack of memory or descriptors, the next
// call asks again.
func Remember[T any](ask func() (T, error)) func() (T, error) {
	var (
		mu       sync.Mutex
		answered bool
		value    T
		err      error
	)
	return func() (T, error) {
		mu.Lock()
		defer mu.Unlock()
		if !answered {
			value, err = ask()
			answered = err == nil || errors.Is(err, ebpf.ErrNotSupported)
		}
		return value, err
	}
}

// spareDescriptors covers those that the library opens for a moment during a load.
const spareDescriptors = 4

// CheckRoom returns an error if the kernel cannot create this many BPF objects now.
//
// cilium/ebpf detects features by creating small objects. It takes any failure for a missing
// feature, and caches that for the life of the process. So it must not be called while descriptors
// or memory are short.
func CheckRoom(objects int) error {
	// These are the first fields of union bpf_attr for BPF_MAP_CREATE.
	attr := struct{ kind, keySize, valueSize, entries uint32 }{unix.BPF_MAP_TYPE_ARRAY, 4, 4, 1}
	first, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_MAP_CREATE, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	if errno == unix.ENOSYS {
		return fmt.Errorf("the bpf system call is missing (CONFIG_BPF_SYSCALL), or seccomp hides it: %w", errno)
	} else if errno != 0 {
		return errno
	}
	held := []int{int(first)}
	defer func() {
		for _, fd := range held {
			_ = unix.Close(fd)
		}
	}()
	for len(held) < objects+spareDescriptors {
		fd, err := unix.FcntlInt(first, unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return err
		}
		held = append(held, fd)
	}
	return nil
}

// fileLimitError is EMFILE, with the limit and how to raise it.
type fileLimitError struct{}

var errFileLimit error = fileLimitError{}

func (fileLimitError) Unwrap() error { return unix.EMFILE }

func (fileLimitError) Error() string { return unix.EMFILE.Error() + ": " + fileLimitAdvice() }

func fileLimitAdvice() string {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return fmt.Sprintf("probe may have %d; raise the limit (ulimit -n, LimitNOFILE)", limit.Cur)
}

// ExplainFileLimit adds the remedy to an error that came from the limit on open files.
// Any call can be the one that meets that limit.
func ExplainFileLimit(err error) error {
	if !errors.Is(err, unix.EMFILE) || errors.Is(err, errFileLimit) {
		return err
	}
	return fmt.Errorf("%w: %s", err, fileLimitAdvice())
}

// shortage returns an error that says what ran out and how to get more, or nil if
// err is not about that. It leaves out the rest of err's text, in which the library
// guesses at other causes.
func shortage(err error) error {
	switch {
	case errors.Is(err, unix.EMFILE):
		return errFileLimit
	case errors.Is(err, unix.ENFILE):
		return fmt.Errorf("%w; raise fs.file-max", unix.ENFILE)
	case errors.Is(err, unix.ENOMEM):
		return fmt.Errorf("%w; free some, or raise the memory limit of probe's cgroup", unix.ENOMEM)
	}
	return nil
}
