// Package otlp receives OpenTelemetry traces over HTTP and gRPC.
//
// It reads the few fields that probe uses straight from a request's bytes. The
// generated messages would take up to 150 times a request's size in memory.
package otlp

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/probe/probe/internal/endpoint"
)

// Options configure a receiver.
type Options struct {
	// Authenticate is nil for a receiver that needs no token. Otherwise it says
	// whether a bearer token is known, and for which services it may report.
	Authenticate func(token string) (allows func(service string) bool, known bool)
	// TLS is nil for plain text.
	TLS *tls.Config
	// Accept takes spans, which it may keep, and returns how many it rejected and
	// why. It is called from many goroutines.
	Accept func(spans []endpoint.Span) (rejected int, why string)
	// Log, if set, is told of refusals, a few times a minute at most.
	Log func(format string, args ...any)
}

// The limits of each listener.
const (
	maxRequestBytes = 8 << 20 // before and after decompression
	maxHeaderBytes  = 16 << 10
	maxConnections  = 2048
	// maxReading requests are in memory at once, and maxWaiting more wait their turn.
	maxReading = 8
	maxWaiting = 128

	waitTimeout     = 2 * time.Second
	headerTimeout   = 5 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 5 * time.Second
	retryAfter      = time.Second
)

// requestTimeout is how long a request may take to arrive. Tests change it.
var requestTimeout = 15 * time.Second

// refusal is the failure of a whole request, in the terms of both transports.
type refusal struct {
	http    int
	grpc    codes.Code
	message string
}

var (
	tooLarge     = &refusal{http.StatusRequestEntityTooLarge, codes.ResourceExhausted, "the request is over 8 MiB when uncompressed: send smaller batches"}
	tooManySpans = &refusal{http.StatusRequestEntityTooLarge, codes.ResourceExhausted, "the request has over 100,000 spans: send smaller batches"}
	busy         = &refusal{http.StatusServiceUnavailable, codes.Unavailable, "too many requests are being read: try again"}
)

func malformed(format string, args ...any) *refusal {
	return &refusal{http.StatusBadRequest, codes.InvalidArgument, fmt.Sprintf(format, args...)}
}

func onlyTraces(signal string) *refusal {
	return &refusal{http.StatusNotFound, codes.Unimplemented, fmt.Sprintf("probe receives only traces: set OTEL_%s_EXPORTER=none, or send %s elsewhere", strings.ToUpper(signal), signal)}
}

func (r *refusal) status() *status.Status {
	s := status.New(r.grpc, strings.ToValidUTF8(r.message, "?"))
	if r == busy {
		if detailed, err := s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)}); err == nil {
			return detailed
		}
	}
	return s
}

// receiver is what the transports share.
type receiver struct {
	Options
	log               limitedLog
	reading, admitted chan struct{} // semaphores; admitted also counts those that wait
}

func newReceiver(opts Options) *receiver {
	return &receiver{
		Options: opts, log: limitedLog{log: opts.Log},
		reading: make(chan struct{}, maxReading), admitted: make(chan struct{}, maxReading+maxWaiting),
	}
}

// authorise checks a request's headers, and returns for which services it may report.
func (r *receiver) authorise(host, authorization string, hasOrigin bool) (allows func(string) bool, _ *refusal) {
	if r.Authenticate == nil {
		// A web page can reach a loopback port, by its address or by a name of its own
		// that it has pointed there.
		switch {
		case hasOrigin:
			return nil, &refusal{http.StatusForbidden, codes.PermissionDenied, "a receiver without tokens refuses web pages, and the request has an Origin header"}
		case !loopback(host):
			return nil, &refusal{http.StatusForbidden, codes.PermissionDenied, fmt.Sprintf("a receiver without tokens answers only to localhost, not to %.100q", host)}
		}
		return func(string) bool { return true }, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, &refusal{http.StatusUnauthorized, codes.Unauthenticated, "a token is needed: set OTEL_EXPORTER_OTLP_HEADERS to Authorization=Bearer%20TOKEN"}
	}
	allows, known := r.Authenticate(token)
	if !known || allows == nil {
		return nil, &refusal{http.StatusUnauthorized, codes.Unauthenticated, "the token is not known"}
	}
	return allows, nil
}

func loopback(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	address, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil && address.IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// acquire waits for a turn to read a request. If it returns true, release must follow.
func (r *receiver) acquire(ctx context.Context) bool {
	select {
	case r.admitted <- struct{}{}:
	default:
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	select {
	case r.reading <- struct{}{}:
		return true
	case <-ctx.Done():
		<-r.admitted
		return false
	}
}

func (r *receiver) release() {
	<-r.reading
	<-r.admitted
}

// withProtocol returns a copy of a configuration that offers one protocol in ALPN.
func withProtocol(config *tls.Config, protocol string) *tls.Config {
	config = config.Clone()
	config.NextProtos = []string{protocol}
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen != nil {
				chosen = withProtocol(chosen, protocol)
			}
			return chosen, err
		}
	}
	return config
}

const linesPerMinute = 5

// limitedLog keeps senders, who repeat a mistake with every batch, from filling the log.
type limitedLog struct {
	log func(format string, args ...any)

	mu     sync.Mutex
	since  time.Time
	logged map[string]bool
}

// print logs a message unless it, or too many others, were logged this minute.
func (q *limitedLog) print(what, message string) {
	q.mu.Lock()
	if now := time.Now(); now.Sub(q.since) >= time.Minute {
		q.since, q.logged = now, map[string]bool{}
	}
	fresh := !q.logged[message] && len(q.logged) < linesPerMinute
	if fresh {
		q.logged[message] = true
	}
	q.mu.Unlock()
	if fresh && q.log != nil {
		q.log("%s: %s", what, message)
	}
}

// Write takes the errors of net/http, such as failed handshakes.
func (q *limitedLog) Write(line []byte) (int, error) {
	q.print("receiving traces", strings.TrimSpace(string(line)))
	return len(line), nil
}
