package main

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

func init() {
	workloads["failures"] = func(n int) {
		together(4, func(int) { together(2, func(int) { logFailures(n) }) })
	}
	workloads["flood"] = func(n int) {
		for i := 0; i < n; i++ {
			fetch(0)
		}
	}
}

// failedCall is a call of load that failed between two readings of the clock.
type failedCall struct {
	Goroutine, Parent uint64
	Before, After     int64
	Type, Text        string
}

var goroutineID = regexp.MustCompile(`goroutine (\d+)`)

func logFailures(n int) {
	// A traceback names its goroutine and, since Go 1.21, the one that started it.
	var ids [2]uint64
	trace := make([]byte, 1<<16)
	for i, match := range goroutineID.FindAllSubmatch(trace[:runtime.Stack(trace, false)], 2) {
		ids[i], _ = strconv.ParseUint(string(match[1]), 10, 64)
	}
	for i := 0; i < n; i++ {
		before := monotonic()
		if _, err := load(i); err != nil {
			f := failedCall{ids[0], ids[1], before, monotonic(), fmt.Sprintf("%T", err), err.Error()}
			mu.Lock()
			answer.Failures = append(answer.Failures, f)
			mu.Unlock()
		}
	}
}

func monotonic() int64 {
	const clockMonotonic = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano()
}
