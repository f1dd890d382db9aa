package sampler

import (
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// alarm wakes one goroutine from a timerfd.
//
// Waking up is much of the sampler's cost. A Go timer wakes three threads, and
// any ordinary system call wakes the runtime's monitor thread, which then polls
// every 20 µs. A descriptor in the poller wakes one thread, so a pass that keeps
// to raw system calls costs half as much.
type alarm struct {
	file *os.File
	conn syscall.RawConn
}

func newAlarm() (*alarm, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	a := &alarm{file: os.NewFile(uintptr(fd), "timerfd")}
	a.conn, err = a.file.SyscallConn()
	return a, err
}

// sleep waits for d, and reports false if the alarm was closed.
func (a *alarm) sleep(d time.Duration) bool {
	wake := time.Now().Add(d)
	return a.conn.Read(func(fd uintptr) bool {
		left := time.Until(wake)
		if left <= 0 {
			return true
		}
		// Setting the timer also clears its last expiry, so it is never read.
		spec := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(left))}
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMERFD_SETTIME, fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
		return false
	}) == nil
}

// close ends any sleep, now and later.
func (a *alarm) close() { _ = a.file.Close() }
