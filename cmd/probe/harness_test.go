package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// sharedDir holds the executables that all tests share, and their race reports.
var sharedDir string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if sharedDir, err = os.MkdirTemp("", "probe-test-"); err != nil {
		return err
	}
	defer os.RemoveAll(sharedDir)
	// The tests run probe as several users.
	if err := errors.Join(os.Chmod(sharedDir, 0o755), os.Mkdir(raceLogs(), 0), os.Chmod(raceLogs(), os.ModeSticky|0o777)); err != nil {
		return err
	}
	// Most tests wait for a measurement half of the time. -parallel still overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(2*runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	m.Run()
	return raceReports()
}

// withoutDebugData makes a link quicker. Race reports need no such data.
const withoutDebugData = "-ldflags=-s -w"

var buildProbe = sync.OnceValues(func() (string, error) {
	path := filepath.Join(sharedDir, "probe")
	return path, fixture.BuildProbe(path, withoutDebugData)
})

// sharedLocks has a mutex for each name that sharedFile has been given.
var sharedLocks sync.Map

// sharedFile returns the path of a file that tests share and must not change. The first
// test that needs it calls create, which makes the file anywhere and returns its path.
func sharedFile(t *testing.T, name string, create func() string) string {
	t.Helper()
	lock, _ := sharedLocks.LoadOrStore(name, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	path := filepath.Join(sharedDir, name)
	if _, err := os.Stat(path); err != nil {
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.Rename(create(), path))
	}
	return path
}

// built returns a fixture's executable, which tests share and must not change.
func built(t *testing.T, program string, mode fixture.Mode) string {
	t.Helper()
	return sharedFile(t, filepath.Join(mode.Name, program), func() string { return fixture.Build(t, program, mode) })
}

// shellWithStore returns a new shell, whose store is a copy of one that fill makes once.
func shellWithStore(t *testing.T, name string, fill func(shell)) shell {
	t.Helper()
	original := sharedFile(t, filepath.Join("stores", name), func() string {
		sh := newShell(t)
		fill(sh)
		return sh.db
	})
	sh := newShell(t)
	check(t, os.WriteFile(sh.db, readFile(t, original), 0o600))
	return sh
}

// indexed returns a new shell whose store has indexed a fixture, without its source.
func indexed(t *testing.T, program string, mode fixture.Mode) shell {
	t.Helper()
	return shellWithStore(t, filepath.Join(mode.Name, program), func(sh shell) { sh.run(t, "index", built(t, program, mode), "--no-source") })
}

// startDesk starts the desk fixture, and returns it with its pid as an argument.
func startDesk(t *testing.T, mode fixture.Mode, job string) (*fixture.Program, string) {
	t.Helper()
	fixture.NeedKernel(t)
	desk := fixture.Start(t, built(t, "desk", mode), job)
	return desk, strconv.Itoa(desk.PID)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return content
}

func writeExecutable(t *testing.T, path string, content []byte) string {
	t.Helper()
	// A child forked while the file is open for writing would make it ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(t, os.WriteFile(path, content, 0o755))
	return path
}

// shell runs probe in a directory and on a store of its own.
type shell struct {
	dir, db string
	env     []string
	user    *syscall.Credential // nil is the test's own
	through []string            // a command that runs probe, such as nsenter
	// unchecked runs even a server without the race detector.
	unchecked bool
}

func newShell(t *testing.T) shell {
	t.Helper()
	dir := fixture.PublicDir(t)
	db := filepath.Join(dir, "probe.duckdb")
	return shell{dir: dir, db: db, env: []string{
		"PROBE_DB=" + db, "XDG_DATA_HOME=" + dir, "XDG_CONFIG_HOME=" + dir, "SUDO_UID=", raceOptions(t),
		// No test may find the daemon of the machine that it runs on.
		"PROBE_SOCKET=" + filepath.Join(dir, "probe.sock"), "PROBE_SERVER=", "PROBE_TOKEN=",
	}}
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) path(name string) string { return filepath.Join(s.dir, name) }

// transcript collects output that a test reads while it grows.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// job is a run of probe.
type job struct {
	cmd            *exec.Cmd
	stdout, stderr transcript
	done           chan struct{}
}

// start runs probe in the background. If terminal is not nil, it is probe's stderr.
func (s shell) start(t *testing.T, terminal io.Writer, args ...string) *job {
	t.Helper()
	build := buildProbe
	if !s.unchecked && (slices.Contains(args, "serve") || slices.Contains(args, "ui")) {
		build = buildServer
	}
	path, err := build()
	check(t, err)
	argv := slices.Concat(s.through, []string{path}, args)
	j := &job{cmd: exec.CommandContext(t.Context(), argv[0], argv[1:]...), done: make(chan struct{})}
	j.cmd.Dir, j.cmd.Env, j.cmd.SysProcAttr = s.dir, append(os.Environ(), s.env...), &syscall.SysProcAttr{Credential: s.user}
	j.cmd.Stdout, j.cmd.Stderr = &j.stdout, &j.stderr
	if terminal != nil {
		j.cmd.Stderr = terminal
	}
	check(t, j.cmd.Start())
	go func() {
		_ = j.cmd.Wait()
		close(j.done)
	}()
	t.Cleanup(func() { <-j.done })
	return j
}

