package process

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"syscall"
)

// The kernel shows a process's memory, executable and root through one of its
// threads. A pid names the first, which may have called pthread_exit.

// liveThread returns pid, unless that thread has exited and another runs on.
func liveThread(pid int) int {
	if _, err := os.Readlink(procFile(pid, "exe")); !errors.Is(err, fs.ErrNotExist) {
		return pid
	}
	// Most pids that come this far are kernel threads, and a link count rules those out
	// cheaply: the directory has two links, and one more for each thread.
	var st syscall.Stat_t
	if syscall.Stat(procFile(pid, "task"), &st) != nil || st.Nlink <= 3 {
		return pid
	}
	threads, _ := os.ReadDir(procFile(pid, "task"))
	for _, thread := range threads {
		if _, err := os.Readlink(procFile(pid, "task/"+thread.Name()+"/exe")); !errors.Is(err, fs.ErrNotExist) {
			tid, _ := strconv.Atoi(thread.Name())
			return tid
		}
	}
	return pid
}

// threadFile is procFile for a file that a thread loses when it exits.
func threadFile(pid int, name string) string {
	if tid := liveThread(pid); tid != pid {
		name = "task/" + strconv.Itoa(tid) + "/" + name
	}
	return procFile(pid, name)
}

// Thread returns the id of a thread that lives. That is PID, unless the first
// thread has exited.
func (p *Process) Thread() int { return liveThread(p.PID) }
