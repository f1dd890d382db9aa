package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/server"
)

func (p probe) socket() string { return filepath.Join(filepath.Dir(p.db), "probe.sock") }

// serve returns once a daemon with these settings listens.
func (p probe) serve(b testing.TB, settings string, args ...string) *exec.Cmd {
	config := filepath.Join(filepath.Dir(p.db), "daemon.yaml")
	must(0, os.WriteFile(config, []byte(settings), 0o600))
	cmd := p.command(append([]string{"serve", "--config", config, "--socket", p.socket()}, args...)...)
	cmd.Env = append(cmd.Env, "PROBE_TOKEN="+fleetToken)
	stderr := bufio.NewReader(must(cmd.StderrPipe()))
	fixture.Background(b, cmd)
	if line, _ := stderr.ReadString('\n'); !strings.HasPrefix(line, "serving") {
		b.Fatal(line)
	}
	go func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if line := lines.Text(); !strings.Contains(line, "functions registered") && !strings.HasPrefix(line, "watching") {
				fmt.Fprintln(os.Stderr, line)
			}
		}
	}()
	return cmd
}

// indexed reports whether the daemon has the functions of its one service.
func (p probe) indexed(b testing.TB) bool {
	reply := must(api.ListServices.On(b.Context(), must(server.NewClient(p.socket(), "")), api.ServicesRequest{}))
	return len(reply.Services) > 0 && reply.Services[0].Functions > 0
}

// watch returns once a daemon measures a process.
func (p probe) watch(b testing.TB, pid int) *exec.Cmd {
	cmd := p.command("serve", "--watch", fmt.Sprint(pid), "--socket", p.socket())
	stderr := bufio.NewReader(must(cmd.StderrPipe()))
	fixture.Background(b, cmd)
	for line := ""; !strings.HasPrefix(line, "watching"); {
		line = must(stderr.ReadString('\n'))
	}
	go func() { _, _ = io.Copy(os.Stderr, stderr) }()
	return cmd
}

func stop(b testing.TB, cmd *exec.Cmd) usage {
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		b.Fatal(err)
	}
	return wait(b, cmd, time.Now())
}

// memoryMB returns a field of a process's status.
func memoryMB(pid int, field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))), "\n"+field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}
