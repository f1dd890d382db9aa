package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/probe/probe/internal/fixture"
)

// soakService is a real service under load, which may be restarted.
type soakService struct {
	name, function, question string
	dir                      string
	args                     []string
	// The load is a GET of url, or a POST of body.
	url, body string

	mu       sync.Mutex // held through a request or a restart
	cmd      *exec.Cmd
	pids     []int
	answered int
}

func startSoakServices(t *testing.T) []*soakService {
	prometheus, etcd, peer, caddy := fixture.FreeAddress(t), "http://"+fixture.FreeAddress(t), "http://"+fixture.FreeAddress(t), fixture.FreeAddress(t)
	all := []*soakService{{
		name: "prometheus", function: "promql.(*Engine).exec", question: "why is query slow?",
		args: []string{"--config.file=config", "--storage.tsdb.path=data", "--web.listen-address=" + prometheus},
		url:  "http://" + prometheus + "/api/v1/query?query=sum+by+(handler)+(rate(prometheus_http_request_duration_seconds_bucket[30s]))",
	}, {
		name: "etcd", function: "etcdserver.(*EtcdServer).Put", question: "why is put slow?",
		args: []string{
			"--data-dir=data", "--auto-compaction-retention=1m", "--listen-client-urls=" + etcd, "--advertise-client-urls=" + etcd,
			"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		},
		url: etcd + "/v3/kv/put", body: `{"key": "a2V5", "value": "dmFsdWU="}`,
	}, {
		name: "caddy", function: "caddyhttp.(*Server).ServeHTTP", question: "why is serving files slow?",
		args: []string{"run", "--adapter=caddyfile", "--config=config"},
		url:  "http://" + caddy + "/",
	}}
	configs := map[string]string{
		"prometheus": fmt.Sprintf("scrape_configs:\n- job_name: self\n  scrape_interval: 1s\n  static_configs:\n  - targets: [%q]\n", prometheus),
		"caddy":      fmt.Sprintf("{\nadmin off\nauto_https off\n}\nhttp://%s {\nbind 127.0.0.1\nencode gzip\nfile_server browse\n}\n", caddy),
	}
	for _, s := range all {
		// A watch follows a service by its executable, so each gets one of its own.
		s.dir = t.TempDir()
		must(0, os.WriteFile(s.executable(), must(os.ReadFile(fixture.Packaged(t, s.name))), 0o755))
		must(0, os.WriteFile(filepath.Join(s.dir, "config"), []byte(configs[s.name]), 0o600))
		s.start(t)
	}
	return all
}

func (s *soakService) executable() string { return filepath.Join(s.dir, s.name) }

func (s *soakService) pid() int { return s.pids[len(s.pids)-1] }

func (s *soakService) start(t *testing.T) {
	log := must(os.Create(filepath.Join(s.dir, "log")))
	defer log.Close()
	s.cmd = exec.Command(s.executable(), s.args...)
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = s.dir, []string{"HOME=" + s.dir}, log, log
	fixture.Background(t, s.cmd)
	s.pids = append(s.pids, s.cmd.Process.Pid)
	fixture.Eventually(t, s.name+" answers", func() bool { return s.request() == nil })
}

func (s *soakService) restart(t *testing.T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.request(); err != nil {
		t.Fatal(err)
	}
	_ = s.cmd.Process.Kill()
	_ = s.cmd.Wait()
	s.start(t)
}

func (s *soakService) request() error {
	method := http.MethodGet
	if s.body != "" {
		method = http.MethodPost
	}
	reply, err := (&http.Client{Timeout: time.Minute}).Do(must(http.NewRequest(method, s.url, strings.NewReader(s.body))))
	if err != nil {
		return fmt.Errorf("%s does not answer: %w", s.name, err)
	}
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err != nil || reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s: %.200s (%w)", s.name, reply.Status, body, err)
	}
	return nil
}

// load fails the test at the first request that fails.
func (s *soakService) load(ctx context.Context, t *testing.T) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		s.mu.Lock()
		err := s.request()
		s.answered++
		s.mu.Unlock()
		if err != nil {
			t.Errorf("%v; its log:\n%s", err, must(os.ReadFile(filepath.Join(s.dir, "log"))))
			return
		}
	}
}

// intact reports whether the process's code is that of its file, without a probe.
func (s *soakService) intact() bool {
	memory, file := must(os.Open(fmt.Sprintf("/proc/%d/mem", s.pid()))), must(os.ReadFile(s.executable()))
	defer memory.Close()
	for line := range strings.Lines(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/maps", s.pid()))))) {
		var from, to, offset int64
		if _, err := fmt.Sscanf(line, "%x-%x r-xp %x", &from, &to, &offset); err == nil && strings.HasSuffix(line, s.executable()+"\n") {
			code := make([]byte, to-from)
			must(memory.ReadAt(code, from))
			return bytes.HasPrefix(file[offset:], code)
		}
	}
	return false
}
