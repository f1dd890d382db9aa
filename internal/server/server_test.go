package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
)

// These tests give the server an engine that misbehaves on cue. cmd/probe's have
// the real one.
type scripted func(ctx context.Context, request, reply any) error

func (s scripted) Call(ctx context.Context, _ string, request, reply any) error {
	return s(ctx, request, reply)
}

type testServer struct {
	*Client
	socket, auditLog string
	stop             func()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T, script scripted, adjust ...func(*limited)) testServer {
	t.Helper()
	dir := fixture.PublicDir(t)
	s := testServer{socket: filepath.Join(dir, "socket"), auditLog: filepath.Join(dir, "audit.log")}
	audit, err := access.OpenAudit(s.auditLog, access.User{})
	check(t, err)
	l, err := ListenSocket(s.socket, access.User{})
	check(t, err)
	for _, f := range adjust {
		f(l.(*limited))
	}
	server := New(Options{Config: config.Default(), Audit: audit, Log: t.Logf, Engine: func(access.Caller) api.Backend { return script }})
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, l) }()
	s.stop = sync.OnceFunc(func() { cancel(); check(t, <-served) })
	t.Cleanup(s.stop)
	s.Client, err = NewClient(s.socket, "")
	check(t, err)
	return s
}

func (s testServer) trace(ctx context.Context) (*api.TraceReply, error) {
	return api.TraceFunctions.On(ctx, s, api.TraceRequest{})
}

func (s testServer) audited(words string) int {
	text, _ := os.ReadFile(s.auditLog)
	return strings.Count(string(text), words)
}

// untilStopped is a measurement with no end of its own.
func untilStopped(ctx context.Context, _, reply any) error {
	api.ObserverOf(ctx).Attached("shop", 42)
	<-ctx.Done()
	reply.(*api.TraceReply).PID = 42
	return nil
}

func TestClientHearsWhatALocalObserverWould(t *testing.T) {
	script := scripted(func(ctx context.Context, _, _ any) error {
		o := api.ObserverOf(ctx)
		o.Running()
		o.Attached("shop\n", 42)
		o.Progress(api.Progress{Elapsed: time.Second, CPUSamples: 7})
		o.Indexing()
		return nil
	})
	hear := func(b api.Backend) (heard []any) {
		_, err := api.TraceFunctions.On(api.WithObserver(t.Context(), api.Observer{
			Running:  func() { heard = append(heard, "running") },
			Attached: func(service string, pid int) { heard = append(heard, service, pid) },
			Progress: func(p api.Progress) { heard = append(heard, p) },
			Indexing: func() { heard = append(heard, "indexing") },
		}), b, api.TraceRequest{})
		check(t, err)
		return heard
	}
	if diff := cmp.Diff(hear(script), hear(start(t, script))); diff != "" {
		t.Error(diff)
	}
}

func TestErrorsKeepTheirTextAndClass(t *testing.T) {
	class := func(err error) string {
		return fmt.Sprint(err, advice.CodeOf(err), advice.TextOf(err).Steps(), errors.Is(err, advice.Invalid), errors.Is(err, advice.Denied), errors.Is(err, context.Canceled))
	}
	for _, want := range []error{errors.New("one\ntwo"), advice.Invalid.Errorf("100%% wrong"), fmt.Errorf("%w: shop", advice.Denied), context.Canceled,
		fmt.Errorf("on a: %w", advice.UnknownService.Errorf("see %v", advice.Services)),
	} {
		if _, err := start(t, func(context.Context, any, any) error { return want }).trace(t.Context()); class(err) != class(want) {
			t.Errorf("got %s, want %s", class(err), class(want))
		}
	}
}

func TestCancelledCallStillReplies(t *testing.T) {
	s := start(t, untilStopped)
	ctx, cancel := context.WithCancel(t.Context())
	ctx = api.WithObserver(ctx, api.Observer{Attached: func(string, int) { cancel() }})
	for _, when := range []string{"during", "before"} {
		if reply, err := s.trace(ctx); err != nil || reply.PID != 42 {
			t.Errorf("cancelled %s the call: %+v, %v", when, reply, err)
		}
	}
}

func TestClientGivesUpOnACallThatWillNotStop(t *testing.T) {
	s := start(t, func(context.Context, any, any) error { <-t.Context().Done(); return nil })
	s.patience = 10 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.trace(ctx); !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "did not reply") {
		t.Errorf("error = %v", err)
	}
}

func (s testServer) dial(t *testing.T, request string) net.Conn {
	t.Helper()
	c, err := net.Dial("unix", s.socket)
	check(t, err)
	t.Cleanup(func() { c.Close() })
	_, _ = c.Write([]byte(request)) // the server may have refused the connection
	return c
}

const (
	plainTrace    = "POST /v1/TraceFunctions HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}"
	streamedTrace = "POST /v1/TraceFunctions?progress HTTP/1.1\r\nHost: x\r\nAccept: " + streamType + "\r\n\r\n"
)

