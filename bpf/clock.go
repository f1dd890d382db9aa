package bpf

import "golang.org/x/sys/unix"

// Now returns the nanoseconds of CLOCK_MONOTONIC, the clock of bpf_ktime_get_ns.
func Now() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for an unknown clock
	return now.Nano()
}
