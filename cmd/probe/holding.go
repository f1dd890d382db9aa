package main

import (
	"os"
	"os/signal"
	"syscall"
)

// prepareToMeasure readies this process to hold probes. It ignores the signals that suspend
// it, because its probes would stay in place with nothing to enforce their budget. It also
// ignores SIGPIPE, so that it stores what it measured even if its reader has gone.
func prepareToMeasure() {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTSTP, syscall.SIGTTOU, syscall.SIGPIPE)
	slowSysmon()
}

// slowSysmon lets the kernel wake the Go runtime's monitor thread late. After each
// wake-up of probe's, that thread polls every 20 µs until all is idle again,
// which was over a quarter of the daemon's CPU time. It is the first thread that
// the runtime starts, and /proc lists threads by age. A failure costs only that time.
func slowSysmon() {
	const slackNanos = "5000000"
	threads, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer threads.Close()
	if ids, _ := threads.Readdirnames(2); len(ids) == 2 {
		_ = os.WriteFile("/proc/"+ids[1]+"/timerslack_ns", []byte(slackNanos), 0)
	}
}
