// Package service is what the programs of the fleet share: flags, OpenTelemetry
// as a real service would set it up, and the lines that a test sends.
package service

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

var (
	listen   = flag.String("listen", "127.0.0.1:0", "the address to serve on")
	otlpHTTP = flag.String("otlp-http", "", "send spans to this host:port over HTTP")
	otlpGRPC = flag.String("otlp-grpc", "", "send spans to this host:port over gRPC")
)

// Report is the answer to every line.
type Report struct {
	Requests map[string]int64 // completed, by route
	Screened int64            // calls of screenForFraud
}

// Service is one program of the fleet.
type Service struct {
	URL string
	Mux *http.ServeMux

	listener net.Listener
	provider *sdktrace.TracerProvider
	client   *http.Client

	mu       sync.Mutex
	idle     *sync.Cond
	inFlight int
	requests map[string]int64
}

// New parses the flags and listens. OTEL_SERVICE_NAME overrides the name.
func New(name string) *Service {
	flag.Parse()
	ctx := context.Background()
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(must(resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", name)),
		resource.WithProcessPID(), resource.WithProcessExecutablePath(), resource.WithFromEnv())))}
	batch := sdktrace.WithBatchTimeout(200 * time.Millisecond)
	if *otlpHTTP != "" {
		options = append(options, sdktrace.WithBatcher(must(otlptracehttp.New(ctx, otlptracehttp.WithEndpoint(*otlpHTTP), otlptracehttp.WithInsecure())), batch))
	}
	if *otlpGRPC != "" {
		options = append(options, sdktrace.WithBatcher(must(otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(*otlpGRPC), otlptracegrpc.WithInsecure())), batch))
	}
	s := &Service{
		Mux: http.NewServeMux(), listener: must(net.Listen("tcp", *listen)),
		provider: sdktrace.NewTracerProvider(options...), requests: map[string]int64{},
	}
	s.URL, s.idle = "http://"+s.listener.Addr().String(), sync.NewCond(&s.mu)
	otel.SetTracerProvider(s.provider)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	s.client = &http.Client{Transport: otelhttp.NewTransport(&http.Transport{MaxIdleConnsPerHost: 64}), Timeout: 30 * time.Second}
	return s
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// Call makes a request under a client span.
func (s *Service) Call(ctx context.Context, method, url string) error {
	return Do(ctx, s.client, method, url)
}

// Do makes a request, and reads its answer.
func Do(ctx context.Context, client *http.Client, method, url string) error {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err = io.Copy(io.Discard, response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s", method, url, response.Status)
	}
	return err
}

// ServeHTTP counts a request under its route. otelhttp names a span's route only
// if it is known when the span starts, so it runs inside the router.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.inFlight++
	s.mu.Unlock()
	s.Mux.ServeHTTP(w, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inFlight--
	s.requests[r.Pattern]++
	s.idle.Broadcast()
}

// Traced returns a handler that runs under a server span.
func Traced(handler http.HandlerFunc) http.Handler { return otelhttp.NewHandler(handler, "server") }

// Run serves, prints the URL, and answers lines until the input ends. Each line
// goes to obey, if there is one, which may add to the report.
func (s *Service) Run(obey func(line string, report *Report)) {
	go func() { log.Fatal(http.Serve(s.listener, s)) }()
	fmt.Println(s.URL)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		report := Report{Requests: map[string]int64{}}
		if obey != nil {
			obey(lines.Text(), &report)
		}
		if lines.Text() == "flush" {
			s.flush()
		}
		s.mu.Lock()
		for route, n := range s.requests {
			report.Requests[route] = n
		}
		s.mu.Unlock()
		fmt.Printf("%s\n", must(json.Marshal(report)))
	}
	s.flush()
}

// Settle waits up to a second for a moment with no request in flight. A client
// can have its answer before the server's span has ended.
func (s *Service) Settle() {
	late := false
	defer time.AfterFunc(time.Second, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		late = true
		s.idle.Broadcast()
	}).Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.inFlight > 0 && !late {
		s.idle.Wait()
	}
}

func (s *Service) flush() {
	s.Settle()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := s.provider.ForceFlush(ctx); err != nil {
		log.Print("flushing spans: ", err)
	}
}

// Work computes for about a microsecond a round.
//
//go:noinline
func Work(rounds int) uint64 {
	x := uint64(rounds)
	for range rounds * 700 {
		x = x*6364136223846793005 + 1442695040888963407
	}
	return x
}
