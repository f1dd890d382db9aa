package access

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/process"
)

// PeerUID returns the effective uid that the other end of a socket had when it
// connected, or began to listen.
func PeerUID(conn *net.UnixConn) (uid int, err error) {
	uid = Nobody
	err = withSocketFD(conn, func(fd int) error {
		peer, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil {
			uid = int(peer.Uid)
		}
		return err
	})
	return uid, err
}

// Peer returns the caller at the other end of a socket.
func Peer(conn *net.UnixConn) (Caller, error) {
	var peer *unix.Ucred
	var groups []uint32
	var sameFiles bool
	err := withSocketFD(conn, func(fd int) (err error) {
		if peer, err = unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED); err != nil {
			return err
		}
		sameFiles = seesOurFiles(fd, peer)
		groups, err = peerGroups(fd)
		return err
	})
	if err != nil {
		return Caller{UID: Nobody}, err
	}
	u := &User{Name: strconv.Itoa(int(peer.Uid)), remote: true}
	if account, err := user.LookupId(u.Name); err == nil {
		u.Name, u.Home = account.Username, account.HomeDir
	}
	if int(peer.Uid) != os.Geteuid() {
		u.Credential = &syscall.Credential{Uid: peer.Uid, Gid: peer.Gid, Groups: groups}
	}
	c := Caller{Name: "user:" + u.Name, UID: int(peer.Uid), Groups: append([]uint32{peer.Gid}, groups...), PID: int(peer.Pid)}
	if sameFiles {
		c.Files = u
	}
	return c, nil
}

func withSocketFD(conn *net.UnixConn, use func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err == nil {
		var useErr error
		err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
		err = errors.Join(err, useErr)
	}
	if err != nil {
		return fmt.Errorf("asking who is at the other end of the socket: %w", err)
	}
	return nil
}

func peerGroups(fd int) ([]uint32, error) {
	const gidSize = 4
	for size := uint32(32 * gidSize); ; {
		// With ERANGE the kernel sets size to what it needs.
		groups := make([]uint32, size/gidSize)
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_PEERGROUPS,
			uintptr(unsafe.Pointer(unsafe.SliceData(groups))), uintptr(unsafe.Pointer(&size)), 0)
		if errno == 0 {
			return groups[:size/gidSize], nil
		} else if errno != unix.ERANGE {
			return nil, errno
		}
	}
}

// seesOurFiles reports whether a path names the same file for the peer as it does here.
// The peer's pid may have been reused since it connected, so a pidfd confirms it.
func seesOurFiles(fd int, peer *unix.Ucred) bool {
	pidfd, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) {
		return ownerSeesOurFiles(peer)
	} else if err != nil {
		return false
	}
	defer unix.Close(pidfd)
	if !sharesFileSystem(int(peer.Pid)) {
		return false
	}
	for {
		// If the peer has still not exited, the pid was its own during the check.
		exited, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return err == nil && exited == 0
		}
	}
}

// ownerSeesOurFiles is for kernels before 6.5, which have no SO_PEERPIDFD. If the
// pid has been reused, it at least belongs to a process of the same user.
func ownerSeesOurFiles(peer *unix.Ucred) bool {
	p, err := process.Open(int(peer.Pid))
	if err != nil {
		return false
	}
	defer p.Close()
	return sharesFileSystem(p.PID) && p.Owner() == int(peer.Uid)
}

// sharesFileSystem reports whether a process has this one's mount namespace and root.
func sharesFileSystem(pid int) bool {
	for _, link := range []string{"/ns/mnt", "/root"} {
		var ours, theirs unix.Statx_t
		const want = unix.STATX_INO | unix.STATX_MNT_ID
		if unix.Statx(unix.AT_FDCWD, "/proc/self"+link, 0, want, &ours) != nil ||
			unix.Statx(unix.AT_FDCWD, "/proc/"+strconv.Itoa(pid)+link, 0, want, &theirs) != nil ||
			ours.Ino != theirs.Ino || ours.Mnt_id != theirs.Mnt_id || ours.Dev_major != theirs.Dev_major || ours.Dev_minor != theirs.Dev_minor {
			return false
		}
	}
	return true
}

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
