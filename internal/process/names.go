package process

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
)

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
