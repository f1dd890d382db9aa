package bench

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// probe is the command, with a store of its own.
type probe struct{ path, db string }

func buildProbe(b testing.TB) probe {
	path := filepath.Join(fixture.PublicDir(b), "probe")
	must(0, fixture.BuildProbe(path))
	return probe{path: path}.fresh(b)
}

func (p probe) fresh(b testing.TB) probe {
	return probe{p.path, filepath.Join(b.TempDir(), "probe.duckdb")}
}

func (p probe) command(args ...string) *exec.Cmd {
	cmd := exec.Command(p.path, append(args, "--db", p.db)...)
	cmd.Env = append(os.Environ(), "SUDO_UID=")
	return cmd
}

// attach returns once the measurement has begun.
func (p probe) attach(b testing.TB, args ...string) *exec.Cmd {
	cmd := p.command(append([]string{"attach", "--no-source"}, args...)...)
	stderr := bufio.NewReader(must(cmd.StderrPipe()))
	fixture.Background(b, cmd)
	if line, _ := stderr.ReadString('\n'); !strings.HasPrefix(line, "attached") {
		b.Fatal(line)
	}
	return cmd
}

// usage is the time and memory that a finished command used.
type usage struct {
	wall, cpu time.Duration
	peakMB    float64
}

func wait(b testing.TB, cmd *exec.Cmd, started time.Time) usage {
	if err := cmd.Wait(); err != nil {
		b.Fatalf("%v: %v", cmd.Args, err)
	}
	state := cmd.ProcessState
	return usage{time.Since(started), state.UserTime() + state.SystemTime(), float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024}
}

func run(b testing.TB, cmd *exec.Cmd) usage {
	started := time.Now()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	return wait(b, cmd, started)
}
