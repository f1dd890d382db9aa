package process

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/dwarf"
)

// root is a process's root directory. It stays usable after the process ends.
type root struct {
	dir    *os.File // nil if it could not be opened
	prefix string   // what the kernel puts before the paths of a process under chroot
}

func (p *Process) openRoot() *root {
	r := &root{}
	r.dir, _ = os.OpenFile(p.file("root"), unix.O_PATH|unix.O_DIRECTORY, 0)
	r.prefix, _ = os.Readlink(p.file("root"))
	return r
}

func (r *root) close() { _ = r.dir.Close() }

// ownPath turns a path from /proc into the one that the process would use.
func (r *root) ownPath(path string) string {
	if rest, ok := strings.CutPrefix(path, r.prefix+"/"); ok {
		return "/" + rest
	}
	return path
}

// open opens a regular file. Symbolic links and ".." resolve as they would for
// the process, so that none leads out of its root.
func (r *root) open(path string) (*os.File, error) { return r.resolve(path, unix.O_PATH) }

func (r *root) resolve(path string, flags uint64) (*os.File, error) {
	how := unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	f, err := reopen(unix.Openat2(int(r.dir.Fd()), path, &how))
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return f, nil
}

// reopen turns the result of an open with O_PATH into a file for reading, if it
// is a regular one. Opening a device can have effects, and a FIFO can block.
func reopen(handle int, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	defer unix.Close(handle)
	var st unix.Stat_t
	if err := unix.Fstat(handle, &st); err != nil {
		return nil, err
	}
	if st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, dwarf.ErrNotRegular
	}
	// O_NONBLOCK refuses to wait for the holder of a lease.
	return os.OpenFile("/proc/self/fd/"+strconv.Itoa(handle), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// openOnHost opens a debug file in probe's own root. The target chooses the path,
// so it must be in the directory that is meant for them.
func openOnHost(path string) (*os.File, error) {
	path = filepath.Clean(path)
	if !strings.HasPrefix(path, dwarf.DebugDirectory+"/") {
		return nil, fs.ErrNotExist
	}
	return dwarf.OpenRegular(path)
}

// OpenFile opens a regular file by the path that the process would use, and never
// one outside its root. It does so with probe's rights, not the process's, and so
// refuses a file that is itself a symbolic link.
func (im *Image) OpenFile(path string) (*os.File, error) {
	return im.libraries.root.resolve(path, unix.O_PATH|unix.O_NOFOLLOW)
}
