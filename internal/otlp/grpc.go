package otlp

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip" // registers the compressor
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"

	"github.com/probe/probe/internal/panics"
)

const (
	exportMethod = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

	maxStreams = 32 // on one connection
	// streamWindow is what a request can send before its turn to be read.
	streamWindow     = 64 << 10
	connectionWindow = 1 << 20
)

// ServeGRPC receives OTLP/gRPC, in the same way as ServeHTTP.
func ServeGRPC(ctx context.Context, l net.Listener, opts Options) error {
	options := []grpc.ServerOption{
		// A generated service would read and decode a request before any check of ours.
		grpc.UnknownServiceHandler(newReceiver(opts).serveStream), grpc.ForceServerCodecV2(rawCodec{}),
		grpc.MaxRecvMsgSize(maxRequestBytes), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow),
		grpc.ConnectionTimeout(headerTimeout), grpc.InTapHandle(limitTime), grpc.ReadBufferSize(8 << 10),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout, Time: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if opts.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(withProtocol(opts.TLS, "h2"))))
	}
	server := grpc.NewServer(options...)
	defer l.Close() // in case Serve has yet to begin
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
	select {
	case err := <-ended:
		server.Stop()
		return fmt.Errorf("receiving OTLP/gRPC on %s: %w", l.Addr(), err)
	case <-ctx.Done():
	}
	stopped := make(chan struct{})
	go func() {
		server.GracefulStop()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(shutdownTimeout):
		go server.Stop() // which can wait for GracefulStop, and that for a handler
	}
	return nil
}

// limitTime sets the one deadline that can end a RecvMsg from a slow client.
func limitTime(ctx context.Context, _ *tap.Info) (context.Context, error) {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	context.AfterFunc(ctx, cancel)
	return limited, nil
}

func (r *receiver) serveStream(_ any, stream grpc.ServerStream) error {
	from := "an unknown address"
	if p, known := peer.FromContext(stream.Context()); known {
		from = p.Addr.String()
	}
	var response *collector.ExportTraceServiceResponse
	var refused *refusal
	// Unlike net/http, grpc-go lets a handler's panic end the program.
	if err := panics.Catch(func() error { response, refused = r.answerGRPC(stream, from); return nil }); err != nil {
		refused = &refusal{grpc: codes.Internal, message: err.Error()}
	}
	if refused != nil {
		r.log.print("refused a request from "+from, refused.message)
		return refused.status().Err()
	}
	return stream.SendMsg(response)
}

func (r *receiver) answerGRPC(stream grpc.ServerStream, from string) (*collector.ExportTraceServiceResponse, *refusal) {
	ctx := stream.Context()
	header := func(key string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, key), ",") }
	allows, refused := r.authorise(header(":authority"), header("authorization"), header("origin") != "")
	switch method, _ := grpc.Method(ctx); {
	case refused != nil:
		return nil, refused
	case strings.HasSuffix(method, ".MetricsService/Export"):
		return nil, onlyTraces("metrics")
	case strings.HasSuffix(method, ".LogsService/Export"):
		return nil, onlyTraces("logs")
	case method != exportMethod:
		return nil, &refusal{grpc: codes.Unimplemented, message: fmt.Sprintf("traces go to %s, not to %.100q", exportMethod, method)}
	case !r.acquire(ctx):
		return nil, busy
	}
	defer r.release()
	var request []byte
	if err := stream.RecvMsg(&request); err != nil {
		return nil, &refusal{grpc: status.Code(err), message: "reading the request: " + status.Convert(err).Message()}
	}
	return r.export(request, decodeProtobuf, allows, from)
}

// rawCodec leaves requests as bytes for decodeProtobuf, and marshals responses.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(message any) (mem.BufferSlice, error) {
	data, err := proto.Marshal(message.(proto.Message))
	return mem.BufferSlice{mem.SliceBuffer(data)}, err
}

func (rawCodec) Unmarshal(data mem.BufferSlice, into any) error {
	*into.(*[]byte) = data.Materialize()
	return nil
}
