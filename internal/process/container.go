package process

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ContainerPrefix begins a target that names a container by its ID.
const ContainerPrefix = "container:"

// Container returns the 64 hex digits of the ID of the innermost container that
// the process is in, or "" if its cgroups name none.
func (p *Process) Container() string { return containerOf(p.PID) }

// Hostname returns the HOSTNAME with which the process was started, or "". Container
// runtimes set it to the container's own host name.
func (p *Process) Hostname() string {
	environment, _ := os.ReadFile(p.file("environ"))
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if name, found := bytes.CutPrefix(variable, []byte("HOSTNAME=")); found {
			return string(name)
		}
	}
	return ""
}

func containerOf(pid int) string {
	cgroups, _ := os.ReadFile(threadFile(pid, "cgroup"))
	return containerIn(string(cgroups))
}

// Depending on its cgroup driver, a container runtime names the cgroup ID,
// RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID.
var containerCgroup = regexp.MustCompile(`(?:^|[-:])([0-9a-f]{64})(?:\.scope)?$`)

// containerIn reads /proc/PID/cgroup, which has a line for each v1 hierarchy
// and one for v2.
func containerIn(cgroups string) string {
	for line := range strings.Lines(cgroups) {
		for _, name := range slices.Backward(strings.Split(strings.TrimSpace(line), "/")) {
			// conmon watches a container of CRI-O's or Podman's from outside.
			if m := containerCgroup.FindStringSubmatch(name); m != nil && !strings.Contains(name, "conmon-") {
				return m[1]
			}
		}
	}
	return ""
}

// containerProcess is a process of a container.
type containerProcess struct {
	pid, parent int
	started     uint64
	name        string // of its executable
}

// containerProcesses returns the live processes, oldest first, of the one container
// whose ID begins as given.
func containerProcesses(given string) ([]containerProcess, error) {
	prefix := strings.ToLower(given)
	if _, id, ok := strings.Cut(prefix, "://"); ok { // as Kubernetes shows it
		prefix = id
	}
	if prefix == "" || strings.Trim(prefix, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%q is not a container's ID; give the hex digits that `docker ps` or `crictl ps` shows, not a name", given)
	}
	byID := map[string][]containerProcess{}
	for _, pid := range All() {
		if id := containerOf(pid); strings.HasPrefix(id, prefix) && pid != os.Getpid() {
			if m, ok := readContainerProcess(pid); ok {
				byID[id] = append(byID[id], m)
			}
		}
	}
	switch ids := slices.Sorted(maps.Keys(byID)); len(ids) {
	case 0:
		return nil, fmt.Errorf("container %s: %w; check that it runs, and if probe is in a container too, give that the host's pids (--pid=host)", prefix, ErrNotFound)
	case 1:
		processes := byID[ids[0]]
		slices.SortStableFunc(processes, func(a, b containerProcess) int { return cmp.Compare(a.started, b.started) })
		return processes, nil
	default:
		return nil, fmt.Errorf("the IDs of %d containers begin with %s; give more digits:\n  %s", len(ids), prefix, strings.Join(ids[:min(len(ids), maxListed)], "\n  "))
	}
}

func readContainerProcess(pid int) (containerProcess, bool) {
	fields, err := readStat(pid)
	if err != nil || fields[statState] == "Z" {
		return containerProcess{}, false
	}
	m := containerProcess{pid: pid}
	m.parent, _ = strconv.Atoi(fields[statParent])
	m.started, _ = strconv.ParseUint(fields[statStartTime], 10, 64)
	path, err := executablePath(pid)
	if err != nil { // as for another user's process
		comm, _ := os.ReadFile(procFile(pid, "comm"))
		path = strings.TrimSpace(string(comm))
	}
	m.name = filepath.Base(path)
	return m, true
}

// wrappers start a container's program, keep the container alive, or pass on its logs.
var wrappers = regexp.MustCompile(`^(tini(-static)?|docker-init|podman-init|dumb-init|catatonit|pause|runc|crun|s6-.*|runsv(dir)?|` +
	`sh|ash|bash|dash|zsh|ksh|busybox|su|sudo|runuser|timeout|sleep|tail|tee|cat)$`)

// mainPrograms returns the outermost processes that are not wrappers. A process
// that was brought in later, as by `docker exec`, counts only if the container's
// first process has started none.
func mainPrograms(processes []containerProcess) []containerProcess {
	children, inside := map[int][]containerProcess{}, map[int]bool{}
	for _, m := range processes {
		children[m.parent], inside[m.pid] = append(children[m.parent], m), true
	}
	var below func(m containerProcess) []containerProcess
	below = func(m containerProcess) (found []containerProcess) {
		if !wrappers.MatchString(m.name) {
			return []containerProcess{m}
		}
		for _, child := range children[m.pid] {
			found = append(found, below(child)...)
		}
		return found
	}
	var found []containerProcess
	for i, m := range processes {
		if !inside[m.parent] {
			found = append(found, below(m)...)
		}
		if i == 0 && len(found) > 0 {
			break
		}
	}
	return found
}

// containerPrograms returns the pids of a container's main programs. With
// workers, its other processes that run the same executables follow them.
func containerPrograms(id string, workers bool) ([]int, error) {
	processes, err := containerProcesses(id)
	if err != nil {
		return nil, err
	}
	programs := mainPrograms(processes)
	if len(programs) == 0 {
		return nil, fmt.Errorf("container %s runs only wrappers such as %q (pid %d): %w; wait for its program to start, or give a pid",
			id, processes[0].name, processes[0].pid, ErrNotFound)
	}
	var pids []int
	names := map[int]string{}
	for _, m := range programs {
		pids, names[m.pid] = append(pids, m.pid), m.name
	}
	for _, m := range processes {
		if workers && names[m.parent] == m.name {
			pids, names[m.pid] = append(pids, m.pid), m.name
		}
	}
	return pids, nil
}
