package sampler

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// migrateThread moves this thread to another processor, without pinning it.
//
// A thread that wakes up returns to its last processor unless the kernel sees an idle one. In a
// virtual machine, the kernel passes over idle processors that the host has descheduled. So the
// sampler can get stuck beside one busy thread of the target, which then bears all of its cost.
func migrateThread() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0); errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	others.Clear(int(current))
	if others.Count() > 0 && unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
