package uprobe

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
)

// A probe stays for as long as its link's descriptor is open, and only a running
// process can enforce a budget. So that stopping or freezing probe cannot leave a
// target slow, a child process makes and holds every link: the keeper. As a heartbeat,
// probe keeps resetting a timer that they share. If that runs out, or probe ends, the keeper
// removes all probes and exits. The next probes get a new keeper.
//
// This file is probe's side of that, and keeper_process.go is the keeper's.

const (
	// The probes are removed after heartbeatTimeout plus keeperGrace without a heartbeat.
	heartbeatEvery   = 400 * time.Millisecond
	heartbeatTimeout = 1300 * time.Millisecond
	// keeperGrace lets probe catch up when the whole machine was paused.
	keeperGrace = 200 * time.Millisecond
	// never is the timer's setting while there are no probes.
	never = 10 * 365 * 24 * time.Hour
)

// leaseRequest asks the keeper for probes. It comes with descriptors: one end of the
// lease's socket, the file, the program, and perhaps a map that switches it off.
type leaseRequest struct {
	PID     int
	Multi   bool
	Offsets []dwarf.Offset
}

// leaseReply is the keeper's answer, on the lease's socket. It is zero for success.
type leaseReply struct {
	Text  string
	Errno unix.Errno
}

func (r leaseReply) Error() string { return r.Text }
func (r leaseReply) Unwrap() error { return r.Errno }

// Removal says when and why probes were removed without their owner's asking.
type Removal struct {
	At     time.Time
	Reason string
}

// keeper is the handle on a keeper process.
type keeper struct {
	mu             sync.Mutex
	control, timer int // descriptors, until there is a removal
	leases         int
	heartbeat      *time.Timer
	removal        *Removal
}

var current struct {
	sync.Mutex
	keeper *keeper
}

// liveKeeper returns this process's keeper, which it starts if need be.
func liveKeeper() (k *keeper, err error) {
	current.Lock()
	defer current.Unlock()
	if current.keeper == nil || current.keeper.removed() != nil {
		if current.keeper, err = startKeeper(); err != nil {
			return nil, fmt.Errorf("starting the process that holds the probes: %w", err)
		}
	}
	return current.keeper, nil
}

func startKeeper() (*keeper, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	theirs := os.NewFile(uintptr(ends[1]), "control")
	defer theirs.Close()
	timer, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_CLOEXEC)
	if err != nil {
		_ = unix.Close(ends[0])
		return nil, err
	}
	k := &keeper{control: ends[0], timer: timer}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{keeperName}, Dir: "/", Env: append(os.Environ(), "GOMAXPROCS=1"), ExtraFiles: []*os.File{theirs},
		// In a session of its own, it gets no signal that is meant for probe's group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err = unix.Sendmsg(k.control, []byte{0}, unix.UnixRights(timer), nil, 0); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		k.closeDescriptors()
		return nil, err
	}
	k.heartbeat = time.AfterFunc(never, func() { k.addLeases(0) })
	go k.reap(cmd)
	return k, nil
}

func (k *keeper) closeDescriptors() {
	_ = unix.Close(k.control)
	_ = unix.Close(k.timer)
}

// reap waits for the keeper's end. A keeper that is stopped could remove no probe, so it is killed.
func (k *keeper) reap(cmd *exec.Cmd) {
	var info unix.Siginfo
	_ = retryOnEINTR(func() error {
		return unix.Waitid(unix.P_PID, cmd.Process.Pid, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil)
	})
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	k.removed()
}

func retryOnEINTR(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// addLeases changes the number of leases, and resets the timer.
func (k *keeper) addLeases(change int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.removal != nil {
		return
	}
	timeout := never
	k.leases += change
	if k.leases > 0 {
		timeout = heartbeatTimeout
		k.heartbeat.Reset(heartbeatEvery)
	}
	// If this fails the timer runs out, which is the safe way to fail.
	_ = unix.TimerfdSettime(k.timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(int64(timeout))}, nil)
}

