package endpoint

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// service is a process whose requests tests measure.
type service struct {
	*fixture.Program
	image         *process.Image
	plain, secure string // URLs
}

func open(t testing.TB, pid int) *service {
	image := must(must(process.Open(pid)).Image())
	t.Cleanup(func() {
		image.Close()
		image.Process.Close()
	})
	return &service{image: image}
}

func launch(t testing.TB, exe string) *service {
	fixture.NeedKernel(t)
	program := fixture.Start(t, exe)
	s := open(t, program.PID)
	s.Program = program
	s.plain, s.secure, _ = strings.Cut(program.Greeting, " ")
	return s
}

// watched is a Monitor, and all that it has given so far.
type watched struct {
	*Monitor
	traffic callgraph.Traffic
	ended   []Request
	log     *Log // the last
}

// watch starts a monitor. Without a budget it has the default one, and all of that, as when a user
// asks for requests. Tests of sampling give a budget, and get the quarter for unasked probes.
func (s *service) watch(t testing.TB, opts Options) *watched {
	t.Helper()
	opts.Layout = must(goruntime.ReadLayout(s.image.Binary))
	opts.Asked = opts.Asked || opts.Budget == 0
	m, err := Start(s.image, opts)
	if err != nil {
		t.Fatalf("%+v", err)
	}
	t.Cleanup(m.Close)
	return &watched{Monitor: m}
}

func (w *watched) flush(t testing.TB) {
	t.Helper()
	p, err := w.Flush()
	if err != nil {
		t.Fatal(err)
	}
	w.traffic.Merge(p.Traffic)
	w.log = p.Log
	for r := range p.Log.All() {
		if r.End != inFlight {
			w.ended = append(w.ended, r)
		}
	}
}

// await flushes until so many requests are in flight. A client can have its
// answer before the server has done with the request.
func (w *watched) await(t testing.TB, want int64) {
	t.Helper()
	fixture.Eventually(t, strconv.FormatInt(want, 10)+" requests are in flight", func() bool {
		w.flush(t)
		var n int64
		for _, e := range w.traffic.Endpoints {
			n += e.InFlight
		}
		return n == want
	})
}

// statuses counts requests by endpoint and status.
type statuses map[string]map[string]int64

func (s statuses) add(endpoint, status string) {
	if s[endpoint] == nil {
		s[endpoint] = map[string]int64{}
	}
	s[endpoint][status]++
}

func (w *watched) check(t *testing.T, want statuses) {
	t.Helper()
	w.await(t, 0)
	got := statuses{}
	for _, e := range w.traffic.Endpoints {
		got[e.Name] = e.Statuses
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("statuses (-want +got):\n%s", diff)
	}
}

// client speaks one protocol to one server.
type client struct {
	http.Client
	url string
}

func newClient(t testing.TB, url string, major int) *client {
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, Protocols: new(http.Protocols), MaxIdleConnsPerHost: 200}
	transport.Protocols.SetHTTP1(major == 1)
	transport.Protocols.SetHTTP2(major == 2)
	transport.Protocols.SetUnencryptedHTTP2(major == 2)
	t.Cleanup(transport.CloseIdleConnections)
	return &client{http.Client{Transport: transport}, url}
}

// do returns the status that the client saw.
func (c *client) do(method, path string) string {
	reply, err := c.Do(must(http.NewRequest(method, c.url+path, nil)))
	if err != nil {
		return callgraph.Aborted
	}
	defer reply.Body.Close()
	_, _ = io.Copy(io.Discard, reply.Body)
	return strconv.Itoa(reply.StatusCode)
}

// breakpoints returns how many bytes of the process's code differ from its file.
func (s *service) breakpoints() (n int) {
	text := s.image.Layout().Text
	code := s.image.Bytes(text.Start, int(text.End-text.Start))
	running := make([]byte, len(code))
	if err := s.image.Process.Read(s.image.Loaded(text.Start), running); err != nil {
		panic(err)
	}
	// Byte by byte throughout, the race detector would starve a test's load of CPU.
	const page = 4096
	for start := 0; start < len(code); start += page {
		if end := min(start+page, len(code)); !bytes.Equal(running[start:end], code[start:end]) {
			for i := start; i < end; i++ {
				if running[i] != code[i] {
					n++
				}
			}
		}
	}
	return n
}
