package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Find opens the process that target names: a pid, or the name of a program
// that exactly one process runs.
func Find(target string) (*Process, error) {
	if pid, err := strconv.Atoi(target); err == nil {
		return Open(pid)
	}
	pids, err := named(target)
	if err != nil {
		return nil, err
	}
	switch len(pids) {
	case 0:
		return nil, fmt.Errorf("%q: %w; give a pid, or a name that `ps -e` lists", target, ErrNotFound)
	case 1:
		return Open(pids[0])
	}
	const maxListed, maxWidth = 10, 70
	var list strings.Builder
	for _, pid := range pids[:min(len(pids), maxListed)] {
		fmt.Fprintf(&list, "\n  %d  %.*s", pid, maxWidth, strings.Join(strings.Fields(strings.Join(readArgs(pid), " ")), " "))
	}
	return nil, fmt.Errorf("%d processes are named %q; give the pid of one:%s", len(pids), target, list.String())
}

// named returns the pids, other than probe's own, whose executable or command
// has the given name.
func named(name string) ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("listing processes: %w", err)
	}
	// A program's helpers often share its executable but rename themselves.
	var byCommand, byExecutable []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		comm, _ := os.ReadFile(procFile(pid, "comm"))
		path, err := executablePath(pid)
		if string(comm) == name+"\n" && !errors.Is(err, fs.ErrNotExist) { // as for a zombie
			byCommand = append(byCommand, pid)
		} else if err == nil && (path == name || filepath.Base(path) == name) {
			byExecutable = append(byExecutable, pid)
		}
	}
	if len(byCommand) == 0 {
		byCommand = byExecutable
	}
	slices.Sort(byCommand)
	return byCommand, nil
}

var interpreters = regexp.MustCompile(`^(sh|ash|bash|dash|zsh|ksh|fish|busybox|[gm]?awk|node|(python|perl|ruby|php|lua)[0-9.]*)$`)

// Interpreted reports whether the process's executable is a shell or another
// well-known interpreter, so that the program the user means is a script.
func (p *Process) Interpreted() bool { return interpreters.MatchString(filepath.Base(p.Path)) }