func (j *job) String() string {
	return fmt.Sprintf("probe %q\nstdout:\n%s\nstderr:\n%s", j.cmd.Args[1:], &j.stdout, &j.stderr)
}

func (j *job) running() bool {
	select {
	case <-j.done:
		return false
	default:
		return true
	}
}

// attached starts a measurement, and returns once it has begun.
func (s shell) attached(t *testing.T, args ...string) *job {
	t.Helper()
	j := s.start(t, nil, args...)
	fixture.Eventually(t, "probe has attached", func() bool { return !j.running() || j.stderr.String() != "" })
	if !strings.HasPrefix(j.stderr.String(), "attached") {
		t.Fatalf("did not attach: %s", j)
	}
	return j
}

// exits waits for the job, and fails the test unless it ends with status.
func (j *job) exits(t *testing.T, status int) *job {
	t.Helper()
	select {
	case <-j.done:
	case <-time.After(fixture.Patience):
		t.Fatalf("probe has not exited: %s", j)
	}
	if j.cmd.ProcessState.ExitCode() != status {
		t.Fatalf("%v, want exit status %d: %s", j.cmd.ProcessState, status, j)
	}
	t.Log(j)
	return j
}

func (j *job) interrupt(t *testing.T) *job {
	t.Helper()
	check(t, j.cmd.Process.Signal(os.Interrupt))
	return j.exits(t, 0)
}

// run runs a command that must succeed.
func (s shell) run(t *testing.T, args ...string) *job {
	t.Helper()
	return s.start(t, nil, args...).exits(t, 0)
}

// refuses runs a command that must fail with one line, which has all of words.
func (s shell) refuses(t *testing.T, status int, args []string, words ...string) {
	t.Helper()
	j := s.start(t, nil, args...).exits(t, status)
	message, rest, _ := strings.Cut(j.stderr.String(), "\n")
	if status == 2 && strings.HasSuffix(rest, " --help`.\n") && strings.Count(rest, "\n") == 1 {
		rest = ""
	}
	if !strings.HasPrefix(message, "probe: ") || rest != "" || j.stdout.String() != "" {
		t.Errorf("want one message and no result: %s", j)
	}
	contains(t, message, words...)
}

func decode[R any](t *testing.T, j *job) (reply R) {
	t.Helper()
	if err := json.Unmarshal([]byte(j.stdout.String()), &reply); err != nil {
		t.Fatalf("%v: %s", err, j)
	}
	return reply
}

// ask runs a command with --json, and returns its reply.
func ask[R any](t *testing.T, s shell, args ...string) R {
	t.Helper()
	j := s.run(t, append([]string{"--json"}, args...)...)
	reply := decode[R](t, j)
	if noted, ok := any(&reply).(api.Noted); ok && noted.Noted().NextSteps == nil {
		t.Errorf("the reply has no next_steps: %s", j)
	}
	return reply
}

func (s shell) rows(t *testing.T, query string) [][]any {
	t.Helper()
	return ask[api.SQLReply](t, s, "sql", query).Rows
}

// number returns the result of a query that gives one number.
func (s shell) number(t *testing.T, query string) float64 {
	t.Helper()
	rows := s.rows(t, "SELECT ("+query+")::DOUBLE")
	n, ok := rows[0][0].(float64)
	if !ok {
		t.Fatalf("%s gave %v", query, rows)
	}
	return n
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%.4000s", word, text)
		}
	}
}

func between(t *testing.T, what string, value *float64, least, most float64) {
	t.Helper()
	if value == nil {
		t.Errorf("%s is null, want %v to %v", what, least, most)
	} else if *value < least || *value > most {
		t.Errorf("%s is %v, want %v to %v", what, *value, least, most)
	}
}

func calleeNamed(t *testing.T, calls []api.Callee, name string) api.Callee {
	t.Helper()
	i := slices.IndexFunc(calls, func(c api.Callee) bool { return c.FunctionName == name })
	if i < 0 {
		t.Fatalf("%s is not among the callees %+v", name, calls)
	}
	return calls[i]
}

// field follows a path such as "calls.0.evidence" through decoded JSON.
func field(value any, path string) (any, error) {
	for step := range strings.SplitSeq(path, ".") {
		found := false
		switch outer := value.(type) {
		case map[string]any:
			value, found = outer[step]
		case []any:
			if i, err := strconv.Atoi(step); err == nil && i < len(outer) {
				value, found = outer[i], true
			}
		}
		if !found {
			return nil, errors.New("the reply has no " + path)
		}
	}
	return value, nil
}

// hasFields checks that a reply has each of some names under prefix. It pins the
// names that scripts depend on, which decoding into the engine's types cannot.
func hasFields(t *testing.T, j *job, prefix, names string) {
	t.Helper()
	reply := decode[any](t, j)
	for name := range strings.FieldsSeq(names) {
		if _, err := field(reply, prefix+name); err != nil {
			t.Error(err)
		}
	}
}

const calleeFields = `function_name file_path call_type evidence contribution_pct estimated_contribution
	p95_contribution_pct margin_pct samples cpu_pct wait_reason avg_duration_ms`