func TestVanishedClientCancelsItsCall(t *testing.T) {
	for _, request := range []string{plainTrace, streamedTrace} {
		s := start(t, untilStopped)
		c := s.dial(t, request)
		fixture.Eventually(t, "it has attached", func() bool { return s.audited(`"attached"`) == 1 })
		c.Close()
		fixture.Eventually(t, "the call has ended", func() bool { return s.audited(`"ok"`) == 1 })
	}
}

func TestClientThatStopsReadingNeverHoldsTheCall(t *testing.T) {
	// Each event is more than a socket's buffer holds.
	progress := api.Progress{Timings: []api.TraceResult{{Function: strings.Repeat("f", 1<<20)}}}
	s := start(t, func(ctx context.Context, _, _ any) error {
		for range 1000 {
			api.ObserverOf(ctx).Progress(progress)
		}
		if ctx.Err() != nil {
			return errors.New("the events waited for the client")
		}
		<-ctx.Done()
		return nil
	}, func(l *limited) { l.writeTimeout = time.Second })
	s.dial(t, streamedTrace)
	fixture.Eventually(t, "the call has ended", func() bool { return s.audited("\n") == 1 })
	if s.audited(`"ok"`) != 1 {
		t.Error("the call was held")
	}
}

func TestPanicFailsOneCall(t *testing.T) {
	var calls atomic.Int32
	s := start(t, func(context.Context, any, any) error {
		if calls.Add(1) <= maxCalls {
			panic("a secret")
		}
		return nil
	})
	for range maxCalls {
		if _, err := s.trace(t.Context()); err == nil || !strings.Contains(err.Error(), "bug") || strings.Contains(err.Error(), "secret") {
			t.Fatalf("error = %v", err)
		}
	}
	if _, err := s.trace(t.Context()); err != nil || s.audited(`"failed"`) != maxCalls {
		t.Errorf("afterwards: %v, and %d were audited", err, s.audited(`"failed"`))
	}
}

func TestCallsAreBoundedAndAllReplyWhenTheServerStops(t *testing.T) {
	s := start(t, untilStopped)
	var calls sync.WaitGroup
	for range maxCalls {
		calls.Go(func() {
			if reply, err := s.trace(t.Context()); err != nil || reply.PID != 42 {
				t.Errorf("%+v, %v", reply, err)
			}
		})
	}
	fixture.Eventually(t, "all have attached", func() bool { return s.audited(`"attached"`) == maxCalls })
	if _, err := s.trace(t.Context()); err == nil || !strings.Contains(err.Error(), "32 calls in progress") || s.audited(`"limited"`) != 1 {
		t.Errorf("one more: %v", err)
	}
	s.stop()
	calls.Wait()
	if _, err := s.trace(t.Context()); !errors.Is(err, ErrNoDaemon) {
		t.Errorf("once it has stopped: %v", err)
	}
}

func TestConnectionsAreBounded(t *testing.T) {
	s := start(t, untilStopped)
	var idle net.Conn
	for range maxPeerConns {
		idle = s.dial(t, "")
	}
	if _, err := s.Status(t.Context()); err == nil || errors.Is(err, ErrNoDaemon) {
		t.Errorf("one more: %v", err)
	}
	idle.Close()
	fixture.Eventually(t, "there is room", func() bool { _, err := s.Status(t.Context()); return err == nil })
}

func TestOnlyItsCallerStopsACall(t *testing.T) {
	s := New(Options{})
	ctx, cancel := context.WithCancel(t.Context())
	s.streams.Store(streamKey{"user:ada", "1"}, cancel)
	for _, name := range []string{"user:bob", "user:ada"} {
		r := httptest.NewRequest("POST", "/", nil)
		r.SetPathValue("id", "1")
		if err := s.stopStream(httptest.NewRecorder(), r, guard{s, access.Caller{Name: name}}); (err == nil) != (name == "user:ada") || (ctx.Err() == nil) == (err == nil) {
			t.Errorf("%s: %v, and the call has %v", name, err, ctx.Err())
		}
	}
}

func TestClientSendsATokenOnlyWhereItIsSafe(t *testing.T) {
	for address, want := range map[string]string{
		"http://probe.invalid:7070": "in the clear", "http://192.0.2.1": "in the clear", "http://localhost.invalid": "in the clear",
		"ftp://localhost": "--server takes", "https://ada:secret@localhost": "--server takes", "https://": "--server takes",
		"https://probe.invalid": "", "http://[::1]:7070": "", "http://LOCALHOST/": "",
	} {
		// This makes no connection.
		if _, err := NewClient(address, "token"); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", address, err)
		}
	}

	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") }))
	defer elsewhere.Close()
	redirector := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	defer redirector.Close()
	c, err := NewClient(redirector.URL, "token")
	check(t, err)
	if _, err := c.Status(t.Context()); err == nil || !strings.Contains(err.Error(), "307") {
		t.Errorf("error = %v", err)
	}
}
