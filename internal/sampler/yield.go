package sampler

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// leaveProcessor moves this thread to another processor, without pinning it.
//
// A thread that wakes up returns to its last processor unless the kernel sees an
// idle one, and in a virtual machine it passes over those that the host has
// descheduled for being idle. The sampler can so stay on the processor of a busy
// thread of the target's, and take all its cost from that thread.
func leaveProcessor() {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var allowed unix.CPUSet
	var current uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0); errno != 0 || unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	others := allowed
	if others.Clear(int(current)); others.Count() > 0 && unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &allowed)
	}
}
