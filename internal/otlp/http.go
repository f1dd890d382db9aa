package otlp

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"mime"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

// ServeHTTP receives OTLP/HTTP until ctx ends, and closes the listener. It then
// gives requests up to 5 s to finish, and returns nil. A request is answered with
// success only after its spans have passed through Accept.
func ServeHTTP(ctx context.Context, l net.Listener, opts Options) error {
	r := newReceiver(opts)
	server := &http.Server{
		Handler: r, ErrorLog: log.New(&r.log, "", 0), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, IdleTimeout: idleTimeout,
	}
	defer server.Close()
	defer l.Close() // in case Serve has yet to begin
	l = netutil.LimitListener(l, maxConnections)
	if opts.TLS != nil {
		l = tls.NewListener(l, withProtocol(opts.TLS, "http/1.1"))
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(l) }()
	select {
	case err := <-ended:
		return fmt.Errorf("receiving OTLP/HTTP on %s: %w", l.Addr(), err)
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	return nil
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	encoding, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type"))
	answer, refused := r.answerHTTP(w, request, encoding)
	code := http.StatusOK
	if refused != nil {
		r.log.print("refused a request from "+request.RemoteAddr, refused.message)
		answer, code = refused.status().Proto(), refused.http
		// Otherwise net/http would wait for the rest of the body before it answered.
		w.Header().Set("Connection", "close")
	}
	switch code {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusMethodNotAllowed:
		w.Header().Set("Allow", http.MethodPost)
	case http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter/time.Second)))
	}
	marshal := proto.Marshal
	if encoding != protobufType {
		marshal, encoding = protojson.Marshal, jsonType
	}
	body, _ := marshal(answer) // its texts are valid UTF-8
	w.Header().Set("Content-Type", encoding)
	w.WriteHeader(code)
	_, _ = w.Write(body)
}

func (r *receiver) answerHTTP(w http.ResponseWriter, request *http.Request, encoding string) (proto.Message, *refusal) {
	allows, refused := r.authorise(request.Host, request.Header.Get("Authorization"), request.Header["Origin"] != nil)
	compression := strings.ToLower(request.Header.Get("Content-Encoding"))
	switch path := request.URL.Path; {
	case refused != nil:
		return nil, refused
	case path == "/v1/metrics" || path == "/v1/logs":
		return nil, onlyTraces(strings.TrimPrefix(path, "/v1/"))
	case path != "/v1/traces":
		return nil, &refusal{http.StatusNotFound, codes.NotFound, fmt.Sprintf("traces go to /v1/traces, not to %.100q", path)}
	case request.Method != http.MethodPost:
		return nil, &refusal{http.StatusMethodNotAllowed, codes.Unimplemented, "traces are sent with POST"}
	case encoding != protobufType && encoding != jsonType:
		return nil, &refusal{http.StatusUnsupportedMediaType, codes.InvalidArgument, fmt.Sprintf("Content-Type must be %s or %s, not %.100q", protobufType, jsonType, encoding)}
	case compression != "" && compression != "identity" && compression != "gzip":
		return nil, &refusal{http.StatusUnsupportedMediaType, codes.InvalidArgument, fmt.Sprintf("Content-Encoding must be gzip or none, not %.100q", compression)}
	case request.ContentLength > maxRequestBytes:
		return nil, tooLarge
	case !r.acquire(request.Context()):
		return nil, busy
	}
	defer r.release()
	body, err := readBody(w, request.Body, compression == "gzip")
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return nil, tooLarge
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, &refusal{http.StatusRequestTimeout, codes.DeadlineExceeded, fmt.Sprintf("the request took over %v to arrive", requestTimeout)}
	case err != nil:
		return nil, malformed("reading the request: %v", err)
	}
	decode := decodeProtobuf
	if encoding == jsonType {
		decode = decodeJSON
	}
	return r.export(body, decode, allows, request.RemoteAddr)
}

func readBody(w http.ResponseWriter, body io.ReadCloser, compressed bool) ([]byte, error) {
	body = http.MaxBytesReader(w, body, maxRequestBytes)
	if compressed {
		plain, err := gzip.NewReader(body)
		if err != nil {
			return nil, err
		}
		body = http.MaxBytesReader(w, plain, maxRequestBytes)
	}
	return io.ReadAll(body)
}
