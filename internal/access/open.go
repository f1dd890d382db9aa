package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// OpenForCaller opens a regular file at a path that a daemon's caller chose. Call
// it inside Do. It follows no magic link such as /proc/self/fd/3. Those reach what
// the daemon has open, without the permission checks on the directories above it.
func OpenForCaller(path string) (*os.File, error) {
	// O_PATH opens no device or FIFO, which could have effects or block.
	handle, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("%s is a loop of links, or leads through one in /proc; give the file's own path", path)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(handle)
	var st unix.Stat_t
	if err := unix.Fstat(handle, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, fmt.Errorf("%s: not a regular file; give the path of an executable", path)
	}
	fd, err := unix.Open(fmt.Sprint("/proc/self/fd/", handle), unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