// removed returns nil for as long as the keeper holds its probes. It asks the kernel,
// so it is right even in the first moment after probe was continued.
func (k *keeper) removed() *Removal {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.removal != nil {
		return k.removal
	}
	var message [32]byte
	n, _, err := unix.Recvfrom(k.control, message[:], unix.MSG_DONTWAIT)
	if errors.Is(err, unix.ECONNRESET) { // which only says that requests went unread
		n, _, err = unix.Recvfrom(k.control, message[:], unix.MSG_DONTWAIT)
	}
	var at time.Duration
	switch {
	case errors.Is(err, unix.EAGAIN):
		return nil
	case err == nil && json.Unmarshal(message[:n], &at) == nil:
		k.removal = &Removal{time.Now().Add(at - time.Duration(bpf.Now())), "probe was stopped or frozen and could not enforce the budget, so its probes were removed"}
	default:
		k.removal = &Removal{time.Now(), "the process that held the probes (" + keeperName + ") was killed"}
	}
	k.heartbeat.Stop()
	k.closeDescriptors()
	return k.removal
}

// lease is some probes that the keeper holds for as long as a socket is open.
type lease struct {
	keeper *keeper
	socket int
	once   sync.Once
}

// lease has the keeper place probes. offSwitch may be nil, or a map with one value.
// If the keeper has to remove the probes by itself, it first sets that value to zeros.
func (k *keeper) lease(req leaseRequest, file *os.File, prog *ebpf.Program, offSwitch *ebpf.Map) (*lease, error) {
	message, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("attaching uprobes: %w", err)
	}
	fds := []int{ends[1], int(file.Fd()), prog.FD()}
	if offSwitch != nil {
		fds = append(fds, offSwitch.FD())
	}
	l := &lease{keeper: k, socket: ends[0]}
	k.addLeases(+1)
	err = k.send(message, fds)
	_ = unix.Close(ends[1])
	if err == nil {
		err = l.awaitReply()
	}
	runtime.KeepAlive([]any{file, prog, offSwitch})
	if err != nil {
		_ = l.Close()
		if removal := k.removed(); removal != nil {
			return nil, fmt.Errorf("%w: %s", ErrRemoved, removal.Reason)
		}
		return nil, err
	}
	return l, nil
}

// ErrRemoved means that a Removal happened while probes were being attached. Another
// attempt may succeed.
var ErrRemoved = errors.New("attaching uprobes was cut short")

func (k *keeper) send(message []byte, fds []int) error {
	for ; ; time.Sleep(time.Millisecond) {
		// A send that blocked under the lock would hold up the heartbeat.
		err := ErrRemoved
		k.mu.Lock()
		if k.removal == nil {
			err = unix.Sendmsg(k.control, message, unix.UnixRights(fds...), nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
		}
		k.mu.Unlock()
		if !errors.Is(err, unix.EAGAIN) {
			return os.NewSyscallError("sendmsg", err)
		}
	}
}

func (l *lease) awaitReply() error {
	message := make([]byte, 4096)
	n, err := read(l.socket, message)
	var reply leaseReply
	if err != nil || json.Unmarshal(message[:n], &reply) != nil {
		return errors.New("attaching uprobes: the process that holds them did not answer")
	}
	if reply.Text != "" {
		return reply
	}
	return nil
}

func read(fd int, buf []byte) (n int, err error) {
	err = retryOnEINTR(func() (err error) {
		n, err = unix.Read(fd, buf)
		return err
	})
	return n, err
}

// Close returns once the probes are gone, which the keeper tells by closing its end.
func (l *lease) Close() (err error) {
	l.once.Do(func() {
		_ = unix.Shutdown(l.socket, unix.SHUT_WR)
		_, _ = read(l.socket, make([]byte, 1))
		l.keeper.addLeases(-1)
		err = unix.Close(l.socket)
	})
	return err
}
