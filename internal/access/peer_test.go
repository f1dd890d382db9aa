package access

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/fixture"
)

// connected starts a process that connects to a socket, and returns the other end.
func connected(t *testing.T, program string, attr *syscall.SysProcAttr) (*net.UnixConn, *fixture.Program) {
	t.Helper()
	path := filepath.Join(filepath.Dir(program), "socket")
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if err := os.Chmod(path, 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("./"+filepath.Base(program), "connect", "socket")
	if cmd.Dir, cmd.SysProcAttr = filepath.Dir(program), attr; attr.Chroot != "" {
		cmd.Dir = "/"
	}
	peer := fixture.StartCommand(t, cmd)
	conn, err := l.AcceptUnix()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn, peer
}

func TestPeerIsWhoConnected(t *testing.T) {
	fixture.NeedRoot(t)
	program := fixture.Build(t, "rights", fixture.Stripped)
	as := &syscall.Credential{Uid: 54321, Gid: 54322}
	for gid := range uint32(100) {
		as.Groups = append(as.Groups, 1000+gid)
	}
	conn, peer := connected(t, program, &syscall.SysProcAttr{Credential: as})
	c, err := Peer(conn)
	if err != nil || c.Name != "user:54321" || c.UID != 54321 || c.PID != peer.PID || !slices.Equal(c.Groups, append([]uint32{as.Gid}, as.Groups...)) || c.Files == nil {
		t.Fatalf("%+v, %v", c, err)
	}
	if !ownerSeesOurFiles(&unix.Ucred{Pid: int32(peer.PID), Uid: as.Uid}) || ownerSeesOurFiles(&unix.Ucred{Pid: int32(os.Getpid()), Uid: as.Uid}) {
		t.Error("without a pidfd, a process must count only if it is the user's")
	}

	for mode, want := range map[os.FileMode]error{0o600: fs.ErrPermission, 0o040: nil} {
		path := filepath.Join(filepath.Dir(program), mode.String())
		if err := errors.Join(os.WriteFile(path, nil, mode), os.Chown(path, 0, 1099)); err != nil {
			t.Fatal(err)
		}
		if err := c.Files.Do(func() error { _, err := os.ReadFile(path); return err }); !errors.Is(err, want) {
			t.Errorf("reading a file of root with mode %v: %v", mode, err)
		}
	}

	// Signal 0 asks the kernel whether a signal would be allowed.
	thread, asked := make(chan int), make(chan struct{})
	go c.Files.Do(func() error { thread <- unix.Gettid(); <-asked; return nil }) //nolint:errcheck // it ran above
	kill := exec.Command("sh", "-c", "kill -0 "+strconv.Itoa(<-thread))
	kill.SysProcAttr = &syscall.SysProcAttr{Credential: as}
	if err := kill.Run(); !errors.As(err, new(*exec.ExitError)) {
		t.Errorf("a caller signals the thread that acts for them: %v", err)
	}
	close(asked)

	peer.Kill()
	fixture.Eventually(t, "a peer that has gone has no files", func() bool {
		c, err := Peer(conn)
		return err == nil && c.UID == 54321 && c.Files == nil
	})
	for name, attr := range map[string]*syscall.SysProcAttr{
		"mount namespace": {Unshareflags: syscall.CLONE_NEWNS},
		"root":            {Chroot: filepath.Dir(program)},
	} {
		conn, _ := connected(t, program, attr)
		if c, err := Peer(conn); err != nil || c.Name != "user:root" || c.Files != nil {
			t.Errorf("with another %s: %+v, %v", name, c, err)
		}
	}
}
