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

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/redact"
)

// maxListed bounds the candidates in an error.
const maxListed = 10

// Find opens the process that target names: a pid, the name of a program that
// exactly one process runs, or container:ID for a container's main program. Where
// several processes have the name, it looks only at those that accept takes.
func Find(target string, accept func(*Process) bool) (*Process, error) {
	if pid, err := strconv.Atoi(target); err == nil {
		return Open(pid)
	}
	var pids []int
	several := fmt.Sprintf("processes are named %q", target)
	if id, ok := strings.CutPrefix(target, ContainerPrefix); ok {
		var err error
		if pids, err = containerPrograms(id, false); err != nil {
			return nil, err
		}
		several = "programs run in container " + id
	} else {
		pids = Named(target)
	}
	if len(pids) > 1 {
		first := pids[0]
		pids = slices.DeleteFunc(pids, func(pid int) bool {
			p, err := Open(pid)
			if err != nil {
				return !errors.Is(err, fs.ErrPermission)
			}
			defer p.Close()
			return !accept(p)
		})
		if len(pids) == 0 {
			return Open(first) // so that the caller can say why it is not accepted
		}
	}
	switch len(pids) {
	case 0:
		return nil, advice.Errorf("%q: %w; give a pid, or %v", target, ErrNotFound, advice.ProcessName)
	case 1:
		return Open(pids[0])
	}
	const maxWidth = 70
	var list strings.Builder
	for _, pid := range pids[:min(len(pids), maxListed)] {
		fmt.Fprintf(&list, "\n  %d  %.*s", pid, maxWidth, strings.Join(strings.Fields(redact.Command(readArgs(pid))), " "))
	}
	return nil, fmt.Errorf("%d %s; give the pid of one:%s", len(pids), several, list.String())
}

// Named returns the pids, other than probe's own, whose executable or command
// has the given name. For container:ID they are those of the container's main
// program and of the workers that it has forked.
func Named(name string) []int {
	if id, ok := strings.CutPrefix(name, ContainerPrefix); ok {
		pids, _ := containerPrograms(id, true)
		return pids
	}
	// A program's helpers often share its executable but rename themselves.
	var byCommand, byExecutable []int
	for _, pid := range All() {
		if pid == os.Getpid() {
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
	return byCommand
}

// All returns the pids that probe can see, in rising order.
func All() []int {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return pids
}

var interpreters = regexp.MustCompile(`^(sh|ash|bash|dash|zsh|ksh|fish|busybox|[gm]?awk|node|(python|perl|ruby|php|lua)[0-9.]*)$`)

// Interpreted reports whether the process's executable is a shell or another
// well-known interpreter, so that the program the user means is a script.
func (p *Process) Interpreted() bool { return interpreters.MatchString(filepath.Base(p.Path)) }

// Name returns the file name of the process's executable, or of a link beside that
// by which it was started: Debian's redis-server is a link to redis-check-rdb.
func (p *Process) Name() string {
	comm, _ := os.ReadFile(procFile(p.PID, "comm"))
	if name := strings.TrimSuffix(string(comm), "\n"); name != "" && !strings.Contains(name, "/") {
		if target, err := os.Readlink(p.file("root") + filepath.Join(filepath.Dir(p.Path), name)); err == nil && target == filepath.Base(p.Path) {
			return name
		}
	}
	return filepath.Base(p.Path)
}
