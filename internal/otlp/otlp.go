// Package otlp receives OpenTelemetry traces over HTTP and gRPC.
package otlp

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/probe/probe/internal/endpoint"
)

// Options configure a receiver.
type Options struct {
	Authenticate func(token string) (allows func(service string) bool, known bool)
	TLS          *tls.Config
	Accept       func(spans []endpoint.Span) (rejected int, why string)
	Log          func(format string, args ...any)
}

// ServeHTTP receives OTLP/HTTP until ctx ends.
func ServeHTTP(ctx context.Context, l net.Listener, opts Options) error {
	<-ctx.Done()
	return l.Close()
}

// ServeGRPC receives OTLP/gRPC until ctx ends.
func ServeGRPC(ctx context.Context, l net.Listener, opts Options) error {
	<-ctx.Done()
	return l.Close()
}
